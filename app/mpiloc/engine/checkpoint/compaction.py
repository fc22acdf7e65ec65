"""Rearranges batches of short keys and small counts so that they compress well, and quickly.

Offsets do not compress, and take as much room as the keys: so the keys are joined into one, which goes ahead in a
batch of its own, and their lengths take their place. Integers are stored byte plane by byte plane.
"""

import numpy as np
import pyarrow as pa

from mpiloc.engine.batches import Batches
from mpiloc.kernels.columns import fixed_width_array, numbers_of, row_offsets
from mpiloc.kernels.packed import PACKED

_JOINED_KEYS = "mpiloc: the keys of the next batch"


def compressible(batch: pa.RecordBatch) -> list[pa.RecordBatch]:
    keys, *values = batch.columns
    if keys.type not in (pa.binary(), pa.string(), PACKED) or keys.null_count or not len(keys):
        return [batch]
    offsets = row_offsets(keys)
    lengths = np.diff(offsets)
    lengths = lengths.astype(np.min_scalar_type(lengths.max()))
    joined = pa.Array.from_buffers(keys.type, 1, [None, pa.py_buffer(offsets[[0, -1]]), keys.buffers()[2]])
    columns = [fixed_width_array(pa.from_numpy_dtype(lengths.dtype), lengths.data.cast("B"))]
    columns += [_transposed(column, (-1, 8)) for column in values]
    return [
        pa.RecordBatch.from_arrays([joined], [_JOINED_KEYS]),
        pa.RecordBatch.from_arrays(columns, batch.schema.names),
    ]


def restored(batches: Batches) -> Batches:
    for batch in batches:
        if batch.schema.names != [_JOINED_KEYS]:
            yield batch
            continue
        joined = batch.column(0)
        rest = next(batches)
        lengths = numbers_of(rest.column(0), f"u{rest.column(0).type.byte_width}")
        offsets = np.concatenate([row_offsets(joined)[:1], lengths]).cumsum(dtype=np.int32)
        keys = pa.Array.from_buffers(joined.type, len(rest), [None, pa.py_buffer(offsets), joined.buffers()[2]])
        values = [_transposed(column, (8, -1)) for column in rest.columns[1:]]
        yield pa.RecordBatch.from_arrays([keys, *values], rest.schema.names)


def _transposed(column: pa.Array, shape: tuple[int, int]) -> pa.Array:
    if column.type != pa.int64() or column.null_count:
        return column
    return fixed_width_array(pa.int64(), numbers_of(column, np.uint8).reshape(shape).T.ravel().data)
