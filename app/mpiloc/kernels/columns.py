"""Arrow arrays as the kernels take and return them; src/column.hpp is the other side."""

from array import array
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

import _mpiloc_native as native
from mpiloc.kernels.extents import Extents, Ints

WITH_OFFSETS, WITH_VIEWS, FIXED_WIDTH = range(3)
_Bytes = bytes | memoryview | NDArray[Any]
_VIEWS = (pa.binary_view(), pa.string_view())
_WITH_OFFSETS = (pa.binary(), pa.string())
# Maps are among them.
AnyListArray = pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray | pa.ListViewArray | pa.LargeListViewArray


class Column(NamedTuple):
    layout: int
    rows: int
    positions: pa.Buffer | None
    data: pa.Buffer | None


def is_fixed_width(kind: pa.DataType) -> bool:
    """Whether each value is the same whole number of bytes, and not zero."""
    is_flat = pa.types.is_primitive(kind) or pa.types.is_fixed_size_binary(kind) or pa.types.is_decimal(kind)
    return bool(is_flat and kind.id != pa.null().id and kind.bit_width >= 8)


def as_column(column: pa.Array) -> Column:
    """See each value of an array without nulls as a byte string."""
    if column.null_count:
        raise ValueError("a null cannot stand here")
    return _values_of(column)


def column_with_nulls(column: pa.Array) -> tuple[Column, pa.Buffer | None, int]:
    """Give the values, the validity bitmap if there are nulls, and the first row's bit in it."""
    return _values_of(column), column.buffers()[0] if column.null_count else None, column.offset


def _values_of(column: pa.Array) -> Column:
    kind = column.type
    rows = len(column)
    first = column.offset
    if rows == 0:
        return Column(FIXED_WIDTH, 0, None, None)
    if isinstance(column, pa.ExtensionArray):
        return _values_of(column.storage)
    _, values, *data = column.buffers()
    if not data and kind not in _VIEWS:
        return Column(FIXED_WIDTH, rows, None, fixed_width_bytes(column))
    if kind in _VIEWS and len(data) == 1:
        return Column(WITH_VIEWS, rows, values.slice(16 * first, 16 * rows), data[0])
    if kind in _WITH_OFFSETS:
        return Column(WITH_OFFSETS, rows, values.slice(4 * first, 4 * rows + 4), data[0])
    return _values_of(column.cast(pa.binary()))


def spread_column(parts: Sequence[pa.Array]) -> native.SpreadColumn:
    """See arrays of one type, without nulls, as one column. Text and values of a fixed width are not copied."""
    kind = parts[0].type
    parts = [part for part in parts if len(part)]
    if is_fixed_width(kind):
        return native.SpreadColumn(list(map(fixed_width_bytes, parts)), kind.byte_width)
    columns = [as_column(part if kind in _WITH_OFFSETS else part.cast(pa.binary())) for part in parts]
    return native.SpreadColumn([(column.positions, column.data) for column in columns])


def fixed_width_bytes(column: pa.Array) -> pa.Buffer:
    width = column.type.byte_width
    return column.buffers()[1].slice(width * column.offset, width * len(column))


def leading_bytes(records: pa.Array, count: int) -> pa.Array:
    """Give the first bytes of each value of a fixed-width column."""
    whole = np.dtype({"names": ["head"], "formats": [f"V{count}"], "itemsize": records.type.byte_width})
    heads = view_as(fixed_width_bytes(records), whole)["head"]
    return fixed_width_array(pa.binary(count), memoryview(heads.tobytes()))


def binary_array(buffers: tuple[memoryview, memoryview]) -> pa.Array:
    """Wrap a kernel's offsets and data."""
    return pa.Array.from_buffers(pa.binary(), len(buffers[0]) // 4 - 1, [None, *map(pa.py_buffer, buffers)])


def binary_column(values: Iterable[bytes]) -> pa.Array:
    """`pa.array` would import pandas, where it is installed, which takes longer than a small job."""
    listed = list(values)
    offsets = array("i", accumulate(map(len, listed), initial=0))
    return binary_array((memoryview(offsets).cast("B"), memoryview(b"".join(listed))))


def single_row(data: memoryview) -> pa.Array:
    """Give a binary column whose one value is these bytes, uncopied."""
    return binary_array((memoryview(array("i", [0, len(data)])).cast("B"), data))


def fixed_width_array(kind: pa.DataType, data: memoryview | pa.Buffer) -> pa.Array:
    return pa.Array.from_buffers(kind, len(data) // kind.byte_width, [None, pa.py_buffer(data)])


def nullable_array(kind: pa.DataType, data: _Bytes, has_value: _Bytes) -> pa.Array:
    """Wrap values of a fixed width, and a byte for each that is 0 for a null."""
    flags = np.frombuffer(has_value, np.bool_)
    validity = None if flags.all() else pa.py_buffer(np.packbits(flags, bitorder="little"))
    return pa.Array.from_buffers(kind, len(flags), [validity, pa.py_buffer(data)])


def valid_rows(column: pa.Array) -> NDArray[np.bool_]:
    """Tell for each row whether it has a value."""
    if column.null_count in (0, len(column)):
        return np.full(len(column), not column.null_count)
    first, skipped = divmod(column.offset, 8)
    bitmap: NDArray[np.uint8] = view_as(column.buffers()[0], np.uint8)[first:]
    bits = np.unpackbits(bitmap, count=skipped + len(column), bitorder="little")
    return bits[skipped:].view(np.bool_)


def with_nulls(column: pa.Array, has_value: NDArray[np.bool_] | None) -> pa.Array:
    """Give a flat column other nulls than its own, or none. What lay under a null is then its value."""
    padded = None if has_value is None else np.concatenate([np.zeros(column.offset, np.bool_), has_value])
    validity = None if padded is None else pa.py_buffer(np.packbits(padded, bitorder="little"))
    return pa.Array.from_buffers(column.type, len(column), [validity, *column.buffers()[1:]], offset=column.offset)


def view_as(buffer: pa.Buffer, dtype: DTypeLike, count: int = -1, offset: int = 0) -> NDArray[Any]:
    """`np.frombuffer`, whose annotations know no buffers but Python's own before Python 3.12."""
    return np.frombuffer(memoryview(buffer), np.dtype(dtype), count, offset)


def numbers_of(column: pa.Array, dtype: DTypeLike) -> NDArray[Any]:
    """See the bytes of a column of a fixed width, with those under its nulls."""
    return view_as(fixed_width_bytes(column), dtype) if len(column) else np.empty(0, dtype)


def int32_array(numbers: NDArray[np.integer]) -> pa.Array:
    return fixed_width_array(pa.int32(), numbers.astype(np.int32).data.cast("B"))


def gather_column(spread: memoryview, starts: Ints, ends: Ints) -> pa.Array:
    """Give ranges of a buffer as the rows of a binary column."""
    lengths = ends - starts
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    if offsets[-1] >= 1 << 31:
        raise ValueError("a column of one batch must stay under 2 GiB")
    packed = memoryview(bytearray(int(offsets[-1])))
    Extents(starts, lengths).gather(spread, packed)
    return binary_array((offsets.astype(np.int32).data.cast("B"), packed))


def row_offsets(column: pa.Array) -> NDArray[np.int32]:
    return view_as(column.buffers()[1], np.int32, len(column) + 1, 4 * column.offset)
