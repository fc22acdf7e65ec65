"""Sorts a rank's logical partitions one after the other, for as long as they fit in memory.

Each is then sorted in cache, with a small part of the working memory, and is freed while the next ones are written.
"""

from collections import deque
from itertools import chain

import pyarrow as pa

from mpiloc.kernels import release_memory
from mpiloc.kernels.partition import divide
from mpiloc.mapreduce.batches import Batches, footprint, require_same_columns
from mpiloc.mapreduce.budget import Budget
from mpiloc.mapreduce.operators.reducer import PARTITIONS_A_RANK, Partitions
from mpiloc.mapreduce.operators.sorting import Sorter
from mpiloc.mapreduce.spool import SpillArea
from mpiloc.sizes import MIB

# So much is divided at a time, so that each partition's part is worth a batch.
DIVIDED_BYTES = 8 * MIB


class RangeSorter:
    """For partitions that are ordered. If the rows outgrow their memory, or are few, one `Sorter` takes them all."""

    work = "sort"

    def __init__(self, area: SpillArea, budget: Budget, partitions: Partitions) -> None:
        self._area, self._budget, self._choose = area, budget, partitions.partitions
        self._whole, self._is_divided = Sorter(area, budget), True
        self._fresh, self._parts = deque[pa.RecordBatch](), dict[int, deque[pa.RecordBatch]]()
        self._fresh_bytes = self._held = 0

    def add(self, batch: pa.RecordBatch) -> None:
        if not self._is_divided:
            self._whole.add(batch)
            return
        require_same_columns(next(chain(self._fresh, *self._parts.values(), [batch])).schema, batch.schema)
        self._fresh.append(batch)
        self._fresh_bytes += footprint(batch)
        if self._held + self._fresh_bytes > self._budget.held:
            self._stop_dividing()
        elif self._fresh_bytes >= DIVIDED_BYTES:
            self._divide_fresh()

    def evict(self) -> Batches:
        self._stop_dividing()
        return self._whole.evict()

    def finish(self) -> Batches:
        if not self._parts:
            self._stop_dividing()
            yield from self._whole.finish()
            return
        self._divide_fresh()
        for _, batches in sorted(self._parts.items()):
            sorter = Sorter(self._area, self._budget)
            while batches:
                sorter.add(batches.popleft())
            yield from sorter.finish()
            release_memory()

    def _divide_fresh(self) -> None:
        for partition, rows in divide(list(self._fresh), self._choose, PARTITIONS_A_RANK) if self._fresh else ():
            self._parts.setdefault(partition, deque()).append(rows)
            self._held += footprint(rows)
        self._fresh, self._fresh_bytes = deque(), 0

    def _stop_dividing(self) -> None:
        for batches in (*self._parts.values(), self._fresh):
            while batches:
                self._whole.add(batches.popleft())
        self._parts, self._is_divided = {}, False
