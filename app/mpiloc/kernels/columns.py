"""Arrow arrays as the kernels take and return them; src/column.hpp is the other side."""

from typing import NamedTuple

import pyarrow as pa

WITH_OFFSETS, WITH_VIEWS, FIXED_WIDTH = range(3)


class Column(NamedTuple):
    layout: int
    rows: int
    positions: pa.Buffer | None
    data: pa.Buffer | None


def as_column(array: pa.Array) -> Column:
    """See each value of an array without nulls as a byte string."""
    if array.null_count:
        raise ValueError("a null cannot stand here")
    kind, rows, first = array.type, len(array), array.offset
    if rows == 0:
        return Column(FIXED_WIDTH, 0, None, None)
    if isinstance(kind, pa.BaseExtensionType):
        return as_column(array.storage)
    _, values, *data = array.buffers()
    if kind in (pa.binary_view(), pa.string_view()) and len(data) == 1:
        return Column(WITH_VIEWS, rows, values.slice(16 * first, 16 * rows), data[0])
    if kind in (pa.binary(), pa.string()):
        return Column(WITH_OFFSETS, rows, values.slice(4 * first, 4 * rows + 4), data[0])
    if kind in (pa.binary_view(), pa.string_view(), pa.large_binary(), pa.large_string()):
        return as_column(array.cast(pa.binary()))
    return Column(FIXED_WIDTH, rows, None, fixed_width_bytes(array))


def fixed_width_bytes(array: pa.Array) -> pa.Buffer:
    width = array.type.byte_width
    return array.buffers()[1].slice(width * array.offset, width * len(array))


def binary_array(buffers: tuple[memoryview, memoryview]) -> pa.Array:
    """Wrap a kernel's offsets and data."""
    return pa.Array.from_buffers(pa.binary(), len(buffers[0]) // 4 - 1, [None, *map(pa.py_buffer, buffers)])


def fixed_width_array(kind: pa.DataType, data: memoryview | pa.Buffer) -> pa.Array:
    return pa.Array.from_buffers(kind, len(data) // kind.byte_width, [None, pa.py_buffer(data)])
