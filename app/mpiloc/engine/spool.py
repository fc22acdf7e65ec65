"""Batches that wait: in memory up to a limit, and on local disk beyond it."""

import errno
import os
import tempfile
import weakref
from collections import deque
from functools import cached_property
from typing import TypeAlias

import pyarrow as pa

from mpiloc.engine.batches import Batches, footprint, from_frames, new_frame, to_frame

# A batch itself, or its offset and length in the store's file.
BatchHandle: TypeAlias = pa.RecordBatch | tuple[int, int]


class SpillArea:
    """Where a rank's stores keep their files, and how much they have written there."""

    def __init__(self, directory: str | None) -> None:
        self.directory = directory
        self.written_bytes = 0


class BatchStore:
    """Gives a handle for each batch. Those that exceed `memory` go to one file."""

    def __init__(self, area: SpillArea, memory: int = 0) -> None:
        self._area = area
        self._memory = self._room = memory
        self._file_size = 0

    @property
    def memory_bytes(self) -> int:
        return self._memory - self._room

    @cached_property
    def _file(self) -> int:
        # The file has no name, so it goes with the process however that ends.
        with tempfile.TemporaryFile(dir=self._area.directory) as file:
            descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, descriptor)
        return descriptor

    def put(self, batch: pa.RecordBatch) -> BatchHandle:
        if (size := footprint(batch)) > self._room:
            return self._write(to_frame(batch))
        self._room -= size
        return batch

    def get(self, handle: BatchHandle) -> pa.RecordBatch:
        if not isinstance(handle, tuple):
            return handle
        offset, length = handle
        rest = memoryview(frame := new_frame(length))
        while rest:
            rest = rest[os.preadv(self._file, [rest], offset + length - len(rest)) :]
        (batch,) = from_frames(frame, length)
        return batch

    def drain(self, handles: deque[BatchHandle]) -> Batches:
        """Give the batches once, and let go of each."""
        while handles:
            handle = handles.popleft()
            self._room += 0 if isinstance(handle, tuple) else footprint(handle)
            yield self.get(handle)

    def _write(self, frame: pa.Buffer) -> tuple[int, int]:
        offset = self._file_size
        rest = memoryview(frame)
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


class Spool:
    """Batches in order. Of an empty one only its schema is kept, among `schemas`."""

    def __init__(self, area: SpillArea, memory: int = 0) -> None:
        self._store = BatchStore(area, memory)
        self._handles: deque[BatchHandle] = deque()
        self.rows = self.bytes = 0
        self.schemas: list[pa.Schema] = []

    @property
    def memory_bytes(self) -> int:
        return self._store.memory_bytes

    def put(self, batch: pa.RecordBatch) -> None:
        if batch.schema not in self.schemas:
            self.schemas.append(batch.schema)
        if not len(batch):
            return
        self._handles.append(self._store.put(batch))
        self.rows += len(batch)
        self.bytes += batch.get_total_buffer_size()

    def __iter__(self) -> Batches:
        return map(self._store.get, self._handles)

    def drain(self) -> Batches:
        """Give the batches once, and let go of each."""
        return self._store.drain(self._handles)
