"""What a format is, and what it reads from."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from mpiloc.kernels.packed import to_python
from mpiloc.storage import ReadCount, Reader, StoredFile
from mpiloc.storage.fileobject import ReadableFile

PathLike = str | os.PathLike[str]


@dataclass
class ReadTally:
    local_bytes: int = 0
    remote_bytes: int = 0
    # Read outside a split, to finish its last record; another split counts the same bytes as its own.
    overlap_bytes: int = 0
    read_seconds: float = 0.0


class SplitFile(ReadableFile):
    """A whole input file, positioned at `start`, of which a format must read the records from `start` to `end`.

    A format sets `batch_offset` to where its next batch begins, for error messages.
    """

    def __init__(self, file: StoredFile, reader: Reader, start: int, end: int, tally: ReadTally) -> None:
        super().__init__(file, reader)
        self.stored = file
        self.start, self.end = start, end
        self.batch_offset = start
        self._own = range(start, end)
        self._tally = tally
        self.seek(start)

    def claim(self, start: int, end: int) -> None:
        """Say that the split's records lie in this range instead, so that the report counts it as the split's."""
        self._own = range(start, end)

    def _read(self, offset: int, buffer: memoryview) -> ReadCount:
        began = time.perf_counter()
        own_length = min(len(buffer), self._own.stop - offset) if offset in self._own else 0
        own = self._reader.read_into(offset, buffer[:own_length], self._own.stop)
        other = super()._read(offset + own_length, buffer[own_length:]) if own_length < len(buffer) else ReadCount()
        self._tally.local_bytes += own.local
        self._tally.remote_bytes += own.remote
        self._tally.overlap_bytes += other.total
        self._tally.read_seconds += time.perf_counter() - began
        return ReadCount(own.local + other.local, own.remote + other.remote)


class Format(ABC):
    """Files, directories or globs, and the way to read them. Subclass it for a format of your own."""

    def __init__(self, *paths: PathLike) -> None:
        if not paths:
            raise ValueError("an input needs at least one path")
        self.paths = paths

    def can_split(self, url: str) -> bool:
        """Whether several ranks can share this file. If not, one rank gets it as a single split."""
        return True

    def check(self, file: StoredFile) -> None:  # noqa: B027
        """Refuse a file by its name or size, before the job starts."""

    def records(self, batch: pa.RecordBatch) -> list[Any]:
        """Give what a per-record map takes: the values of a single column, or else a dict for each row."""
        return to_python(batch.column(0)) if batch.num_columns == 1 else batch.to_pylist()

    @abstractmethod
    def read(self, split: SplitFile) -> Iterator[pa.RecordBatch]:
        """Give the split's records. However a file is cut, each of its records must come from exactly one split."""
