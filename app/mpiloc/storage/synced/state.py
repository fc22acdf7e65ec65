"""What a journal's records add up to. A record is a compressed table of pieces, in little-endian int64."""

import errno
import zlib
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mpiloc.storage.hosts import HostNames
from mpiloc.storage.protocol import FileSystem, StoredFile
from mpiloc.storage.synced import pieces
from mpiloc.storage.synced.layout import RECORDS, Record, list_records
from mpiloc.storage.synced.pieces import BASE, Pieces
from mpiloc.storage.versions import Version

# A record, and the pieces that it lists.
Update = tuple[Record, Pieces]


@dataclass(frozen=True, eq=False)
class SyncedState:
    base: StoredFile
    journal: str
    size: int
    # What they leave out reads as zeros.
    pieces: Pieces
    # From the last whole one on.
    records: tuple[Record, ...] = ()
    # Of what those list. Data files never change, and their ids are drawn at random.
    checksum: int = 0

    @classmethod
    def unchanged(cls, base: StoredFile, journal: str) -> Self:
        return cls(base, journal, base.size, pieces.table([(0, base.size, BASE, 0)] if base.size else []))

    @property
    def number(self) -> int:
        return self.records[-1].number if self.records else 0

    def after(self, updates: Iterable[Update]) -> Self:
        state = self
        for record, listed in updates:
            if record.is_whole:
                state = replace(state, pieces=pieces.table(), records=(), checksum=0)
            state = replace(
                state,
                size=record.size,
                pieces=pieces.overlaid(state.pieces, listed),
                records=(*state.records, record),
                checksum=zlib.crc32(listed.tobytes(), state.checksum),
            )
        return state

    def updates(self, fs: FileSystem) -> list[Update]:
        """Read the records that have come since. Raise FileNotFoundError if a writer removes one meanwhile."""
        new = [record for record in list_records(fs, self.journal) if record.number > self.number]
        first = max((index for index, record in enumerate(new) if record.is_whole), default=0)
        updates = []
        number = self.number
        for record in new[first:]:
            path = f"{self.journal}/{RECORDS}/{record.name}"
            if not record.is_whole and record.number != number + 1:
                raise FileNotFoundError(errno.ENOENT, "The journal lacks the record before this one", path)
            updates.append((record, _load(fs, path)))
            number = record.number
        return updates

    def latest(self, fs: FileSystem) -> Self:
        return self.after(self.updates(fs))

    def as_file(self) -> StoredFile:
        base = self.base
        version = Version(base.version.stamp, self.checksum)
        return replace(base, size=self.size, blocks=None, block_ids=None, version=version, synced=self)


def encode(listed: Pieces) -> bytes:
    return zlib.compress(listed.astype("<i8").tobytes(), 1)


def _load(fs: FileSystem, path: str) -> Pieces:
    file = fs.locate(fs.stat(path), HostNames([]))
    data = bytearray(file.size)
    with closing(fs.open(file, host="")) as reader:
        reader.read_into(0, memoryview(data))
    try:
        return np.frombuffer(zlib.decompress(data), "<i8").astype(np.int64).reshape(-1, 4)
    except (zlib.error, ValueError):
        raise OSError(errno.EIO, "This record of a sync is damaged", file.url) from None
