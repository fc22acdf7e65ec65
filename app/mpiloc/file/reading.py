"""Reads through a view."""

import numpy as np

from mpiloc.file.pieces import Pieces
from mpiloc.file.view import View
from mpiloc.kernels.pieces import gather
from mpiloc.sizes import KIB
from mpiloc.storage import Reader, StoredFile
from mpiloc.storage.fileobject import ReadAhead
from mpiloc.storage.locations import open_reader

# Reading so much in vain takes about as long as a new request to a DataNode.
WIDEST_GAP = 256 * KIB


class Source:
    """A file that is open for reading, on one rank."""

    def __init__(self, file: StoredFile, host: str) -> None:
        self.file = file
        self._host = host
        self._read_ahead = ReadAhead()
        self._reader: Reader | None = None

    def available(self, view: View, position: int, size: int) -> int:
        """How many of the bytes asked for lie before the file's end."""
        return max(0, min(size, view.position_at(self.file.size) - position))

    def read(self, view: View, position: int, data: memoryview, buffer_size: int) -> int:
        size = self.available(view, position, len(data))
        if view.is_contiguous:
            self._read_range(view.offset_of(position), data[:size])
            return size
        for pieces in view.pieces(position, size):
            for run in pieces.runs(WIDEST_GAP):
                self._sieve(run, data, buffer_size)
                data = data[run.total :]
        return size

    def close(self) -> None:
        if self._reader:
            self._reader.close()

    def _read_range(self, offset: int, into: memoryview, horizon: int = 0) -> None:
        self._reader = self._reader or open_reader(self.file, self._host)
        self._reader.read_into(offset, into, max(horizon, self._read_ahead.horizon(offset, len(into))))

    def _sieve(self, run: Pieces, data: memoryview, buffer_size: int) -> None:
        """Read pieces that lie close together as one stream, a buffer at a time, and pick them out."""
        start, end = int(run.offsets[0]), int(run.ends[-1])
        if len(run.offsets) == 1:
            self._read_range(start, data[: end - start])
            return
        step = max(buffer_size, 4 * KIB)
        window = memoryview(bytearray(min(step, end - start)))
        pieces, window_of, _ = run.cut_at(np.arange(start, end + step, step))
        first = 0
        for offset, stop in zip(range(start, end, step), np.bincount(window_of).cumsum().tolist(), strict=True):
            self._read_range(offset, window[: end - offset], end)
            inside = pieces.select(slice(first, stop))
            gather(window, inside.offsets - offset, inside.lengths, data)
            data, first = data[inside.total :], stop
