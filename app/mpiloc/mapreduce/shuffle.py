"""Carries each partition's batches from all the mappers to the rank that reduces it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

import pyarrow as pa

from mpiloc.comm.group import Group
from mpiloc.mapreduce.batches import from_frames, rows_in, sliced, to_frame

Outgoing = Iterable[tuple[int, pa.RecordBatch]]


class Shuffle(ABC):
    """`sent_bytes` counts what has left this rank: for other ranks, or for files."""

    def __init__(self, group: Group, compression: str | None) -> None:
        self.sent_bytes = 0
        self._group = group
        self._compression = compression

    @abstractmethod
    def exchange(self, outgoing: Outgoing) -> Iterator[pa.RecordBatch]:
        """Send each batch to the rank beside it, and give those that come. Collective."""


class MpiShuffle(Shuffle):
    """Works in rounds, in which no rank sends or takes much more than `round_bytes`."""

    def __init__(self, group: Group, compression: str | None, round_bytes: int) -> None:
        super().__init__(group, compression)
        self._quota = max(1, round_bytes // group.size)

    def exchange(self, outgoing: Outgoing) -> Iterator[pa.RecordBatch]:
        pieces = ((rank, piece) for rank, batch in outgoing for piece in sliced(batch, rows_in(self._quota, batch)))
        more = True
        while more:
            frames: dict[int, pa.BufferOutputStream] = {}
            more = False
            for rank, piece in pieces:
                if rank == self._group.rank:
                    # A copy, since the slice would hold on to the other ranks' rows.
                    yield pa.concat_batches([piece])
                    continue
                stream = frames.setdefault(rank, pa.BufferOutputStream())
                self.sent_bytes += stream.write(to_frame(piece, self._compression))
                if more := stream.tell() >= self._quota:
                    break
            buffers = {rank: stream.getvalue() for rank, stream in frames.items()}
            for data in self._group.exchange(buffers, pa.allocate_buffer).values():
                yield from from_frames(data, len(data))
            more = self._group.any(more)
