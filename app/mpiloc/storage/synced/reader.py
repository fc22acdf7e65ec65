"""Reads a synced file: each piece from the base or from its data file."""

import numpy as np

from mpiloc.storage.hosts import HostNames
from mpiloc.storage.protocol import Entry, FileSystem, ReadCount, Reader
from mpiloc.storage.synced import pieces
from mpiloc.storage.synced.layout import JOINED, data_file, find, tail_of
from mpiloc.storage.synced.state import SyncedState
from mpiloc.storage.versions import changed

# An open one may hold 6 MiB that were read ahead.
OPEN_SOURCES = 16
# From so many pieces on, a source's are read as one range, if that is not much longer than the buffer.
SIEVED_PIECES = 8


class SyncedReader:
    """A `Reader`."""

    def __init__(self, fs: FileSystem, state: SyncedState, host: str, *, direct: bool) -> None:
        self._fs = fs
        self._state = state
        self._host = host
        self._direct = direct
        # Each with the origin of the joined file that has taken its place, if one has. The latest used comes last.
        self._sources: dict[int, tuple[Reader, int | None]] = {}

    def read_into(self, offset: int, buffer: memoryview, read_ahead_end: int = 0) -> ReadCount:
        buffer = buffer[: max(0, self._state.size - offset)]
        wanted = pieces.within(self._state.pieces, offset, offset + len(buffer))
        holes = len(buffer) - pieces.total(wanted)
        if holes:
            np.asarray(buffer).fill(0)
        count = ReadCount(local=holes)
        try:
            for source in np.unique(wanted[:, pieces.SOURCE]).tolist():
                rows = wanted[wanted[:, pieces.SOURCE] == source]
                count = count.plus(self._read_from(source, rows, offset, buffer, read_ahead_end))
        except FileNotFoundError:
            raise changed(self._state.base.url) from None
        return count

    def close(self) -> None:
        for reader, _ in self._sources.values():
            reader.close()

    def _read_from(
        self, source: int, rows: pieces.Pieces, offset: int, buffer: memoryview, read_ahead_end: int
    ) -> ReadCount:
        reader, joined_origin = self._reader_of(source)
        if joined_origin is not None:
            rows[:, pieces.ORIGIN] = joined_origin
        first = int(rows[0, pieces.START] - rows[0, pieces.ORIGIN])
        span = int(rows[-1, pieces.END] - rows[-1, pieces.ORIGIN]) - first
        if len(rows) >= SIEVED_PIECES and span <= 2 * len(buffer):
            sieve = memoryview(bytearray(span))
            is_local = self._read_whole(reader, first, sieve, 0).remote == 0
            for start, end, _, origin in rows.tolist():
                buffer[start - offset : end - offset] = sieve[start - origin - first : end - origin - first]
            return ReadCount(local=pieces.total(rows)) if is_local else ReadCount(remote=pieces.total(rows))
        counts = [
            self._read_whole(reader, start - origin, buffer[start - offset : end - offset], read_ahead_end - origin)
            for start, end, _, origin in rows.tolist()
        ]
        return ReadCount(*map(sum, zip(*counts, strict=True)))

    def _read_whole(self, reader: Reader, offset: int, buffer: memoryview, read_ahead_end: int) -> ReadCount:
        count = reader.read_into(offset, buffer, read_ahead_end)
        if count.total < len(buffer):
            raise changed(self._state.base.url)
        return count

    def _reader_of(self, source: int) -> tuple[Reader, int | None]:
        opened = self._sources.pop(source, None) or self._open(source)
        if len(self._sources) == OPEN_SOURCES:
            self._sources.pop(next(iter(self._sources)))[0].close()
        self._sources[source] = opened
        return opened

    def _open(self, source: int) -> tuple[Reader, int | None]:
        file = self._state.base
        origin = None
        if source != pieces.BASE:
            entry = find(self._fs, data_file(self._state.journal, source))
            if entry is None:
                entry, origin = self._find_joined(source)
            file = self._fs.locate(entry, HostNames([self._host]))
        return self._fs.open(file, host=self._host, direct=self._direct), origin

    def _find_joined(self, source: int) -> tuple[Entry, int]:
        """A data file that still counts is missing only if concat has consumed it."""
        state = self._state
        if source in state.latest(self._fs).pieces[:, pieces.SOURCE]:
            for entry in self._fs.listdir(state.journal):
                if entry.name.startswith(JOINED):
                    return entry, int(entry.name.removeprefix(JOINED))
            return self._fs.stat(tail_of(state.journal)), state.base.size
        raise changed(state.base.url)
