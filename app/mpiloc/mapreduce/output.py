"""An output directory that appears whole or not at all."""

import errno
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mpiloc.errors import MpilocError
from mpiloc.formats.base import PathLike
from mpiloc.storage import Location, Writer
from mpiloc.storage.lustre import Striping, set_striping
from mpiloc.storage.resuming import create_resuming


@dataclass(frozen=True)
class StagedOutput:
    """The ranks write their parts to a hidden sibling of the target. One of them stages, commits or discards."""

    target: Location
    staging: Location
    overwrite: bool

    @classmethod
    def stage(cls, path: PathLike, inputs: Iterable[PathLike], striping: Striping, *, overwrite: bool) -> Self:
        target = Location.parse(path).canonical()
        for source in (Location.parse(url).canonical() for url in inputs):
            if target.contains(source):
                raise MpilocError(f"the output {target} would replace the input {source}")
            if source.contains(target) and not any(part[0] in "_." for part in source.parts_to(target)):
                raise MpilocError(f"the output {target} lies inside the input {source}, so a later run would read it")
        if target.contains(Location.parse(Path.cwd()).canonical()) or target.path == "/":
            raise MpilocError(f"the output {target} would replace the working directory; name a new one inside it")
        if not overwrite and target.find():
            raise _exists(target)
        target.remove_earlier_attempts()
        staging = target.hidden_sibling("staging")
        target.fs.makedirs(staging.path)
        if not target.is_hdfs:
            set_striping(staging.path, striping)
        return cls(target, staging, overwrite)

    def create_part(self, number: int, replication: int | None, scratch: str | None) -> AbstractContextManager[Writer]:
        return create_resuming(self.staging / f"part-{number:05}", replication=replication, scratch=scratch)

    def commit(self) -> None:
        fs = self.target.fs
        with fs.create((self.staging / "_SUCCESS").path):
            pass
        # No file system swaps a directory that has files, so the old one steps aside until the new one stands.
        old = self.target.hidden_sibling("replaced") if self.overwrite and self.target.find() else None
        if old:
            fs.rename(self.target.path, old.path)
        try:
            fs.rename(self.staging.path, self.target.path)
        except OSError:
            if self.target.find():
                raise _exists(self.target, "another job has written it meanwhile") from None
            if old:
                fs.rename(old.path, self.target.path)
            raise
        if old:
            fs.remove(old.path)


def _exists(target: Location, advice: str = "--overwrite (overwrite=True in Python) replaces it") -> OSError:
    return FileExistsError(errno.EEXIST, f"The output exists; {advice}", str(target))
