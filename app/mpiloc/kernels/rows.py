"""Several columns as one byte string a row, which sorts as the row does, with nulls last; see src/rows.cpp."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

import _mpiloc_native as native
from mpiloc.kernels.columns import (
    as_column,
    binary_array,
    column_with_nulls,
    fixed_width_array,
    is_fixed_width,
    nullable_array,
    numbers_of,
    valid_rows,
)

_BYTES, _FIXED_BYTES, _UNSIGNED, _SIGNED, _REAL = range(5)
# These are encoded as another type.
_STAND_INS = {
    pa.bool_(): pa.uint8(),
    pa.null(): pa.uint8(),
    pa.large_string(): pa.string(),
    pa.large_binary(): pa.binary(),
}


def can_encode(kind: pa.DataType) -> bool:
    return is_fixed_width(kind) or kind in (pa.string(), pa.binary(), *_STAND_INS)


class RowCodec:
    """For columns of types that it `can_encode`. `row_type` has a fixed size if all of those have."""

    def __init__(self, types: Sequence[pa.DataType], *, descending: bool = False) -> None:
        self._types = types
        self._stored = [_STAND_INS.get(kind, kind) for kind in types]
        self._fields = [
            (_kind_of(kind), kind.byte_width if is_fixed_width(kind) else 0, descending) for kind in self._stored
        ]
        widths = [width for _, width, _ in self._fields]
        self.row_type = pa.binary(sum(widths) + len(widths)) if widths and all(widths) else pa.binary()

    def encode(self, columns: Sequence[pa.Array]) -> pa.Array:
        parts = [
            column_with_nulls(column if kind is stored else column.cast(stored))
            for column, kind, stored in zip(columns, self._types, self._stored, strict=True)
        ]
        offsets, data = native.encode_rows(self._fields, parts, len(columns[0]))
        return binary_array((offsets, data)) if self.row_type == pa.binary() else fixed_width_array(self.row_type, data)

    def decode(self, rows: pa.Array) -> list[pa.Array]:
        memory, decoded = native.decode_rows(self._fields, as_column(rows))
        block = pa.py_buffer(memory)
        columns = []
        for kind, stored, (nulls, validity, values) in zip(self._types, self._stored, decoded, strict=True):
            if isinstance(values, int):
                buffers = [block.slice(values, len(rows) * stored.byte_width)]
            else:
                buffers = list(map(pa.py_buffer, values))
            bitmap = pa.py_buffer(validity) if nulls and validity else None
            column = pa.Array.from_buffers(stored, len(rows), [bitmap, *buffers], nulls)
            if kind is not stored:
                column = pa.nulls(len(rows)) if kind == pa.null() else column.cast(kind)
            columns.append(column)
        return columns


def _kind_of(kind: pa.DataType) -> int:
    if not is_fixed_width(kind):
        return _BYTES
    if pa.types.is_fixed_size_binary(kind) and not pa.types.is_decimal(kind):
        return _FIXED_BYTES
    return _REAL if pa.types.is_floating(kind) else _UNSIGNED if pa.types.is_unsigned_integer(kind) else _SIGNED


def canonical(column: pa.Array) -> pa.Array:
    """Make equal floats equal bytes: zero has no sign, and all NaNs are one, which sorts last."""
    if not pa.types.is_floating(column.type):
        return column
    with np.errstate(invalid="ignore"):
        numbers = numbers_of(column, f"f{column.type.byte_width}") + 0
    numbers[np.isnan(numbers)] = np.nan
    return nullable_array(column.type, numbers, valid_rows(column))
