"""Copies between a packed buffer and scattered pieces of a larger one."""

import _mpiloc_native as native
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mpiloc.kernels.columns import binary_array

Ints = NDArray[np.int64]


def gather(spread: memoryview, offsets: Ints, lengths: Ints, packed: memoryview) -> None:
    native.gather(spread, offsets, lengths, packed)


def gather_column(spread: memoryview, starts: Ints, ends: Ints) -> pa.Array:
    """Give the pieces as the rows of a binary column."""
    lengths = ends - starts
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    if offsets[-1] >= 1 << 31:
        raise ValueError("a column of one batch must stay under 2 GiB")
    packed = memoryview(bytearray(int(offsets[-1])))
    gather(spread, starts, lengths, packed)
    return binary_array((offsets.astype(np.int32).data.cast("B"), packed))


def row_offsets(column: pa.Array) -> NDArray[np.int32]:
    return np.frombuffer(column.buffers()[1], np.int32, len(column) + 1, 4 * column.offset)


def scatter_once(packed: memoryview, offsets: Ints, lengths: Ints, spread: memoryview, marks: memoryview) -> int | None:
    """Set a bit of `marks` for each byte written. Stop at a byte whose bit is set already, and give its offset."""
    twice: int = native.scatter_once(packed, offsets, lengths, spread, marks)
    return None if twice < 0 else twice
