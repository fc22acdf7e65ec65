"""Shrinks the map's output before the shuffle, for as long as that pays."""

from typing import Protocol

import pyarrow as pa

from mpiloc.engine.batches import Batches
from mpiloc.engine.copying import copied

# A full combiner that keeps more than this share of its rows is not worth its time.
WORTHWHILE = 0.8
# The data may change, so it is tried again after this many times the rows on which it failed.
PAUSE = 16


class Combiner(Protocol):
    @property
    def held_rows(self) -> int: ...

    def has_room(self, pairs: pa.RecordBatch) -> bool: ...

    def add(self, pairs: pa.RecordBatch) -> None: ...

    def flush(self) -> Batches:
        """Give all that it holds, and start anew."""

    def snapshot(self) -> Batches:
        """Give all that it holds, and keep it."""


class Combining:
    """Every row that has been pushed has either come out, or is in the `snapshot`.

    Rows that `are_lent` may change after their push, so those that pass the combiner by are copied.
    """

    def __init__(self, combiner: Combiner | None, *, are_lent: bool = False) -> None:
        self._combiner = combiner
        self._are_lent = are_lent
        self._rows_in = self._rows_to_skip = 0

    @property
    def held_rows(self) -> int:
        return self._combiner.held_rows if self._combiner else 0

    def push(self, pairs: pa.RecordBatch) -> Batches:
        if self._combiner and not self._combiner.has_room(pairs):
            rows_in = self._rows_in
            rows_out = 0
            for partial in self.flush():
                rows_out += len(partial)
                yield partial
            self._rows_to_skip = PAUSE * rows_in if rows_out > WORTHWHILE * rows_in else 0
        if self._combiner and self._rows_to_skip <= 0:
            self._rows_in += len(pairs)
            self._combiner.add(pairs)
        else:
            self._rows_to_skip -= len(pairs)
            yield from copied([pairs]) if self._are_lent else [pairs]

    def flush(self) -> Batches:
        self._rows_in = 0
        return self._combiner.flush() if self._combiner else iter(())

    def snapshot(self) -> Batches:
        return self._combiner.snapshot() if self._combiner else iter(())
