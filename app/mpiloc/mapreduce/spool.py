"""Batches that wait: in memory up to a limit, and on local disk beyond it."""

import errno
import os
import tempfile
import weakref
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from typing import TypeAlias

import pyarrow as pa

from mpiloc.formats.base import PathLike
from mpiloc.mapreduce.batches import from_frames, to_frame

# A batch itself, or its offset and length in the spool's file.
Ticket: TypeAlias = pa.RecordBatch | tuple[int, int]


class SpillArea:
    """Where a rank's spools keep their files, and how much they have written there."""

    def __init__(self, directory: PathLike | None) -> None:
        self.directory = os.fspath(directory) if directory else None
        self.written_bytes = 0


class Spool:
    def __init__(self, area: SpillArea, memory: int = 0) -> None:
        self._area = area
        self._room = memory
        self._tickets: deque[Ticket] = deque()
        self._file_size = 0
        self.rows = 0

    @cached_property
    def _file(self) -> int:
        # The file has no name, so it goes with the process however that ends.
        with tempfile.TemporaryFile(dir=self._area.directory) as file:
            descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, descriptor)
        return descriptor

    def put(self, batch: pa.RecordBatch) -> Ticket:
        # A slice holds on to all of its parent's memory.
        self._room -= batch.get_total_buffer_size() + 1024
        self._tickets.append(batch if self._room >= 0 else self._write(to_frame(batch)))
        self.rows += len(batch)
        return self._tickets[-1]

    def get(self, ticket: Ticket) -> pa.RecordBatch:
        if not isinstance(ticket, tuple):
            return ticket
        offset, length = ticket
        frame = pa.allocate_buffer(length)
        rest = memoryview(frame)
        while rest:
            rest = rest[os.preadv(self._file, [rest], offset + length - len(rest)) :]
        (batch,) = from_frames(frame, length)
        return batch

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return map(self.get, self._tickets)

    def drain(self) -> Iterator[pa.RecordBatch]:
        """Give the batches once, and let go of each."""
        while self._tickets:
            yield self.get(self._tickets.popleft())
        if self._file_size:
            os.ftruncate(self._file, 0)

    def _write(self, frame: pa.Buffer) -> tuple[int, int]:
        offset, rest = self._file_size, memoryview(frame)
        try:
            while rest:
                rest = rest[os.pwrite(self._file, rest, offset + len(frame) - len(rest)) :]
        except OSError as error:
            advice = "choose another --spill-dir" + (", or raise --memory" if error.errno == errno.ENOSPC else "")
            folder = self._area.directory or tempfile.gettempdir()
            raise OSError(error.errno, f"Cannot spill: {error.strerror}; {advice}", folder) from None
        self._file_size += len(frame)
        self._area.written_bytes += len(frame)
        return offset, len(frame)
