"""A mounted file that is open for reading, with POSIX's semantics, and read through the cache while it is unchanged."""

import os
from collections.abc import Callable
from contextlib import suppress

from mpiloc.storage.posix.reader import is_as_located
from mpiloc.storage.protocol import ReadCount, Reader, StoredFile


class FollowedFile:
    """It holds a descriptor, so it stays the same file whatever becomes of its name."""

    def __init__(self, path: str, located: StoredFile) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        self._located = located

    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def is_unchanged(self) -> bool:
        return is_as_located(os.fstat(self._descriptor), self._located)

    def read_now(self, offset: int, buffer: memoryview) -> ReadCount:
        done = 0
        while done < len(buffer) and (count := os.preadv(self._descriptor, [buffer[done:]], offset + done)):
            done += count
        return ReadCount(remote=done) if self._located.is_remote else ReadCount(local=done)

    def close(self) -> None:
        os.close(self._descriptor)


class FollowingReader:
    """A `Reader`. `open_located` gives one of the version that was located."""

    def __init__(self, file: FollowedFile, open_located: Callable[[], Reader]) -> None:
        self._file = file
        self._open_located = open_located
        self._located: Reader | None = None

    def read_into(self, offset: int, buffer: memoryview, read_ahead_end: int = 0) -> ReadCount:
        if self._file.is_unchanged():
            # It may change at this moment. Any other fault shows again below.
            with suppress(OSError):
                self._located = self._located or self._open_located()
                return self._located.read_into(offset, buffer, read_ahead_end)
        return self._file.read_now(offset, buffer)

    def close(self) -> None:
        if self._located:
            self._located.close()
