"""Checked reads of a block replica's file."""

import _mpiloc_native as native


def read_verified(
    data_fd: int, sums_fd: int, offset: int, into: memoryview, *, length: int, chunk: int, castagnoli: bool
) -> None:
    """Fill `into` from a replica of `length` bytes, or raise OSError if it is truncated or fails its checksums."""
    try:
        native.read_verified(data_fd, sums_fd, length, chunk, castagnoli, offset, into)
    except RuntimeError as error:
        raise OSError(str(error)) from None
