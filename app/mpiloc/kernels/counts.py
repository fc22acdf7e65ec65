"""Counting keys."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

import _mpiloc_native as native
from mpiloc.kernels.columns import as_column, binary_array, fixed_width_array, fixed_width_bytes


class CountTable:
    """A `GroupTable` whose one state is a count, but much quicker. One that takes another's rows needs another seed."""

    def __init__(self, *, seed: int) -> None:
        self._table = native.CountTable(seed)

    def __len__(self) -> int:
        return len(self._table)

    def peak_bytes(self, new_keys: int = 0) -> int:
        return self._table.peak_bytes(new_keys)

    def add(self, keys: pa.Array, states: Sequence[pa.Array] = ()) -> None:
        """Without its state, each row counts once."""
        if any(counts.null_count or len(counts) != len(keys) or counts.type != pa.int64() for counts in states):
            raise ValueError("each key needs one int64, and no null")
        if len(keys):
            self._table.add(as_column(keys), fixed_width_bytes(states[0]) if states else None)

    def rows(self, batch_bytes: int, *, keep: bool = False) -> Iterator[tuple[pa.Array, list[pa.Array]]]:
        cursor = 0
        while True:
            keys, counts, cursor = self._table.export_rows(cursor, batch_bytes, keep)
            if len(counts):
                yield binary_array(keys), [fixed_width_array(pa.int64(), counts)]
            if cursor == 0:
                return
