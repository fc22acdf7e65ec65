"""Keeps a rank's scattered writes until Close: a record in memory, and the earlier ones on local disk."""

import os
import tempfile
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np

from mpiloc.file.pieces import Pieces

PIECE_OVERHEAD = 16
NO_LIMIT = 2**63 - 1


@dataclass
class _Stored:
    size: int
    # The least size that the file has been cut to since this record was written.
    limit: int = NO_LIMIT


def encode(pieces: Pieces, data: bytes | bytearray | memoryview) -> bytes:
    return b"".join((array("q", [len(pieces.offsets)]), pieces.offsets.data, pieces.lengths.data, data))


def decode(record: bytes | bytearray) -> tuple[Pieces, memoryview]:
    count = memoryview(record)[:8].cast("q")[0]
    offsets, lengths = np.frombuffer(record, np.int64, 2 * count, 8).reshape(2, count)
    return Pieces(offsets, lengths), memoryview(record)[8 + PIECE_OVERHEAD * count :]


class Spool:
    def __init__(self, record_bytes: int) -> None:
        self._record_bytes = record_bytes
        self._offsets, self._lengths, self._data = array("q"), array("q"), bytearray()
        self.lowest_offset = NO_LIMIT
        self._stored: list[_Stored] = []
        # It has no name, so it goes however the process ends.
        self._file: IO[bytes] = tempfile.SpooledTemporaryFile(record_bytes)  # noqa: SIM115

    def add(self, offset: int, data: bytes | memoryview) -> None:
        self.lowest_offset = min(self.lowest_offset, offset)
        for start in range(0, len(data), self._record_bytes):
            piece = data[start : start + self._record_bytes]
            self._offsets.append(offset + start)
            self._lengths.append(len(piece))
            self._keep(piece)

    def add_pieces(self, pieces: Pieces, data: memoryview) -> None:
        """Take pieces, each of which is shorter than a record."""
        self.lowest_offset = min(self.lowest_offset, int(pieces.offsets.min()))
        ends = pieces.lengths.cumsum()
        costs = ends + PIECE_OVERHEAD * np.arange(1, len(ends) + 1)
        stops = np.flatnonzero(np.diff(costs // self._record_bytes)) + 1
        first = taken = 0
        for stop in [*stops.tolist(), len(ends)]:
            self._offsets.frombytes(pieces.offsets[first:stop].tobytes())
            self._lengths.frombytes(pieces.lengths[first:stop].tobytes())
            self._keep(data[taken : ends[stop - 1]])
            first, taken = stop, ends[stop - 1]

    def truncate(self, size: int) -> None:
        self._store()
        for record in self._stored:
            record.limit = min(record.limit, size)

    def records(self) -> Iterator[tuple[Pieces, memoryview, int]]:
        """Give each record's pieces and bytes, and the offset from which on they no longer count."""
        self._store()
        self._file.seek(0, os.SEEK_SET)
        for record in self._stored:
            yield *decode(self._file.read(record.size)), record.limit

    def close(self) -> None:
        self._file.close()

    def _keep(self, data: bytes | memoryview) -> None:
        self._data += data
        if len(self._data) + PIECE_OVERHEAD * len(self._offsets) >= self._record_bytes:
            self._store()

    def _store(self) -> None:
        if self._offsets:
            pieces = Pieces(np.array(self._offsets, np.int64), np.array(self._lengths, np.int64))
            self._stored.append(_Stored(self._file.write(encode(pieces, self._data))))
            self._offsets, self._lengths, self._data = array("q"), array("q"), bytearray()
