"""Sorts batches by their first column, within a budget. Null keys come first.

Rows wait unsorted. If they outgrow their share, the oldest become a sorted run on disk; at the end the rest become runs
in memory, and all the runs are merged. A run is a list of blocks, each of which has about one size or is a single row.
"""

import heapq
import sys
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

import numpy as np
import pyarrow as pa

from mpiloc.engine.batches import Batches, by_null_key, footprint, require_same_columns
from mpiloc.engine.budget import Budget
from mpiloc.engine.spool import BatchHandle, BatchStore, SpillArea, Spool
from mpiloc.kernels import release_memory
from mpiloc.kernels.columns import binary_column, numbers_of
from mpiloc.kernels.row_sizes import RowSizes, cuts, row_sizes
from mpiloc.kernels.sort import SORT_BYTES_A_ROW, comparable, inverted, sort_order
from mpiloc.kernels.take import copied_bytes, row_taker
from mpiloc.sizes import KIB, MIB

# Blocks are sized so that about so many runs can be merged at once.
FAN_IN = 64
# A merge holds, of each run, the rest of a block and the next block, and may copy both.
BLOCKS_A_RUN = 4
# Each step of a merge has a fixed cost, so a merge of few runs reads more than a block of each.
LEAST_BLOCKS_A_STEP = FAN_IN // 4
# Whatever the budget. Less would only add passes.
LEAST_MERGE_BYTES = 16 * MIB
# The first key of each block stays in memory, unless it is longer.
INDEXED_KEY_BYTES = 256


class Ordering:
    """The rows of some batches, in the order of their keys. Equal keys keep their order."""

    def __init__(self, batches: Sequence[pa.RecordBatch]) -> None:
        keys = [batch.column(0) for batch in batches]
        self._keys = pa.chunked_array(keys)
        self._order = sort_order(*keys)
        self._take = row_taker(batches)
        self._sizes = self._sizes_in_order(batches)

    def count_up_to(self, key: bytes) -> int:
        def key_of(row: pa.Scalar) -> bytes:
            found: bytes = comparable(self._keys.slice(row.as_py(), 1).combine_chunks())[0].as_py()
            return found

        return bisect_right(self._order, key, key=key_of)

    def pieces(self, size: int, end: int | None = None) -> Batches:
        """Give the rows up to `end`, in batches of about `size` bytes."""
        for start, stop in cuts(self._sizes, len(self._order) if end is None else end, size):
            yield self._take(self._order[start:stop])

    def rest(self, start: int) -> list[pa.RecordBatch]:
        return [self._take(self._order[start:])] if start < len(self._order) else []

    def _sizes_in_order(self, batches: Sequence[pa.RecordBatch]) -> RowSizes:
        by_batch = [(row_sizes(batch), len(batch)) for batch in batches if len(batch)]
        total = sum(each * rows if isinstance(each, int) else int(each.sum()) for each, rows in by_batch)
        mean = total // max(1, len(self._order))
        if all(np.max(each) <= 4 * mean for each, _ in by_batch):
            return mean
        sizes = np.concatenate([np.broadcast_to(each, rows) for each, rows in by_batch])
        return sizes.take(numbers_of(self._order, np.int32))


def sorting_cost(batch: pa.RecordBatch) -> int:
    """The memory that an `Ordering` needs for a batch, beside the batch itself."""
    # Numbers are turned into bytes that sort.
    return (SORT_BYTES_A_ROW + 8) * len(batch) + copied_bytes(batch)


class _Run:
    def __init__(self, store: BatchStore, blocks: Iterable[pa.RecordBatch]) -> None:
        self._store = store
        self._blocks = deque[BatchHandle]()
        self._least_keys = deque[bytes | BatchHandle]()
        self.rows = self.longest_key = 0
        for block in blocks:
            key = comparable(block.column(0)[:1])[0].as_py()
            if len(key) > INDEXED_KEY_BYTES:
                self.longest_key = max(self.longest_key, len(key))
                key = store.put(pa.RecordBatch.from_arrays([binary_column([key])], ["key"]))
            self._least_keys.append(key)
            self._blocks.append(store.put(block))
            self.rows += len(block)

    def drain(self) -> Batches:
        return self._store.drain(self._blocks)

    def index(self) -> Iterator[tuple[bytes, Batches]]:
        """Give each block's least key, and an iterator whose next item is that block."""
        blocks = self.drain()
        for key in self._least_keys:
            yield key if isinstance(key, bytes) else self._store.get(key).column(0)[0].as_py(), blocks


