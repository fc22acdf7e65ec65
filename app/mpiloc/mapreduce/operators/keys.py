"""Named columns as one key."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.kernels.columns import fixed_width_array
from mpiloc.kernels.rows import RowCodec, can_encode, canonical
from mpiloc.mapreduce.batches import python_rows
from mpiloc.mapreduce.schemas import plain, plain_type


class ColumnKeys:
    """Keys are equal where the columns are, nulls included, and sort as those do, with nulls last.

    Raises MpilocError for a column that cannot be compared. With no column, all rows have one key.
    """

    def __init__(self, fields: Sequence[pa.Field], *, descending: bool = False) -> None:
        self.names, self.types = [field.name for field in fields], [plain_type(field.type) for field in fields]
        for name, kind in zip(self.names, self.types, strict=True):
            if not can_encode(kind):
                raise MpilocError(f"the column {name!r} cannot be part of a key, as it is {kind}")
        self._codec = RowCodec(self.types, descending=descending)
        self.type = self._codec.row_type if fields else pa.binary(1)

    def encode(self, columns: Sequence[pa.Array], rows: int) -> pa.Array:
        if not columns:
            return fixed_width_array(self.type, memoryview(bytes(rows)))
        return self._codec.encode([canonical(plain(column)) for column in columns])

    def of(self, batch: pa.RecordBatch) -> pa.Array:
        return self.encode([batch[name] for name in self.names], len(batch))

    def decode(self, keys: pa.Array) -> list[pa.Array]:
        return self._codec.decode(keys) if self.names else []

    def to_python(self, keys: pa.Array) -> list[Any]:
        """Give the values of a single column, or else a tuple for each key."""
        return python_rows(self.decode(keys)) if self.names else [()] * len(keys)
