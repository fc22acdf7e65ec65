"""Spares a sort with a limit most of its rows."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from mpiloc.engine.batches import Batches, by_null_key
from mpiloc.kernels.columns import binary_column, int32_array, numbers_of
from mpiloc.kernels.sort import comparable, range_partitions, sort_order
from mpiloc.kernels.take import row_taker, taker


class TopK:
    """Drops the rows that `limit` earlier ones sort before, so that few are left to shuffle and to sort.

    It holds no row, only the least keys so far. If those outgrow `memory`, it keeps to the bound that it has.
    """

    def __init__(self, limit: int, memory: int, sort_keys: Callable[[pa.Array], pa.Array]) -> None:
        self._limit = max(1, limit)
        self._memory = memory
        self._sort_keys = sort_keys
        self._least: list[pa.Array] = []
        self._rows = self._bytes = self._new_rows = 0
        self._bound: pa.Array | None = None

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Batches:
        for batch in batches:
            for is_null, rows in by_null_key(batch):
                if len(kept := rows[: self._limit] if is_null else self._candidates(rows)):
                    yield kept

    def _candidates(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        keys = comparable(self._sort_keys(batch.column(0)))
        rows = np.arange(len(batch))
        if self._bound is not None:
            rows = np.flatnonzero(numbers_of(range_partitions(keys, self._bound, [0], 0), np.int32) == 0)
        if len(rows) and self._bytes <= self._memory:
            rows = rows[self._admit(taker(keys)(int32_array(rows)))]
        return batch if len(rows) == len(batch) else row_taker([batch])(int32_array(rows)) if len(rows) else batch[:0]

    def _admit(self, keys: pa.Array) -> "slice | np.ndarray[tuple[int], np.dtype[np.int32]]":
        """Give which of these keys are still among the least. Sorting waits for as many new keys as it will keep."""
        before = self._rows
        self._least.append(keys)
        self._rows = before + len(keys)
        self._bytes = self._bytes + keys.nbytes
        self._new_rows = self._new_rows + len(keys)
        if self._new_rows < self._limit:
            return slice(None)
        order = sort_order(*self._least)[: self._limit]
        self._least = [least := taker(*self._least)(order)]
        self._rows = len(least)
        self._bytes = least.nbytes
        self._new_rows = 0
        self._bound = binary_column([least[-1].as_py()])
        chosen = numbers_of(order, np.int32)
        return np.sort(chosen[chosen >= before] - before)
