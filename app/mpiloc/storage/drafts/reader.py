"""Reads a draft: each byte from its home's store, from a finished part, or else from the old file."""

from collections.abc import Callable, Sequence

import numpy as np

from mpiloc.kernels.store import Home, Store
from mpiloc.sizes import MIB
from mpiloc.storage.drafts.target import Target
from mpiloc.storage.hosts import HostNames
from mpiloc.storage.locations import Location, open_reader
from mpiloc.storage.protocol import ReadCount, Reader

# Opening a part takes two calls to the NameNode, and an open one may hold 6 MiB that were read ahead.
OPEN_PARTS = 8


class DraftReader:
    """A `Reader`, whose caller keeps within the draft's size. `kept` gives how many of the old file's bytes count."""

    def __init__(
        self,
        target: Target,
        host: str,
        stores: Sequence[Store],
        homes: Callable[[int, int], list[Home]],
        kept: Callable[[], int],
    ) -> None:
        self._target, self._host, self._stores, self._homes, self._kept = target, host, stores, homes, kept
        self._old = target.old and open_reader(target.old, host)
        # The one that was used last comes last.
        self._parts: dict[Location, Reader] = {}

    def read_into(self, offset: int, buffer: memoryview, horizon: int = 0) -> ReadCount:
        position, end = offset, offset + len(buffer)
        for home in self._homes(offset, end):
            self._read_unwritten(position, buffer[position - offset : home.start - offset], horizon)
            for start in range(home.start, home.end, MIB):
                window = buffer[start - offset : min(home.end, start + MIB) - offset]
                self._read_from(home.rank, start, window, max(end, horizon))
            position = home.end
        self._read_unwritten(position, buffer[position - offset :], horizon)
        return ReadCount(remote=len(buffer))

    def close(self) -> None:
        if self._old:
            self._old.close()
        for reader in self._parts.values():
            reader.close()

    def _read_from(self, rank: int, offset: int, window: memoryview, horizon: int) -> None:
        held, position = self._stores[rank].get(offset, len(window)), offset
        if not held.is_whole:
            for start, end, part, part_start in held.streamed:
                self._read_unwritten(position, window[position - offset : start - offset], 0)
                reader = self._reader_of(self._target.streamed_part(rank, part))
                reader.read_into(start - part_start, window[start - offset : end - offset], horizon - part_start)
                position = end
            self._read_unwritten(position, window[position - offset :], horizon)
        held.lay_over(offset, window)

    def _read_unwritten(self, offset: int, into: memoryview, horizon: int) -> None:
        old = max(0, min(len(into), self._kept() - offset))
        if self._old and old:
            self._old.read_into(offset, into[:old], horizon)
        if old < len(into):
            np.asarray(into[old:]).fill(0)

    def _reader_of(self, part: Location) -> Reader:
        reader = self._parts.pop(part, None)
        if reader is None:
            reader = open_reader(part.fs.locate(part.fs.stat(part.path), HostNames([self._host])), self._host)
        if len(self._parts) == OPEN_PARTS:
            self._parts.pop(next(iter(self._parts))).close()
        self._parts[part] = reader
        return reader