class Sorter:
    def __init__(self, area: SpillArea, budget: Budget) -> None:
        self._area = area
        self._budget = budget
        self._merge_bytes = max(LEAST_MERGE_BYTES, budget.sorting)
        self._block_bytes = min(MIB, self._merge_bytes // (BLOCKS_A_RUN * FAN_IN), max(4 * KIB, budget.batch))
        self._piece_bytes = max(self._block_bytes, budget.batch)
        self._schema: pa.Schema | None = None
        # Each batch with its sorting cost.
        self._waiting = deque[tuple[pa.RecordBatch, int]]()
        self._held = self._evicted = 0
        self._disk = BatchStore(area)
        self._runs = list[_Run]()
        self._null_keys = Spool(area, budget.batch)

    def add(self, batch: pa.RecordBatch) -> None:
        self._schema = self._schema or batch.schema
        require_same_columns(self._schema, batch.schema)
        for is_null, rows in by_null_key(batch):
            if is_null:
                self._null_keys.put(rows)
            else:
                self._waiting.append((rows, sorting_cost(rows)))
                self._held += footprint(rows)
        while self._held > max(self._budget.held - self._evicted, self._budget.held // 4):
            self._sort_oldest(self._disk, stays_in_memory=False)

    def evict(self) -> Batches:
        waiting = self._waiting
        runs = self._runs
        null_keys = self._null_keys
        self._null_keys = Spool(self._area, self._budget.batch)
        self._waiting = deque()
        self._runs = []
        self._disk = BatchStore(self._area)
        self._evicted = self._held
        self._held = 0

        def batches() -> Batches:
            while waiting:
                self._evicted -= footprint(batch := waiting.popleft()[0])
                yield batch
            for run in runs:
                yield from run.drain()
            yield from null_keys.drain()

        return batches()

    def finish(self) -> Batches:
        yield from self._null_keys.drain()
        if not self._runs and sum(cost for _, cost in self._waiting) <= self._budget.sorting:
            batches = [batch for batch, _ in self._waiting]
            self._waiting = deque()
            yield from Ordering(batches).pieces(self._piece_bytes) if batches else ()
            return
        while self._waiting:
            self._sort_oldest(BatchStore(self._area, sys.maxsize), stays_in_memory=True)
        runs = self._runs
        self._runs = []
        longest_key = max(run.longest_key for run in runs)
        fan_in = max(2, self._merge_bytes // (BLOCKS_A_RUN * self._block_bytes + longest_key))
        while len(runs) > fan_in:
            # As few rows as possible take a second pass.
            runs.sort(key=lambda run: run.rows)
            count = min(fan_in, len(runs) - fan_in + 1)
            runs[:count] = [_Run(BatchStore(self._area), self._merge(runs[:count], self._block_bytes))]
        yield from self._merge(runs, self._piece_bytes)

    def _sort_oldest(self, store: BatchStore, *, stays_in_memory: bool) -> None:
        batches = list[pa.RecordBatch]()
        room = self._budget.sorting
        while self._waiting:
            batch, cost = self._waiting[0]
            room -= cost + footprint(batch) * stays_in_memory
            if batches and room < 0:
                break
            batches.append(self._waiting.popleft()[0])
            self._held -= footprint(batch)
        self._runs.append(_Run(store, Ordering(batches).pieces(self._block_bytes)))
        batches.clear()
        release_memory()

    def _merge(self, runs: Sequence[_Run], piece_bytes: int) -> Batches:
        """Read all the runs' blocks in the order of their least keys. Rows up to the next block's least are final.

        The rest is carried over, and is at most a block of each run.
        """
        step_bytes = max(len(runs), LEAST_BLOCKS_A_STEP) * self._block_bytes
        loaded = list[pa.RecordBatch]()
        fresh_bytes = 0
        for least_key, blocks in heapq.merge(*(run.index() for run in runs), key=itemgetter(0)):
            if fresh_bytes >= step_bytes:
                ordering = Ordering(loaded)
                final = ordering.count_up_to(least_key)
                yield from ordering.pieces(piece_bytes, final)
                loaded = ordering.rest(final)
                fresh_bytes = 0
                del ordering
            loaded.append(next(blocks))
            fresh_bytes += footprint(loaded[-1])
        yield from Ordering(loaded).pieces(piece_bytes)


class DescendingSorter(Sorter):
    def add(self, batch: pa.RecordBatch) -> None:
        super().add(batch.add_column(0, "", inverted(batch.column(0))))

    def evict(self) -> Batches:
        return (batch.remove_column(0) for batch in super().evict())

    def finish(self) -> Batches:
        return (batch.remove_column(0) for batch in super().finish())
