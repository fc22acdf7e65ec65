"""The directories that a job makes before its map, and removes however it ends."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from mpiloc.comm.group import Group
from mpiloc.errors import MpilocError
from mpiloc.formats.base import PathLike
from mpiloc.mapreduce.options import Options
from mpiloc.mapreduce.output import StagedOutput
from mpiloc.storage import Location
from mpiloc.storage.lustre import set_striping


@dataclass(frozen=True)
class JobFolders:
    output: StagedOutput | None
    shuffle: Location | None

    @classmethod
    def create(cls, group: Group, output: PathLike | None, inputs: Sequence[PathLike], options: Options) -> Self:
        """Collective. A directory that some rank cannot use is refused now, and not after the map."""
        folders = group.from_root(lambda: cls._create(output, inputs, options))
        try:
            with group.together():
                folders._check(group.host, options)
        except Exception:
            if group.rank == 0:
                folders.discard()
            raise
        return folders

    @classmethod
    def _create(cls, path: PathLike | None, inputs: Sequence[PathLike], options: Options) -> Self:
        needs_folder = options.shuffle != "mpi"
        if needs_folder and not (path or options.shuffle_dir):
            raise MpilocError(f"the shuffle {options.shuffle} needs shuffle_dir, as this job has no output directory")
        if options.report:
            report = Location.parse(options.report)
            if (entry := report.find()) and entry.is_directory:
                raise MpilocError(f"the report {report} would replace a directory")
            if (entry := report.parent.find()) and not entry.is_directory:
                raise MpilocError(f"the report cannot go into {report.parent}, which is a file")
        output = (
            None if path is None else StagedOutput.stage(path, inputs, options.striping, overwrite=options.overwrite)
        )
        if not needs_folder:
            return cls(output, None)
        try:
            beside = Location.parse(options.shuffle_dir) / "job" if options.shuffle_dir else output and output.target
            assert isinstance(beside, Location)
            if options.shuffle_dir:
                beside.remove_earlier_attempts()
            shuffle = beside.hidden_sibling("shuffle")
            shuffle.fs.makedirs(shuffle.path)
            if not shuffle.is_hdfs:
                set_striping(shuffle.path, options.striping)
        except Exception:
            cls(output, None).discard()
            raise
        return cls(output, shuffle)

    @property
    def _staging(self) -> Location | None:
        return self.output.staging if self.output else None

    def _check(self, host: str, options: Options) -> None:
        for folder, what in (
            (self._staging, "the output's directory"),
            (self.shuffle, "--shuffle-dir"),
        ):
            if folder and not folder.is_hdfs and not folder.find():
                raise MpilocError(f"{host} does not see {what}, {folder.parent}: it must be on a shared file system")
        if options.spill_dir:
            try:
                tempfile.TemporaryFile(dir=options.spill_dir).close()
            except OSError as error:
                raise MpilocError(f"{host} cannot write to --spill-dir {options.spill_dir}: {error.strerror}") from None

    def commit(self) -> None:
        if self.shuffle:
            self.shuffle.fs.remove(self.shuffle.path)
        if self.output:
            self.output.commit()

    def discard(self) -> None:
        for folder in filter(None, (self._staging, self.shuffle)):
            with suppress(OSError):
                folder.discard()
