"""The C++ hot loops, each behind a typed function. None is collective."""

import os

import _mpiloc_native as native


def use_simd(wanted: bool) -> bool:
    """Choose between the SIMD and the portable loops, and tell whether SIMD is now in use."""
    return native.use_simd(wanted)


def recycle_memory() -> None:
    """Have malloc keep a few freed buffers. It would return each batch's to the system, and fault the next one in."""
    native.recycle_memory()


def release_memory() -> None:
    """Give the system what has been freed. What one thread frees is of no use to another's allocations."""
    native.release_memory()


use_simd(os.environ.get("MPILOC_SIMD") != "0")
