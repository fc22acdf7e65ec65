"""Shuffles a rank's rows, reads them ahead, and cuts them into batches of one size."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import wait
from contextlib import closing
from typing import NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa

from mpiloc.engine.batches import Batches, gathered, joined, worthwhile
from mpiloc.kernels.columns import int32_array
from mpiloc.kernels.take import TakeRows, row_taker
from mpiloc.runtime.threads import in_thread
from mpiloc.sizes import MIB

T = TypeVar("T")

PIECE_BYTES = 1 * MIB


def shuffled(batches: Batches, buffer_bytes: int, random: np.random.Generator) -> Generator[pa.RecordBatch, None, None]:
    """The next buffer is read while this one is taken out, in pieces that stay in the processor's cache."""
    buffers = (_Buffer.of(each, random) for each in gathered(batches, buffer_bytes))
    with closing(read_ahead(buffers)) as filled:
        for take, order, piece_rows in filled:
            for start in range(0, len(order), piece_rows):
                yield take(order[start : start + piece_rows])


class _Buffer(NamedTuple):
    take: TakeRows
    order: pa.Array
    piece_rows: int

    @classmethod
    def of(cls, batches: Sequence[pa.RecordBatch], random: np.random.Generator) -> Self:
        order = np.arange(sum(map(len, batches)), dtype=np.int32)
        random.shuffle(order)
        size = 1 + sum(batch.nbytes for batch in batches)
        piece_rows = 1 + worthwhile(PIECE_BYTES, batches[0].schema) * len(order) // size
        return cls(row_taker(batches), int32_array(order), piece_rows)


def read_ahead(items: Iterator[T]) -> Generator[T, None, None]:
    """Make each on a thread, while the one before it is in use."""
    ahead = in_thread(lambda: next(items, None))
    try:
        while (item := ahead.result()) is not None:
            ahead = in_thread(lambda: next(items, None))
            yield item
    finally:
        wait([ahead])


class Rows:
    """Batches, from whose start any number of rows can be taken."""

    def __init__(self, batches: Batches) -> None:
        self._batches = batches
        self._rest: pa.RecordBatch | None = None

    def take(self, count: int) -> Batches:
        """Give fewer if there are no more."""
        while count:
            batch = self._rest or next(self._batches, None)
            if batch is None:
                return
            self._rest = batch.slice(count) if len(batch) > count else None
            piece = batch.slice(0, count)
            count -= len(piece)
            yield piece

    def skip(self, count: int) -> None:
        deque(self.take(count), maxlen=0)

    def in_batches(self, size: int) -> Iterator[pa.RecordBatch]:
        while pieces := list(self.take(size)):
            yield joined(pieces)
            # Most lie within one batch, and cost only a slice.
            if self._rest:
                whole = self._rest
                end = len(self._rest) // size * size
                self._rest = whole.slice(end)
                for start in range(0, end, size):
                    yield whole.slice(start, size)
