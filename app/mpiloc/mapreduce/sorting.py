"""Sorts batches by their first column, within a budget: sorted runs go to disk, and are merged."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from operator import itemgetter

import pyarrow as pa

from mpiloc.kernels.sort import SORT_BYTES_A_ROW, comparable, sort_order
from mpiloc.kernels.take import taker
from mpiloc.mapreduce.batches import joined, rows_in, sliced
from mpiloc.mapreduce.spool import SpillArea, Spool, Ticket
from mpiloc.sizes import GIB, KIB, MIB

# So many runs of one length are merged into a longer one.
FAN_IN = 64

# The blocks of a run, each with its least key.
_Run = list[tuple[bytes, Spool, Ticket]]


class Sorter:
    """It holds up to half its budget, since joining the batches doubles them for a moment."""

    def __init__(self, area: SpillArea, budget: int) -> None:
        self._area = area
        self._run_bytes = min(budget // 2, GIB)
        self._block_bytes = max(4 * KIB, min(MIB, self._run_bytes // (4 * FAN_IN)))
        self._waiting: list[pa.RecordBatch] = []
        self._held = 0
        self._levels: list[list[_Run]] = []

    def add(self, batch: pa.RecordBatch) -> None:
        cost = sorting_cost(batch)
        if self._waiting and self._held + cost > self._run_bytes:
            self._store(self._sort_waiting(), 0)
        if len(batch):
            self._waiting.append(batch)
            self._held += cost

    def finish(self) -> Iterator[pa.RecordBatch]:
        if not self._levels:
            return self._sort_waiting()
        self._store(self._sort_waiting(), 0)
        runs, self._levels = [run for level in self._levels for run in level], []
        return self._merge(runs)

    def _sort_waiting(self) -> Iterator[pa.RecordBatch]:
        waiting, self._waiting, self._held = self._waiting, [], 0
        return in_order(waiting, max(self._block_bytes, min(MIB, self._run_bytes // 8))) if waiting else iter(())

    def _store(self, ordered: Iterable[pa.RecordBatch], level: int) -> None:
        spool = Spool(self._area)
        run = [
            (comparable(block.column(0)[:1])[0].as_py(), spool, spool.put(block))
            for batch in ordered
            for block in sliced(batch, rows_in(self._block_bytes, batch))
        ]
        if level == len(self._levels):
            self._levels.append([])
        self._levels[level].append(run)
        if len(self._levels[level]) == FAN_IN:
            runs, self._levels[level] = self._levels[level], []
            self._store(self._merge(runs), level + 1)

    def _merge(self, runs: list[_Run]) -> Iterator[pa.RecordBatch]:
        """Read all the runs' blocks in the order of their least keys. What lies below the next block's is final.

        The rest is carried over, and is at most a block of each run.
        """
        blocks = sorted((block for run in runs for block in run), key=itemgetter(0))
        step, carried = max(8, 2 * len(runs)), list[pa.RecordBatch]()
        for first in range(0, len(blocks), step):
            loaded = joined([*carried, *(spool.get(ticket) for _, spool, ticket in blocks[first : first + step])])
            order = sort_order(loaded.column(0))
            final = len(loaded)
            if first + step < len(blocks):
                keys = comparable(loaded.column(0))
                final = bisect_right(order, blocks[first + step][0], key=lambda row: keys[row.as_py()].as_py())
            carried = [loaded.take(order[final:])]
            rows = rows_in(MIB, loaded)
            for start in range(0, final, rows):
                yield loaded.take(order[start : min(final, start + rows)])


def sorting_cost(batch: pa.RecordBatch) -> int:
    return int(batch.nbytes) + SORT_BYTES_A_ROW * len(batch) // 2 + 1024


def in_order(batches: list[pa.RecordBatch], batch_bytes: int) -> Iterator[pa.RecordBatch]:
    """Empties the list, so that a column that is joined is not held twice."""
    schema, rows = batches[0].schema, rows_in(batch_bytes, *batches)
    columns = [[batch.column(number) for batch in batches] for number in range(len(schema))]
    batches.clear()
    keys = pa.concat_arrays(columns.pop(0))
    takers = [taker(keys), *(taker(*columns.pop(0)) for _ in range(len(columns)))]
    order = sort_order(keys)
    for start in range(0, len(order), rows):
        yield pa.RecordBatch.from_arrays([take(order[start : start + rows]) for take in takers], schema=schema)
