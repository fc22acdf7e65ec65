"""Shrinks the map's output before the shuffle, for as long as that pays."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import pyarrow as pa

# A full combiner that keeps more than this share of its rows is not worth its time.
WORTHWHILE = 0.8
# The data may change, so it is tried again after this many times the rows on which it failed.
PAUSE = 16


class Combiner(Protocol):
    def has_room(self, pairs: pa.RecordBatch) -> bool: ...

    def add(self, pairs: pa.RecordBatch) -> None: ...

    def flush(self) -> Iterator[pa.RecordBatch]:
        """Give all that it holds, and start anew."""


def combined(batches: Iterable[pa.RecordBatch], combiner: Combiner) -> Iterator[pa.RecordBatch]:
    rows_in = rows_to_pass = 0
    for pairs in batches:
        if not combiner.has_room(pairs):
            rows_out = 0
            for partial in combiner.flush():
                rows_out += len(partial)
                yield partial
            rows_in, rows_to_pass = 0, PAUSE * rows_in if rows_out > WORTHWHILE * rows_in else 0
        if rows_to_pass > 0:
            rows_to_pass -= len(pairs)
            yield pairs
        else:
            rows_in += len(pairs)
            combiner.add(pairs)
    yield from combiner.flush()
