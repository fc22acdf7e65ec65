"""What `scan` gives."""

import weakref
from collections.abc import Generator
from typing import Self

import pyarrow as pa

from mpiloc.formats.split_file import ReadTally


class Share:
    """An iterator over one rank's Arrow batches. A thread reads ahead, and its errors are raised here.

    With `equal=True`, `len()` is the number of batches. `local_bytes`, `remote_bytes` and `cache_bytes` say where
    this rank has read from so far.
    """

    def __init__(self, batches: Generator[pa.RecordBatch, None, None], length: int | None, tally: ReadTally) -> None:
        self._batches = batches
        self._length = length
        self._tally = tally
        # At exit this comes before Python stops the thread, which must not be within Arrow then.
        self._close = weakref.finalize(self, batches.close)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> pa.RecordBatch:
        return next(self._batches)

    def __len__(self) -> int:
        if self._length is None:
            raise TypeError("a scan knows its number of batches only with equal=True")
        return self._length

    def __bool__(self) -> bool:
        return self._length != 0

    def close(self) -> None:
        """Stop reading ahead. Dropping the share does that too. Not collective."""
        self._close()

    @property
    def local_bytes(self) -> int:
        return self._tally.local_bytes

    @property
    def remote_bytes(self) -> int:
        return self._tally.remote_bytes

    @property
    def cache_bytes(self) -> int:
        return self._tally.cache_bytes
