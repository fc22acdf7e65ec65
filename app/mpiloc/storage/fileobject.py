"""A stored file as Python's own kind of file object."""

import errno
import io
import os
from typing import TYPE_CHECKING

from mpiloc.storage.protocol import ReadCount, Reader, StoredFile

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


class ReadAhead:
    """Guesses how far reading will go on: after a run of adjoining reads, eight times as far again."""

    def __init__(self) -> None:
        self._run_start = self._run_end = -1

    def horizon(self, offset: int, length: int) -> int:
        if offset != self._run_end:
            self._run_start = offset
        self._run_end = offset + length
        return self._run_end + 8 * (offset - self._run_start)


class ReadableFile(io.RawIOBase):
    """Seekable and binary. `local_bytes` and `remote_bytes` count what it has read."""

    mode = "rb"

    def __init__(self, file: StoredFile, reader: Reader) -> None:
        self.name = file.url
        self.size = file.size
        self.local_bytes = self.remote_bytes = 0
        self._reader = reader
        self._position = 0
        self._read_ahead = ReadAhead()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self.size}[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "Cannot seek before the start", self.name)
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if self.closed:
            raise ValueError("I/O operation on closed file")
        count = self._read(self._position, memoryview(buffer).cast("B"))
        self.local_bytes += count.local
        self.remote_bytes += count.remote
        self._position += count.total
        return count.total

    def readall(self) -> bytes:
        return self.read(max(0, self.size - self._position)) or b""

    def close(self) -> None:
        if not self.closed:
            self._reader.close()
        super().close()

    def _read(self, offset: int, buffer: memoryview) -> ReadCount:
        return self._reader.read_into(offset, buffer, self._read_ahead.horizon(offset, len(buffer)))
