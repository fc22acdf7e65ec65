"""Finding the rows that have equal keys; src/join.cpp has the table."""

from collections.abc import Iterator

import pyarrow as pa

import _mpiloc_native as native
from mpiloc.kernels.columns import column_with_nulls, fixed_width_array


class JoinTable:
    """Knows the rows of one side by their keys, which a `RowCodec` has made. A null key matches nothing."""

    def __init__(self, keys: pa.Array) -> None:
        self._table = native.JoinTable(column_with_nulls(keys))
        self.has_repeated_keys = bool(self._table.has_repeated_keys())

    @staticmethod
    def bytes_for(rows: int) -> int:
        """Its memory beside the keys."""
        return native.JoinTable.bytes_for(rows)

    def pairs(self, keys: pa.Array, limit: int, *, is_outer: bool) -> Iterator[tuple[pa.Array, pa.Array]]:
        """Give the numbers of the other side's rows and of their matches here, at most `limit` at a time.

        With `is_outer`, a row that has no match is paired with the number after the last.
        """
        matches, row = self._table.first_matches(column_with_nulls(keys)), 0
        while row < len(keys):
            theirs, own, row = self._table.pairs(matches, row, limit, is_outer)
            if len(own):
                yield fixed_width_array(pa.int32(), theirs), fixed_width_array(pa.int32(), own)
