"""The scattered bytes that one rank has collected for its share of a file, in place in a sparse local file."""

import mmap
import os
import tempfile

import numpy as np

from mpiloc.file.pieces import Pieces
from mpiloc.kernels.pieces import scatter_once
from mpiloc.sizes import KIB

CELL_BYTES = 32 * KIB


class Image:
    """The local file holds the range's bytes, and after them a bit for each byte that says whether it was written."""

    def __init__(self, start: int, end: int) -> None:
        self._start = start
        self._size = -(-max(1, end - start) // CELL_BYTES) * CELL_BYTES
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._file.truncate(self._size + self._size // 8)
        self._map = mmap.mmap(self._file.fileno(), 0)
        self._touched = np.zeros(self._size // CELL_BYTES, bool)

    def put(self, pieces: Pieces, data: memoryview) -> int | None:
        """Give the offset of a byte that is there already, if there is one."""
        own = Pieces(pieces.offsets - self._start, pieces.lengths)
        self._reserve(own)
        with memoryview(self._map) as whole:
            twice = scatter_once(data, *own, whole[: self._size], whole[self._size :])
        return None if twice is None else self._start + twice

    def overlay(self, offset: int, background: memoryview) -> None:
        """Put the bytes that were written over those of a range."""
        start = offset - self._start
        end = start + len(background)
        if self._touched[start // CELL_BYTES : -(-end // CELL_BYTES)].any():
            marks = np.frombuffer(self._read(self._size + start // 8, -(-end // 8) - start // 8), np.uint8)
            written = np.unpackbits(marks, bitorder="little")[start % 8 :][: len(background)].view(bool)
            np.copyto(
                np.asarray(background), np.frombuffer(self._read(start, len(background)), np.uint8), where=written
            )

    def release_memory(self) -> None:
        """Leave the pages to the system's cache, which can write them out."""
        self._map.madvise(mmap.MADV_DONTNEED)

    def close(self) -> None:
        self._map.close()
        self._file.close()

    def _read(self, offset: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, offset)

    def _reserve(self, pieces: Pieces) -> None:
        """Write new cells once, the ordinary way: through the map, a full disk would be a crash and not an error."""
        first, last = pieces.offsets // CELL_BYTES, (pieces.ends - 1) // CELL_BYTES
        cells = np.concatenate([first, last, *map(np.arange, first[last > first + 1], last[last > first + 1])])
        for cell in np.unique(cells[~self._touched[cells]]).tolist():
            for offset, size in (
                (cell * CELL_BYTES, CELL_BYTES),
                (self._size + cell * CELL_BYTES // 8, CELL_BYTES // 8),
            ):
                self._file.seek(offset)
                self._file.write(bytes(size))
            self._touched[cell] = True
        self._file.flush()
