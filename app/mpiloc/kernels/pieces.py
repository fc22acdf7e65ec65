"""Copies between a packed buffer and scattered pieces of a larger one."""

from collections.abc import Callable, Sequence

import _mpiloc_native as native
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mpiloc.kernels.columns import binary_array, fixed_width_array, fixed_width_bytes

Ints = NDArray[np.int64]


def gather(spread: memoryview, offsets: Ints, lengths: Ints, packed: memoryview) -> None:
    native.gather(spread, offsets, lengths, packed)


def gather_column(spread: bytes | pa.Buffer, starts: Ints, ends: Ints) -> pa.Array:
    """Give the pieces as the rows of a binary column."""
    lengths = ends - starts
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    if offsets[-1] >= 1 << 31:
        raise ValueError("a column of one batch must stay under 2 GiB")
    packed = memoryview(bytearray(int(offsets[-1])))
    gather(memoryview(spread), starts, lengths, packed)
    return binary_array((offsets.astype(np.int32).data.cast("B"), packed))


def take_rows(column: pa.Array, rows: Ints) -> pa.Array:
    """`Array.take` for a binary column, without the slow import of `pyarrow.compute`."""
    offsets = row_offsets(column)
    return gather_column(column.buffers()[2], offsets[rows].astype(np.int64), offsets[rows + 1].astype(np.int64))


def taker_across(parts: Sequence[pa.Array]) -> Callable[[pa.Array], pa.Array]:
    """Give the `take` of the column that the parts would make if joined. It takes int32 rows.

    Parts of fixed-size binary stay as they are, which spares a copy and its fresh pages.
    """
    kind = parts[0].type
    if pa.types.is_fixed_size_binary(kind) and kind.byte_width and not any(part.null_count for part in parts):
        column = native.SpreadColumn([fixed_width_bytes(part) for part in parts], kind.byte_width)
        return lambda rows: fixed_width_array(kind, column.take(fixed_width_bytes(rows)))
    take: Callable[[pa.Array], pa.Array] = (pa.concat_arrays(parts) if len(parts) > 1 else parts[0]).take
    return take


def row_offsets(column: pa.Array) -> NDArray[np.int32]:
    return np.frombuffer(column.buffers()[1], np.int32, len(column) + 1, 4 * column.offset)


def scatter_once(packed: memoryview, offsets: Ints, lengths: Ints, spread: memoryview, marks: memoryview) -> int | None:
    """Set a bit of `marks` for each byte written. Stop at a byte whose bit is set already, and give its offset."""
    twice: int = native.scatter_once(packed, offsets, lengths, spread, marks)
    return None if twice < 0 else twice
