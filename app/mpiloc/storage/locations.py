"""Paths, and the file system that each one belongs to."""

import errno
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Self

from mpiloc.errors import MpilocError
from mpiloc.sizes import MIB
from mpiloc.storage.hdfs.config import HadoopConfig
from mpiloc.storage.lustre import mounted_path
from mpiloc.storage.posix import PosixFileSystem
from mpiloc.storage.protocol import Entry, FileSystem, Reader, StoredFile, Writer

# Under --retries it names the job, through all its attempts.
JOB_VARIABLE = "MPILOC_JOB"

# Not a URL parser's work: as in Hadoop, `%`, `?` and `#` are characters of the name.
_WITH_SCHEME = re.compile(r"([a-z][a-z0-9+.-]*)://([^/]*)(.*)", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Location:
    """An absolute path. `origin` is `hdfs://` with any authority for HDFS, and empty for a mounted file system."""

    origin: str
    path: str

    @classmethod
    def parse(cls, url: str | os.PathLike[str]) -> Self:
        text = os.fspath(url)
        if not text:
            raise MpilocError("a path cannot be empty")
        # pathlib and Hadoop both write hdfs:///p with one slash.
        match = _WITH_SCHEME.fullmatch(re.sub(r"^(hdfs|file|lustre):/(?!/)", r"\1:///", text))
        if match is None:
            return cls("", str(Path(text).absolute()))
        scheme, authority, path = match[1].lower(), match[2], match[3]
        if scheme not in ("hdfs", "file", "lustre"):
            raise MpilocError(f"{text}: {scheme}:// is not supported; use hdfs://, lustre://, file:// or a local path")
        if not path or (scheme != "hdfs" and authority not in ("", "localhost")):
            raise MpilocError(
                f"{text}: what follows {scheme}:// is a host, not a path; did you mean {scheme}:///{authority}{path}?"
            )
        if scheme == "file":
            return cls("", str(Path("/" + path.lstrip("/"))))
        path = posixpath.normpath("/" + path.lstrip("/"))
        return cls("", mounted_path(path)) if scheme == "lustre" else cls(f"hdfs://{authority}", path)

    def __str__(self) -> str:
        return self.origin + self.path

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=posixpath.join(self.path, name))

    @property
    def is_hdfs(self) -> bool:
        return self.origin.startswith("hdfs:")

    @property
    def fs(self) -> FileSystem:
        return _file_system(self.origin)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Self:
        return replace(self, path=posixpath.dirname(self.path))

    def canonical(self) -> Self:
        """Spell the location so that two names for one place are equal."""
        if not self.is_hdfs:
            return replace(self, path=os.path.realpath(self.path))
        default = _default_origin()
        return replace(self, origin="hdfs://") if default in (self.origin, f"{self.origin}:8020") else self

    def contains(self, other: "Location") -> bool:
        return self.origin == other.origin and PurePosixPath(other.path).is_relative_to(self.path)

    def parts_to(self, descendant: "Location") -> tuple[str, ...]:
        return PurePosixPath(descendant.path).relative_to(self.path).parts

    def hidden_sibling(self, purpose: str) -> Self:
        """A new name in the same directory, which no job takes for input."""
        # WebHDFS cannot concatenate files with a comma in their path.
        return (
            self.parent
            / f".{self.name[:40].replace(',', '-')}.{purpose}-{os.environ.get(JOB_VARIABLE, '')}{os.urandom(6).hex()}"
        )

    def remove_earlier_attempts(self) -> None:
        """Remove the hidden siblings that this job left when it was last started, and was killed."""
        job = os.environ.get(JOB_VARIABLE)
        leftover = re.compile(rf"\..*\.(staging|shuffle|discarded)-{job}[0-9a-f]{{12}}", re.DOTALL)
        for entry in self.fs.listdir(self.parent.path) if job and self.parent.find() else ():
            if leftover.fullmatch(posixpath.basename(entry.path)):
                self.fs.remove(entry.path)

    @contextmanager
    def replacing(self, *, replication: int | None = None, block_size: int | None = None) -> Iterator[Writer]:
        """Write a file that appears whole, in place of any that is there, or not at all."""
        draft, old = self.hidden_sibling("draft"), self.find()
        if old and old.is_directory:
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(self))
        if old:
            self.fs.check_access(self.path, write=True)
        self.fs.makedirs(self.parent.path)
        permission = old.permission if old else None
        with self.fs.create(draft.path, replication=replication, block_size=block_size, permission=permission) as file:
            yield file
        self.fs.rename(draft.path, self.path, replace=True)

    def discard(self) -> None:
        """Remove a directory that others may still be adding files to."""
        doomed = self.hidden_sibling("discarded")
        self.fs.rename(self.path, doomed.path)
        self.fs.remove(doomed.path)

    def find(self) -> Entry | None:
        try:
            return self.fs.stat(self.path)
        except (FileNotFoundError, NotADirectoryError):
            return None


def open_reader(file: StoredFile, host: str, *, direct: bool = True) -> Reader:
    return Location.parse(file.url).fs.open(file, host=host, direct=direct)


def read_range(file: StoredFile, start: int, end: int, host: str) -> Iterator[memoryview]:
    """Give a range's bytes in pieces, each of which is overwritten by the next."""
    buffer = memoryview(bytearray(min(MIB, end - start)))
    with closing(open_reader(file, host)) as reader:
        for offset in range(start, end, MIB):
            yield buffer[: reader.read_into(offset, buffer[: end - offset], end).total]


@cache
def _default_origin() -> str:
    return HadoopConfig().get("fs.defaultFS").rstrip("/")


@cache
def _file_system(origin: str) -> FileSystem:
    if not origin:
        return PosixFileSystem()
    from mpiloc.storage.hdfs.filesystem import Hdfs

    return Hdfs(origin)
