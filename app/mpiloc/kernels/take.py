"""`take` without `pyarrow.compute`, whose import takes each rank longer than a small shuffle."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

import _mpiloc_native as native
from mpiloc.kernels.columns import as_column, binary_array, fixed_width_array, fixed_width_bytes, numbers_of
from mpiloc.kernels.row_sizes import is_fixed_width

# With more columns, a loop over them in Python costs more than Arrow's own.
NARROW_COLUMNS = 16

Take = Callable[[pa.Array], pa.Array]
TakeRows = Callable[[pa.Array], pa.RecordBatch]


def taker(*parts: pa.Array) -> Take:
    """Give the `take` of the column that the parts would make if joined. It takes int32 rows.

    Parts of a fixed width stay as they are, which spares a copy and its fresh pages.
    """
    kind = parts[0].type
    if isinstance(kind, pa.BaseExtensionType):
        take_storage = taker(*(part.storage for part in parts))
        return lambda rows: pa.ExtensionArray.from_storage(kind, take_storage(rows))
    no_nulls = not any(part.null_count for part in parts)
    if no_nulls and is_fixed_width(kind):
        spread = native.SpreadColumn([fixed_width_bytes(part) for part in parts if len(part)], kind.byte_width)
        return lambda rows: fixed_width_array(kind, spread.take(fixed_width_bytes(rows)))
    if no_nulls and (length := _length_of_vectors(parts)):
        return _vector_taker(parts, length)
    whole = pa.concat_arrays(parts) if len(parts) > 1 else parts[0]
    if no_nulls and kind in (pa.binary(), pa.string()):
        column = as_column(whole)
        return lambda rows: binary_array(native.take_binary(column, fixed_width_bytes(rows))).view(kind)
    return lambda rows: _lean(whole.take(rows))


def _length_of_vectors(parts: Sequence[pa.Array]) -> int:
    """Give the one length of lists of numbers that have no nulls, or else 0."""
    kind = parts[0].type
    if not ((pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind)) and is_fixed_width(kind.value_type)):
        return 0
    if any(part.values.null_count for part in parts):
        return 0
    if pa.types.is_fixed_size_list(kind):
        return int(kind.list_size)
    lengths = [np.diff(numbers_of(part.offsets, np.int32)) for part in parts if len(part)]
    ends = {int(end) for each in lengths for end in (each.min(), each.max())}
    return ends.pop() if len(ends) == 1 else 0


def _vector_taker(parts: Sequence[pa.Array], length: int) -> Take:
    """Arrow would take such lists item by item."""
    kind = parts[0].type
    is_fixed = pa.types.is_fixed_size_list(kind)

    def items_of(part: pa.Array) -> pa.Array:
        start = part.offset * length if is_fixed else part.offsets[0].as_py()
        return part.values.slice(start, len(part) * length)

    stored = [fixed_width_bytes(items_of(part)) for part in parts if len(part)]
    spread = native.SpreadColumn(stored, kind.value_type.byte_width * length)

    def take(rows: pa.Array) -> pa.Array:
        items = fixed_width_array(kind.value_type, spread.take(fixed_width_bytes(rows)))
        offsets = [] if is_fixed else [pa.py_buffer(np.arange(len(rows) + 1, dtype=np.int32) * np.int32(length))]
        return pa.Array.from_buffers(kind, len(rows), [None, *offsets], children=[items])

    return take


def _lean(column: pa.Array) -> pa.Array:
    """A few rows would take all of a large dictionary along, into every message and every spilled block."""
    if not pa.types.is_dictionary(column.type) or column.type.ordered or len(column.dictionary) <= len(column):
        return column
    used = column.indices.dictionary_encode()
    return pa.DictionaryArray.from_arrays(
        used.indices.cast(column.type.index_type), column.dictionary.take(used.dictionary)
    )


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
    """How much of a batch `row_taker` copies."""
    if batch.num_columns > NARROW_COLUMNS:
        return int(batch.get_total_buffer_size())
    return sum(column.nbytes for column in batch.columns if column.null_count or not is_fixed_width(column.type))
