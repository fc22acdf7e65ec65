"""A bucket as a file system that is only read."""

import errno
import os
import zlib
from contextlib import closing
from typing import Any

from pyarrow import fs

from mpiloc.sizes import KIB, MIB
from mpiloc.storage.hosts import HostNames
from mpiloc.storage.protocol import Entry, ReadableFileSystem, ReadCount, Reader, StoredFile
from mpiloc.storage.s3.client import Bucket
from mpiloc.storage.versions import Version, changed

# Each request waits tens of milliseconds for its first byte.
SHORTEST_REQUEST = 256 * KIB
LONGEST_REQUEST = 16 * MIB


class S3(ReadableFileSystem):
    def __init__(self, origin: str) -> None:
        self._bucket = Bucket(origin)

    def questions_at_once(self, path: str) -> int:
        return 16

    def log_in(self) -> None:
        """Which keys serve shows only when an object is asked for."""

    def stat(self, path: str) -> Entry:
        info = self._bucket.info(path)
        if info.type == fs.FileType.NotFound:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self._bucket.origin + path)
        return self._entry(info)

    def listdir(self, path: str) -> list[Entry]:
        return [self._entry(info) for info in self._bucket.below(path, recursive=False)]

    def usage(self, path: str) -> tuple[int, int]:
        top = self.stat(path)
        size = (
            sum(info.size or 0 for info in self._bucket.below(path, recursive=True)) if top.is_directory else top.size
        )
        return size, size

    def check_access(self, path: str, *, write: bool) -> None:
        self._bucket.open(path).close()

    def locate(self, entry: Entry, hosts: HostNames | None, *, briefly: bool = False) -> StoredFile:
        url = self._bucket.origin + entry.path
        if entry.is_directory:
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), url)
        with closing(self._bucket.open(entry.path)) as opened:
            size = opened.size()
            content_id = _content_id(opened)
        # A checkpoint knows an input by the stamp and the fingerprint.
        version = Version((0, size, entry.modified), zlib.crc32(content_id.encode()), content_id=content_id)
        return StoredFile(url, size, version=version, is_remote=True)

    def open(self, file: StoredFile, *, host: str, direct: bool = True) -> Reader:
        return _Reader(self._bucket, file)

    def _entry(self, info: fs.FileInfo) -> Entry:
        is_directory = info.type == fs.FileType.Directory
        return Entry(
            self._bucket.path_of(info),
            is_directory,
            info.size or 0,
            permission=0o555 if is_directory else 0o444,
            owner=("-", "-"),
            modified=info.mtime_ns or 0,
        )


class _Reader:
    """pyarrow cannot ask for one version of an object, so each answer is followed by a look at its headers."""

    def __init__(self, bucket: Bucket, file: StoredFile) -> None:
        self._bucket = bucket
        self._file = file
        self._path = file.url.removeprefix(bucket.origin)
        self._opened: Any = None
        self._start = 0
        self._fetched = memoryview(b"")

    def read_into(self, offset: int, buffer: memoryview, read_ahead_end: int = 0) -> ReadCount:
        end = min(offset + len(buffer), self._file.size)
        position = offset
        while position < end:
            if not 0 <= position - self._start < len(self._fetched):
                self._fetch(position, max(end, read_ahead_end) - position)
            piece = self._fetched[position - self._start : end - self._start]
            buffer[position - offset : position - offset + len(piece)] = piece
            position += len(piece)
        return ReadCount(remote=position - offset)

    def close(self) -> None:
        self._opened = None
        self._fetched = memoryview(b"")

    def _fetch(self, offset: int, wanted: int) -> None:
        length = min(max(wanted, SHORTEST_REQUEST), LONGEST_REQUEST, self._file.size - offset)
        self._opened = self._opened or self._open_same_version()
        try:
            with self._bucket.errors_of(self._path):
                data = self._opened.read_at(length, offset)
        finally:
            self._opened = self._open_same_version()
        if len(data) != length:
            raise OSError(errno.EIO, "The answer from S3 was cut short", self._file.url)
        self._start = offset
        self._fetched = memoryview(data)

    def _open_same_version(self) -> Any:
        try:
            opened = self._bucket.open(self._path)
        except FileNotFoundError:
            raise changed(self._file.url) from None
        if _content_id(opened) != self._file.version.content_id:
            raise changed(self._file.url)
        return opened


def _content_id(opened: Any) -> str:
    headers = opened.metadata()
    return repr([opened.size(), *(headers.get(name) for name in ("ETag", "VersionId", "Last-Modified"))])
