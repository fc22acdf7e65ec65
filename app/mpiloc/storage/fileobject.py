"""Stored files as Python's own kind of file object."""

import errno
import io
import os
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from operator import index
from types import TracebackType
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from mpiloc.runtime.forks import abandon
from mpiloc.storage.arrow_exit import note_read
from mpiloc.storage.cache.settings import CacheSettings
from mpiloc.storage.hosts import HostNames
from mpiloc.storage.locations import Location, open_reader
from mpiloc.storage.protocol import ReadCount, Reader, StoredFile

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

    from mpiloc.storage.staged.single import StagedFile


class ReadAhead:
    """Guesses how far reading will go on: after a run of adjoining reads, eight times as far again."""

    def __init__(self) -> None:
        self._run_start = self._run_end = -1

    def read_ahead_end(self, offset: int, length: int) -> int:
        if offset != self._run_end:
            self._run_start = offset
        self._run_end = offset + length
        return self._run_end + 8 * (offset - self._run_start)


class ReadableFile(io.RawIOBase):
    """Seekable and binary. `local_bytes`, `remote_bytes` and `cache_bytes` count what it has read."""

    mode = "rb"

    def __init__(self, file: StoredFile, reader: Reader) -> None:
        self.name = file.url
        self.size = file.size
        self.local_bytes = self.remote_bytes = self.cache_bytes = 0
        self._reader = reader
        self._position = 0
        self._read_ahead = ReadAhead()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = _position_after_seek(self.name, offset, whence, self._position, self.size)
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        _check_open(self)
        count = self._read(self._position, memoryview(buffer).cast("B"))
        self.local_bytes += count.local
        self.remote_bytes += count.remote
        self.cache_bytes += count.cached
        self._position += count.total
        note_read()
        return count.total

    def readall(self) -> bytes:
        return self.read(max(0, self.size - self._position)) or b""

    def close(self) -> None:
        if not self.closed:
            self._reader.close()
        super().close()

    def _read(self, offset: int, buffer: memoryview) -> ReadCount:
        return self._reader.read_into(offset, buffer, self._read_ahead.read_ahead_end(offset, len(buffer)))


class WritableFile(io.BufferedIOBase):
    """Writes in order. `writing` ends in an error if a write or a `with` block raises, or if it is never closed."""

    mode = "wb"

    def __init__(self, name: str, writing: AbstractContextManager[Any], position: int = 0) -> None:
        self.name = name
        self._position = position
        self._failure: BaseException | None = None
        self._open = ExitStack()
        self._writer = self._open.enter_context(writing)
        _writable_files.add(self)

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, data: "ReadableBuffer") -> int:
        view = memoryview(data)
        with self._failing_on_error():
            if view.nbytes:
                self._write(view.cast("B"))
        self._position += view.nbytes
        return view.nbytes

    def close(self) -> None:
        self.__exit__(None, None, None)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        super().close()
        failure = self._failure
        self._failure = None
        if failure and not error:
            self._open.__exit__(type(failure), failure, failure.__traceback__)
            raise failure
        self._open.__exit__(kind, error, trace)

    def __del__(self) -> None:
        self.__exit__(InterruptedError, InterruptedError(), None)

    def leave_to_parent(self) -> None:
        """In a forked child the file is closed, and nothing of it is published or removed."""
        abandon(self._open)
        self._open = ExitStack()
        io.BufferedIOBase.close(self)

    def _write(self, data: memoryview) -> None:
        self._writer.write(data)

    @contextmanager
    def _failing_on_error(self) -> Iterator[None]:
        _check_open(self)
        try:
            yield
        except BaseException as error:
            self._failure = error
            raise


def _leave_files_to_parent() -> None:
    for file in _writable_files:
        file.leave_to_parent()


_writable_files = WeakSet[WritableFile]()
os.register_at_fork(after_in_child=_leave_files_to_parent)


class RandomAccessFile(WritableFile):
    """Reads, writes and seeks in a staged file."""

    mode = "rb+"
    _writer: "StagedFile"

    def __init__(self, name: str, rewriting: AbstractContextManager["StagedFile"]) -> None:
        super().__init__(name, rewriting)
        self._read_ahead = ReadAhead()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = _position_after_seek(self.name, offset, whence, self._position, self._writer.size)
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        _check_open(self)
        view = memoryview(buffer).cast("B")
        count = self._writer.read_into(self._position, view, self._read_ahead.read_ahead_end(self._position, len(view)))
        self._position += count
        return count

    def read(self, size: int | None = -1) -> bytes:
        left = max(0, self._writer.size - self._position)
        self.readinto(buffer := bytearray(left if size is None or size < 0 else min(size, left)))
        return bytes(buffer)

    def read1(self, size: int = -1) -> bytes:
        return self.read(size)

    def peek(self, size: int = 0) -> bytes:
        """`readline` would read a byte at a time without it."""
        data = self.read(io.DEFAULT_BUFFER_SIZE)
        self._position -= len(data)
        return data

    def truncate(self, size: int | None = None) -> int:
        size = self._position if size is None else index(size)
        if size < 0:
            raise OSError(errno.EINVAL, "A size cannot be negative", self.name)
        with self._failing_on_error():
            self._writer.truncate(size)
        return size

    def _write(self, data: memoryview) -> None:
        self._writer.write(self._position, data)


def _check_open(file: io.IOBase) -> None:
    if file.closed:
        raise ValueError("I/O operation on closed file")


def _position_after_seek(name: str, offset: int, whence: int, current: int, size: int) -> int:
    position = index(offset) + {os.SEEK_SET: 0, os.SEEK_CUR: current, os.SEEK_END: size}[whence]
    if position < 0:
        raise OSError(errno.EINVAL, "Cannot seek before the start", name)
    return position


def open_private(location: Location) -> ReadableFile:
    """For a finished file that nobody else can reach."""
    host = socket.gethostname()
    fs = location.readable
    file = fs.locate_private(fs.stat(location.path), HostNames([host]))
    return ReadableFile(file, open_reader(file, host))


def open_readable(location: Location, cache: CacheSettings | None = None) -> ReadableFile:
    host = socket.gethostname()
    fs = location.readable
    file = fs.locate(fs.stat(location.path), HostNames([host]), briefly=True)
    if cache is None:
        return ReadableFile(file, open_reader(file, host))
    from mpiloc.storage.cache.reader import open_cached

    return ReadableFile(file, open_cached(cache, file, host))
