"""Shuffles a rank's rows, reads them ahead, and cuts them into batches of one size."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import wait

import numpy as np
import pyarrow as pa

from mpiloc.engine.batches import Batches, gathered, joined
from mpiloc.kernels.columns import int32_array
from mpiloc.kernels.take import row_taker
from mpiloc.threads import in_thread


def shuffled(batches: Batches, buffer_bytes: int, random: np.random.Generator) -> Batches:
    """Give each buffer's rows as one batch."""
    for buffered in gathered(batches, buffer_bytes):
        order = np.arange(sum(map(len, buffered)), dtype=np.int32)
        random.shuffle(order)
        yield row_taker(buffered)(int32_array(order))


def read_ahead(batches: Batches) -> Generator[pa.RecordBatch, None, None]:
    """Make each batch on a thread, while the one before it is in use."""
    ahead = in_thread(lambda: next(batches, None))
    try:
        while (batch := ahead.result()) is not None:
            ahead = in_thread(lambda: next(batches, None))
            yield batch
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
