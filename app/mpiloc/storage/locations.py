"""Paths, and the file system that each one belongs to."""

import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Self, cast

from mpiloc.errors import MpilocError
from mpiloc.sizes import MIB
from mpiloc.storage.lustre import mounted_path
from mpiloc.storage.posix import PosixFileSystem
from mpiloc.storage.protocol import Entry, FileSystem, Reader, StoredFile
from mpiloc.storage.synced.filesystem import SyncedFileSystem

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
        match = _WITH_SCHEME.fullmatch(
            re.sub(r"^(hdfs|viewfs|file|lustre):/(?!/)", r"\1:///", text, flags=re.IGNORECASE)
        )
        if match is None:
            return cls("", str(Path(text).absolute()))
        scheme, authority, path = match[1].lower(), match[2], match[3]
        if scheme == "viewfs":
            from mpiloc.storage.hdfs.mounts import mounted_url

            return cls.parse(mounted_url(authority, posixpath.normpath("/" + path.lstrip("/"))))
        if scheme not in ("hdfs", "file", "lustre"):
            raise MpilocError(
                f"{text}: {scheme}:// is not supported; use hdfs://, viewfs://, lustre://, file:// or a local path"
            )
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
        """The empty name is the location itself."""
        return self.at(posixpath.join(self.path, name)) if name else self

    @property
    def is_hdfs(self) -> bool:
        return self.origin.startswith("hdfs:")

    @property
    def is_link(self) -> bool:
        return not self.is_hdfs and Path(self.path).is_symlink()

    @property
    def fs(self) -> FileSystem:
        return _file_system(self.origin)

    @property
    def plain_fs(self) -> FileSystem:
        """The file system as other tools see it, without what was synced to journals."""
        return _plain_file_system(self.origin)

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
        return self if self.is_hdfs else self.at(os.path.realpath(self.path))

    def lineage(self) -> Iterator[Self]:
        """Give this location, and then each directory above it."""
        location = self
        while location != location.parent:
            yield location
            location = location.parent
        yield location

    def find(self) -> Entry | None:
        try:
            return self.fs.stat(self.path)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def create_empty(self) -> None:
        """Raise FileExistsError if the name is taken."""
        with self.fs.create(self.path):
            pass


def open_reader(file: StoredFile, host: str, *, direct: bool = True) -> Reader:
    return Location.parse(file.url).fs.open(file, host=host, direct=direct)


def read_range(file: StoredFile, start: int, end: int, host: str) -> Iterator[memoryview]:
    """Give a range's bytes in pieces, each of which is overwritten by the next."""
    buffer = memoryview(bytearray(min(MIB, end - start)))
    with closing(open_reader(file, host)) as reader:
        for offset in range(start, end, MIB):
            yield buffer[: reader.read_into(offset, buffer[: end - offset], end).total]


@cache
def _file_system(origin: str) -> FileSystem:
    def put_together(path: str) -> None:
        from mpiloc.storage.drafts import joining

        joining.put_together(Location(origin, path))

    def share_journal(path: str) -> None:
        from mpiloc.storage.commit import access

        access.share_journal(Location(origin, path))

    return cast(FileSystem, SyncedFileSystem(_plain_file_system(origin), put_together, share_journal))


@cache
def _plain_file_system(origin: str) -> FileSystem:
    if not origin:
        return PosixFileSystem()
    from mpiloc.storage.hdfs.filesystem import Hdfs

    return Hdfs(origin)
