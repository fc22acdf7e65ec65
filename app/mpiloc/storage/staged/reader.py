"""Reads a staged file: each byte from its owner's store, from a finished part, or else from the old file."""

from collections.abc import Callable, Sequence

import numpy as np

from mpiloc.kernels.store import OwnedRange, Store
from mpiloc.sizes import MIB
from mpiloc.storage.hosts import HostNames
from mpiloc.storage.locations import Location, open_reader
from mpiloc.storage.protocol import ReadCount, Reader
from mpiloc.storage.staged.target import Target

# Opening a part takes two calls to the NameNode, and an open one may hold 6 MiB that were read ahead.
OPEN_PARTS = 8


class StagedReader:
    """A `Reader`, whose caller keeps within the file's size. `kept` gives how many of the old file's bytes count."""

    def __init__(
        self,
        target: Target,
        host: str,
        stores: Sequence[Store],
        owners: Callable[[int, int], list[OwnedRange]],
        kept: Callable[[], int],
    ) -> None:
        self._target = target
        self._host = host
        self._stores = stores
        self._owners = owners
        self._kept = kept
        self._old = open_reader(target.old, host) if target.old else None
        # The one that was used last comes last.
        self._parts: dict[Location, Reader] = {}

    def read_into(self, offset: int, buffer: memoryview, read_ahead_end: int = 0) -> ReadCount:
        position = offset
        end = offset + len(buffer)
        for owner in self._owners(offset, end):
            self._read_unwritten(position, buffer[position - offset : owner.start - offset], read_ahead_end)
            for start in range(owner.start, owner.end, MIB):
                window = buffer[start - offset : min(owner.end, start + MIB) - offset]
                self._read_from(owner.rank, start, window, max(end, read_ahead_end))
            position = owner.end
        self._read_unwritten(position, buffer[position - offset :], read_ahead_end)
        return ReadCount(remote=len(buffer))

    def close(self) -> None:
        if self._old:
            self._old.close()
        for reader in self._parts.values():
            reader.close()

    def _read_from(self, rank: int, offset: int, window: memoryview, read_ahead_end: int) -> None:
        held = self._stores[rank].get(offset, len(window))
        position = offset
        if not held.is_whole:
            for start, end, part, part_start in held.streamed:
                self._read_unwritten(position, window[position - offset : start - offset], 0)
                reader = self._reader_of(self._target.streamed_part(rank, part))
                reader.read_into(start - part_start, window[start - offset : end - offset], read_ahead_end - part_start)
                position = end
            self._read_unwritten(position, window[position - offset :], read_ahead_end)
        held.lay_over(offset, window)

    def _read_unwritten(self, offset: int, into: memoryview, read_ahead_end: int) -> None:
        old = max(0, min(len(into), self._kept() - offset))
        if self._old and old:
            self._old.read_into(offset, into[:old], read_ahead_end)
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
