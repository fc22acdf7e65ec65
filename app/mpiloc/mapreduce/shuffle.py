"""Carries each partition's batches from all the mappers to the rank that reduces it."""

from collections import deque
from collections.abc import Iterator
from typing import Protocol

import pyarrow as pa

from mpiloc.comm.group import Group


class Shuffle(Protocol):
    sent_bytes: int

    def send(self, partition: int, batch: pa.RecordBatch) -> None:
        """Take a batch during the map. Not collective."""

    def receive(self) -> Iterator[pa.RecordBatch]:
        """Give this rank's partition, after the map. Collective."""


class MpiShuffle:
    """Exchanges the batches as Arrow IPC, in rounds in which no rank takes much more than `round_bytes`."""

    def __init__(self, group: Group, round_bytes: int) -> None:
        self.sent_bytes = 0
        self._group = group
        self._quota = max(1, round_bytes // group.size)
        self._waiting: list[deque[pa.Buffer]] = [deque() for _ in range(group.size)]

    def send(self, partition: int, batch: pa.RecordBatch) -> None:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        self._waiting[partition].append(sink.getvalue())

    def receive(self) -> Iterator[pa.RecordBatch]:
        while self._group.any(any(self._waiting)):
            outgoing = {rank: self._take(frames) for rank, frames in enumerate(self._waiting) if frames}
            self.sent_bytes += sum(len(data) for rank, data in outgoing.items() if rank != self._group.rank)
            for data in self._group.exchange(outgoing, pa.allocate_buffer).values():
                stream = pa.BufferReader(data)
                while stream.tell() < len(data):
                    yield from pa.ipc.open_stream(stream)

    def _take(self, frames: deque[pa.Buffer]) -> pa.Buffer:
        sink = pa.BufferOutputStream()
        while frames and sink.tell() < self._quota:
            sink.write(frames.popleft())
        return sink.getvalue()
