"""Reads through the DataNodes."""

import errno
import math
import os
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from mpiloc.storage.hdfs.failures import translated
from mpiloc.storage.protocol import StoredFile

if TYPE_CHECKING:
    from hdfs_native._internal import RawFileReader


class DataNodeStream:
    """Keeps one transfer open while reads follow each other.

    The client's own thread reads up to 100 packets (6 MiB) ahead, and fails over between replicas.
    """

    def __init__(
        self, file: StoredFile, connect: Callable[[], "RawFileReader"], renewal_seconds: float = math.inf
    ) -> None:
        self._file = file
        self._connect = connect
        self._renewal_seconds = renewal_seconds
        self._opened: tuple[RawFileReader, float] | None = None
        self._packets: Iterator[bytes] = iter(())
        self._packet = memoryview(b"")
        self._position = 0
        self._process = os.getpid()

    def _reader(self) -> "RawFileReader":
        if self._process != os.getpid():
            # The transfer is the parent's.
            self._process = os.getpid()
            self._opened = None
            self.close()
        if self._opened and time.monotonic() < self._opened[1]:
            return self._opened[0]
        reader = self._connect()
        # Reading past the end would be a Rust panic.
        if reader.file_length() < self._file.size - self._file.unfinished:
            raise OSError(
                errno.ESTALE,
                "The file has shrunk since it was opened, or is still being written and WebHDFS was not asked",
                self._file.url,
            )
        self._opened = reader, time.monotonic() + self._renewal_seconds
        return reader

    def read_into(self, offset: int, buffer: memoryview, read_ahead_end: int) -> None:
        """Fill the buffer. A new transfer runs on to `read_ahead_end`, which is not past the file's end."""
        reader = self._reader()
        done = 0
        if offset != self._position:
            self.close()
        self._position = -1  # so that a failed transfer is not taken up again
        with translated(self._file.url):
            while done < len(buffer):
                if not self._packet:
                    self._packet = memoryview(next(self._packets, b""))
                if not self._packet:
                    # Of an erasure-coded file, a cell that lies wholly before the range comes as an empty packet.
                    self._packets = filter(
                        None, reader.read_range_stream(offset + done, read_ahead_end - offset - done)
                    )
                    self._packet = memoryview(next(self._packets, b""))
                if not self._packet:
                    raise RuntimeError("The file is still being written, and its last block needs WebHDFS")
                count = min(len(self._packet), len(buffer) - done)
                buffer[done : done + count] = self._packet[:count]
                self._packet = self._packet[count:]
                done += count
        self._position = offset + done

    def close(self) -> None:
        self._packets = iter(())
        self._packet = memoryview(b"")
