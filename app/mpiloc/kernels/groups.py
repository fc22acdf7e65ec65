"""Hash aggregation; src/groups.cpp has the table."""

from collections.abc import Iterator, Sequence
from typing import Literal

import pyarrow as pa

import _mpiloc_native as native
from mpiloc.kernels.columns import (
    as_column,
    binary_array,
    column_with_nulls,
    fixed_width_array,
    is_fixed_width,
    nullable_array,
)
from mpiloc.kernels.rows import RowCodec

Operation = Literal["count", "sum", "min", "max"]

_COUNT, _WHOLE_SUM, _REAL_SUM, _LEAST = range(4)
_INT64, _UINT64, _INT128 = range(3)


def state_type(operation: Operation, kind: pa.DataType) -> pa.DataType:
    """Give the type in which values of this kind are accumulated."""
    if operation != "sum":
        return kind
    if pa.types.is_floating(kind):
        return pa.float64()
    return pa.decimal128(38, kind.scale if pa.types.is_decimal(kind) else 0)


class GroupTable:
    """Keeps some states for each key, each of a `state_type`.

    They skip nulls, and but for counts are null without values. A count adds int64. A sum takes float64, or int64,
    uint64 and decimal128 of its own scale, and raises OverflowError beyond 128 bits. The least and the greatest are
    those of a `RowCodec`'s order.
    """

    def __init__(self, key_type: pa.DataType, states: Sequence[tuple[Operation, pa.DataType]]) -> None:
        self._types = [kind for _, kind in states]
        self._codecs = [
            RowCodec([kind], descending=operation == "max") if operation in ("min", "max") else None
            for operation, kind in states
        ]
        described = [
            (_LEAST, _width(codec.row_type))
            if codec
            else (_COUNT if operation == "count" else _REAL_SUM if kind == pa.float64() else _WHOLE_SUM, _width(kind))
            for (operation, kind), codec in zip(states, self._codecs, strict=True)
        ]
        self._table = native.GroupTable(_width(key_type), described)

    def __len__(self) -> int:
        return len(self._table)

    def peak_bytes(self, new_keys: int = 0) -> int:
        """The most memory that the table holds while it takes so many new keys, their own bytes aside."""
        return self._table.peak_bytes(new_keys)

    def add(self, keys: pa.Array, states: Sequence[pa.Array]) -> None:
        """No key may be null."""
        inputs = [
            (column_with_nulls(codec.encode([column])), 0)
            if codec
            else (column_with_nulls(column), _number(column, kind))
            for column, kind, codec in zip(states, self._types, self._codecs, strict=True)
        ]
        self._table.add(as_column(keys), inputs)

    def rows(self, batch_bytes: int, *, keep: bool = False) -> Iterator[tuple[pa.Array, list[pa.Array]]]:
        """Give keys (as binary) and states, about `batch_bytes` at a time. Without `keep`, that spends the table."""
        cursor = 0
        while cursor < len(self):
            buffers, exported = self._table.export_rows(cursor, max(1, batch_bytes), keep)
            cursor += len(keys := binary_array(buffers))
            yield keys, [_state(*each) for each in zip(exported, self._types, self._codecs, strict=True)]


def _width(kind: pa.DataType) -> int:
    return int(kind.byte_width) if is_fixed_width(kind) else 0


def _number(column: pa.Array, state: pa.DataType) -> int:
    kind = column.type
    if kind == state or (pa.types.is_decimal(state) and state_type("sum", kind) == state and _width(kind) in (8, 16)):
        return _INT128 if _width(kind) == 16 else _UINT64 if kind == pa.uint64() else _INT64
    raise ValueError(f"a state of {state} cannot take {kind}")


def _state(
    exported: tuple[memoryview, tuple[memoryview, memoryview]], kind: pa.DataType, codec: RowCodec | None
) -> pa.Array:
    has_value, (offsets, data) = exported
    if codec is None:
        return nullable_array(kind, data, has_value)
    is_fixed = is_fixed_width(codec.row_type)
    return codec.decode(fixed_width_array(codec.row_type, data) if is_fixed else binary_array((offsets, data)))[0]
