"""How many bytes each row of a batch takes, so that batches can be cut by bytes however uneven their rows are."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from mpiloc.kernels.columns import AnyListArray, is_fixed_width, view_as
from mpiloc.kernels.extents import Ints
from mpiloc.kernels.schema_cache import per_schema

# Each row's bytes, or one number for all the rows.
RowSizes = Ints | int

_OFFSET_TYPES = {
    pa.binary().id: np.int32,
    pa.string().id: np.int32,
    pa.list_(pa.null()).id: np.int32,
    pa.map_(pa.int8(), pa.null()).id: np.int32,
    pa.large_binary().id: np.int64,
    pa.large_string().id: np.int64,
    pa.large_list(pa.null()).id: np.int64,
}


def row_sizes(batch: pa.RecordBatch) -> RowSizes:
    if not len(batch):
        return 0
    fixed_bytes, uneven = _widths(batch.schema)
    sizes: RowSizes = sum((_value_sizes(batch.column(number)) for number in uneven), fixed_bytes)
    return sizes


def has_even_rows(schema: pa.Schema) -> bool:
    """Whether all the columns have a fixed width, so that `row_sizes` looks at none of them."""
    return not _widths(schema)[1]


@per_schema
def _widths(schema: pa.Schema) -> tuple[int, list[int]]:
    """Give a row's bytes in the columns of a fixed width, and the numbers of the other columns."""
    widths = [kind.byte_width if is_fixed_width(kind) else 0 for kind in schema.types]
    return sum(widths), [number for number, width in enumerate(widths) if not width]


def cuts(sizes: RowSizes, rows: int, limit: int) -> Iterator[tuple[int, int]]:
    """Give ranges of rows that take at most `limit` bytes. A larger row is a range of its own."""
    if isinstance(sizes, int):
        step = max(1, limit // max(1, sizes))
        yield from ((start, min(rows, start + step)) for start in range(0, rows, step))
        return
    ends = np.cumsum(sizes)
    start = 0
    while start < rows:
        end = max(start + 1, int(ends.searchsorted(ends[start] - sizes[start] + limit, "right")))
        yield start, min(end, rows)
        start = end


def _value_sizes(column: pa.Array) -> RowSizes:
    kind = column.type
    if is_fixed_width(kind) or not len(column):
        return int(kind.byte_width) if len(column) else 0
    if isinstance(column, pa.ExtensionArray):
        return _value_sizes(column.storage)
    if isinstance(column, pa.DictionaryArray):
        return column.type.index_type.byte_width + column.dictionary.nbytes // max(1, len(column.dictionary))
    if isinstance(column, pa.StructArray):
        of_fields: RowSizes = 0
        for number in range(kind.num_fields):
            of_fields = of_fields + _value_sizes(column.field(number))
        return of_fields
    if kind.id not in _OFFSET_TYPES:
        return int(column.nbytes // len(column)) + 1
    offsets = view_as(column.buffers()[1], _OFFSET_TYPES[kind.id], column.offset + len(column) + 1)
    offsets = offsets[column.offset :].astype(np.int64)
    if not isinstance(column, AnyListArray):
        return np.diff(offsets) + 4
    items = _value_sizes(column.values[offsets[0] : offsets[-1]])
    if isinstance(items, int):
        lengths = np.diff(offsets) * items
    else:
        lengths = np.diff(np.concatenate([[0], np.cumsum(items)])[offsets - offsets[0]])
    return np.asarray(lengths + 4)
