"""Copies between a packed buffer and scattered pieces of a larger one."""

import _mpiloc_native as native
import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]


def gather(spread: memoryview, offsets: Ints, lengths: Ints, packed: memoryview) -> None:
    native.gather(spread, offsets, lengths, packed)


def scatter_once(packed: memoryview, offsets: Ints, lengths: Ints, spread: memoryview, marks: memoryview) -> int | None:
    """Set a bit of `marks` for each byte written. Stop at a byte whose bit is set already, and give its offset."""
    twice: int = native.scatter_once(packed, offsets, lengths, spread, marks)
    return None if twice < 0 else twice
