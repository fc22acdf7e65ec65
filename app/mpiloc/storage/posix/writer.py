"""Writes a mounted file in sequence."""

import ctypes
import os
from io import BufferedWriter

from mpiloc.sizes import MIB
from mpiloc.storage.posix.mounts import libc_function

WRITEBACK_BYTES = 8 * MIB
# From Linux's fs.h. It neither waits nor takes the file's errors, which are left to `fsync`.
_SYNC_FILE_RANGE_WRITE = 2


class PosixWriter:
    """A file that `will_be_synced` goes to the disk while it is written, so that little is left for `sync`."""

    def __init__(self, file: BufferedWriter, *, will_be_synced: bool = False) -> None:
        self._file = file
        self._will_be_synced = will_be_synced
        self._size = self._written_back = 0

    def write(self, data: bytes | memoryview) -> None:
        self._size += self._file.write(data)
        if self._will_be_synced and self._size - self._written_back >= WRITEBACK_BYTES:
            # Whole stripes suit Lustre, and the last page is not written twice.
            self._start_writeback(self._size - self._size % WRITEBACK_BYTES)

    def sync(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())

    def _start_writeback(self, end: int) -> None:
        if call := libc_function("sync_file_range"):
            start = ctypes.c_int64(self._written_back)
            length = ctypes.c_int64(end - self._written_back)
            call(self._file.fileno(), start, length, _SYNC_FILE_RANGE_WRITE)
        self._written_back = end
