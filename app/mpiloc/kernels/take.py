"""`take` without `pyarrow.compute`, whose import takes each rank longer than a small shuffle."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

import _mpiloc_native as native
from mpiloc.kernels.columns import (
    binary_array,
    fixed_width_array,
    fixed_width_bytes,
    is_fixed_width,
    row_offsets,
    spread_column,
)

# With more columns, a loop over them in Python costs more than Arrow's own.
NARROW_COLUMNS = 16

Take = Callable[[pa.Array], pa.Array]
TakeRows = Callable[[pa.Array], pa.RecordBatch]
_Vectors = pa.ListArray | pa.FixedSizeListArray


def taker(*parts: pa.Array) -> Take:
    """Give the `take` of the column that the parts would make if joined. It takes int32 rows.

    Text and parts of a fixed width stay as they are, which spares a copy and its fresh pages.
    """
    kind = parts[0].type
    if isinstance(kind, pa.BaseExtensionType):
        take_storage = taker(*(part.storage for part in parts if isinstance(part, pa.ExtensionArray)))
        return lambda rows: pa.ExtensionArray.from_storage(kind, take_storage(rows))
    no_nulls = not any(part.null_count for part in parts)
    if no_nulls and is_fixed_width(kind):
        spread = spread_column(parts)
        return lambda rows: fixed_width_array(kind, spread.take(fixed_width_bytes(rows)))
    if no_nulls and kind in (pa.binary(), pa.string()):
        spread = spread_column(parts)
        return lambda rows: binary_array(spread.take_binary(fixed_width_bytes(rows))).view(kind)
    lists = [part for part in parts if isinstance(part, _Vectors)]
    if no_nulls and lists and (length := _length_of_vectors(lists)):
        return _vector_taker(lists, length)
    whole = pa.concat_arrays(parts) if len(parts) > 1 else parts[0]
    return lambda rows: _lean(whole.take(rows))


def _length_of_vectors(parts: Sequence[_Vectors]) -> int:
    """Give the one length of lists of numbers that have no nulls, or else 0."""
    if not is_fixed_width(parts[0].values.type) or any(part.values.null_count for part in parts):
        return 0
    if isinstance(parts[0], pa.FixedSizeListArray):
        return parts[0].type.list_size
    lengths = [np.diff(row_offsets(part)) for part in parts if len(part)]
    ends = {int(end) for each in lengths for end in (each.min(), each.max())}
    return ends.pop() if len(ends) == 1 else 0


def _vector_taker(parts: Sequence[_Vectors], length: int) -> Take:
    """Arrow would take such lists item by item."""
    kind = parts[0].type
    item_type = parts[0].values.type
    is_fixed = pa.types.is_fixed_size_list(kind)

    def items_of(part: _Vectors) -> pa.Array:
        start = part.offset * length if is_fixed else int(row_offsets(part)[0])
        return part.values.slice(start, len(part) * length)

    stored = [fixed_width_bytes(items_of(part)) for part in parts if len(part)]
    spread = native.SpreadColumn(stored, item_type.byte_width * length)

    def take(rows: pa.Array) -> pa.Array:
        items = fixed_width_array(item_type, spread.take(fixed_width_bytes(rows)))
        offsets = [] if is_fixed else [pa.py_buffer(np.arange(len(rows) + 1, dtype=np.int32) * np.int32(length))]
        return pa.Array.from_buffers(kind, len(rows), [None, *offsets], children=[items])

    return take


def _lean(column: pa.Array) -> pa.Array:
    """A few rows would take all of a large dictionary along, into every message and every spilled block."""
    if not isinstance(column, pa.DictionaryArray) or column.type.ordered or len(column.dictionary) <= len(column):
        return column
    used = column.indices.dictionary_encode()
    indices = used.indices.cast(column.type.index_type)
    return pa.DictionaryArray.from_arrays(indices, column.dictionary.take(used.dictionary))


def row_taker(batches: Sequence[pa.RecordBatch]) -> TakeRows:
    """The same for batches of one schema."""
    schema = batches[0].schema
    if len(schema) > NARROW_COLUMNS:
        whole = pa.concat_batches(batches) if len(batches) > 1 else batches[0]
        if not any(map(pa.types.is_dictionary, schema.types)):
            return lambda rows: whole.take(rows)
        return lambda rows: pa.RecordBatch.from_arrays(list(map(_lean, whole.take(rows).columns)), schema=schema)
    takers = [taker(*parts) for parts in zip(*(batch.columns for batch in batches), strict=True)]
    return lambda rows: pa.RecordBatch.from_arrays([take(rows) for take in takers], schema=schema)


def copied_bytes(batch: pa.RecordBatch) -> int:
    """How much of a batch `row_taker` may copy."""
    if batch.num_columns > NARROW_COLUMNS:
        return int(batch.get_total_buffer_size())
    return sum(column.nbytes for column in batch.columns if column.null_count or not is_fixed_width(column.type))
