"""Hash aggregation."""

from collections.abc import Iterator
from typing import Literal, get_args

import _mpiloc_native as native
import pyarrow as pa

from mpiloc.kernels.columns import as_column, binary_array, fixed_width_array, fixed_width_bytes

Operation = Literal["count", "sum", "min", "max"]


class HashTable:
    """Keeps a count for each key and, unless it only counts, the sum, least or greatest of its values.

    Values are int64 until the first float64 arrives. A table that takes another's rows needs another seed.
    """

    def __init__(self, operation: Operation, *, seed: int) -> None:
        self._table = native.Aggregator(get_args(Operation).index(operation), seed)
        self._value_type = None if operation == "count" else pa.int64()

    def __len__(self) -> int:
        return len(self._table)

    def peak_bytes(self, new_keys: int = 0) -> int:
        """The most memory that the table holds while it takes so many new keys, their own bytes aside."""
        return int(self._table.peak_bytes(new_keys))

    def add(self, keys: pa.Array, values: pa.Array | None = None, counts: pa.Array | None = None) -> None:
        """Take rows that stand for `counts` records each, or for one."""
        if len(keys) == 0:
            return
        if self._value_type is None:
            values = None
        elif values is None:
            raise ValueError("this table needs values")
        elif pa.types.is_floating(values.type) and self._value_type == pa.int64():
            self._table.make_values_real()
            self._value_type = pa.float64()
        self._table.add(
            as_column(keys),
            _numbers(values, self._value_type, len(keys)),
            _numbers(counts, pa.int64(), len(keys)),
            self._value_type == pa.float64(),
        )

    def rows(self, batch_bytes: int, *, keep: bool = False) -> Iterator[tuple[pa.Array, pa.Array | None, pa.Array]]:
        """Give keys (as binary), values and counts, about `batch_bytes` at a time. Without `keep`, that spends it."""
        cursor = 0
        while True:
            keys, values, counts, cursor = self._table.export_rows(cursor, batch_bytes, keep)
            if len(counts):
                typed = None if self._value_type is None else fixed_width_array(self._value_type, values)
                yield binary_array(keys), typed, fixed_width_array(pa.int64(), counts)
            if cursor == 0:
                return


def _numbers(array: pa.Array | None, kind: pa.DataType, rows: int) -> pa.Buffer | None:
    if array is None:
        return None
    if array.null_count or len(array) != rows:
        raise ValueError("each key needs one number, and no null")
    # A large integer may round on its way to a float, as it would in Python.
    return fixed_width_bytes(array if array.type == kind else array.cast(kind, safe=kind == pa.int64()))
