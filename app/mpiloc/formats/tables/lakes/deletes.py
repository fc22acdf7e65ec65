"""The deleted rows of one file, in a form that is small enough to go with each of its splits."""

import zlib
from collections.abc import Iterable
from typing import Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def packed(positions: NDArray[Any]) -> bytes:
    """Give a compressed bitmap that ends with the last of them, or no bytes if there are none."""
    if not len(positions):
        return b""
    is_deleted = np.zeros(int(positions.max()) + 1, bool)
    is_deleted[positions] = True
    return zlib.compress(np.packbits(is_deleted).tobytes(), 1)


def positions_in(columns: Iterable[pa.Array | pa.ChunkedArray]) -> NDArray[np.int64]:
    return np.concatenate([np.empty(0, np.int64), *(np.asarray(column, np.int64) for column in columns)])


class DeletedRows:
    def __init__(self, bitmap: bytes) -> None:
        self._bits = np.frombuffer(zlib.decompress(bitmap), np.uint8)

    def survivors(self, first: int, count: int) -> pa.BooleanArray:
        """Tell which of so many rows are still there."""
        start, skipped = divmod(first, 8)
        is_deleted = np.zeros(count, bool)
        marked = np.unpackbits(self._bits[start : start + count // 8 + 2])[skipped : skipped + count]
        is_deleted[: len(marked)] = marked
        return cast(pa.BooleanArray, pa.array(~is_deleted))
