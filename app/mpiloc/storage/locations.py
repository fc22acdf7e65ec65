"""Paths, and the file system that each one belongs to."""

import errno
import os
import posixpath
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from typing import Self, cast

from mpiloc.errors import MpilocError
from mpiloc.sizes import MIB
from mpiloc.storage import schemes
from mpiloc.storage.protocol import Entry, FileSystem, ReadableFileSystem, Reader, StoredFile
from mpiloc.storage.synced.filesystem import SyncedFileSystem


@dataclass(frozen=True)
class Location:
    """An absolute path. `origin` is a scheme and an authority, as in `hdfs://host`, or empty for a mount."""

    origin: str
    path: str

    @classmethod
    def parse(cls, url: str | os.PathLike[str]) -> Self:
        text = os.fspath(url)
        if not text:
            raise MpilocError("a path cannot be empty")
        return cls(*schemes.resolve(text))

    def __str__(self) -> str:
        return self.origin + self.path

    def __truediv__(self, name: str) -> Self:
        """The empty name is the location itself."""
        return self.at(posixpath.join(self.path, name)) if name else self

    @property
    def scheme(self) -> str:
        return schemes.scheme_of(self.origin)

    @property
    def is_mounted(self) -> bool:
        """Whether `path` is one of the operating system's, which other libraries can open too."""
        return not self.origin

    @property
    def is_writable(self) -> bool:
        """Whether its back end can write at all."""
        return schemes.BACK_ENDS[self.scheme].is_writable

    @property
    def is_link(self) -> bool:
        return self.readable.is_link(self.path)

    @property
    def readable(self) -> ReadableFileSystem:
        """All that reading needs."""
        return self.fs if self.is_writable else schemes.back_end(self.origin)

    @property
    def fs(self) -> FileSystem:
        """Raise OSError for a back end that is only read."""
        self.check_writable()
        return _with_journals(self.origin)

    @property
    def plain_fs(self) -> FileSystem:
        """The file system as other tools see it, without what was synced to journals."""
        self.check_writable()
        return cast(FileSystem, schemes.back_end(self.origin))

    def check_writable(self) -> None:
        if not self.is_writable:
            raise OSError(errno.EROFS, f"mpiloc only reads {self.scheme}://: write elsewhere, and upload", str(self))

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Self:
        return self.at(posixpath.dirname(self.path))

    def at(self, path: str) -> Self:
        """Another path on the same file system."""
        return replace(self, path=path)

    def canonical(self) -> Self:
        """Follow symbolic links. Other spellings of one place remain, which `places` tells apart."""
        return self.at(self.readable.real_path(self.path))

    def lineage(self) -> Iterator[Self]:
        """Give this location, and then each directory above it."""
        location = self
        while location != location.parent:
            yield location
            location = location.parent
        yield location

    def find(self) -> Entry | None:
        try:
            return self.readable.stat(self.path)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def create_empty(self) -> None:
        """Raise FileExistsError if the name is taken."""
        with self.fs.create(self.path):
            pass


def open_reader(file: StoredFile, host: str, *, direct: bool = True) -> Reader:
    return Location.parse(file.url).readable.open(file, host=host, direct=direct)


def read_range(file: StoredFile, start: int, end: int, host: str) -> Iterator[memoryview]:
    """Give a range's bytes in pieces, each of which is overwritten by the next."""
    buffer = memoryview(bytearray(min(MIB, end - start)))
    with closing(open_reader(file, host)) as reader:
        for offset in range(start, end, MIB):
            yield buffer[: reader.read_into(offset, buffer[: end - offset], end).total]


@cache
def _with_journals(origin: str) -> FileSystem:
    def put_together(path: str) -> None:
        from mpiloc.storage.staged import joining

        joining.put_together(Location(origin, path))

    def share_journal(path: str) -> None:
        from mpiloc.storage.commit import access

        access.share_journal(Location(origin, path))

    return cast(FileSystem, SyncedFileSystem(Location(origin, "/").plain_fs, put_together, share_journal))
