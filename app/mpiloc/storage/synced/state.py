"""What a journal's records add up to. A record is a compressed table of pieces, in little-endian int64."""

import errno
import zlib
from contextlib import closing
from dataclasses import dataclass
from typing import Self

import numpy as np

from mpiloc.storage.hosts import HostNames
from mpiloc.storage.protocol import FileSystem, StoredFile
from mpiloc.storage.synced import pieces
from mpiloc.storage.synced.layout import RECORDS, Record, list_records
from mpiloc.storage.synced.pieces import BASE, Pieces
from mpiloc.storage.versions import Version


@dataclass(frozen=True, eq=False)
class SyncedState:
    base: StoredFile
    journal: str
    size: int
    # What they leave out reads as zeros.
    pieces: Pieces
    # From the last whole one on.
    records: tuple[Record, ...] = ()

    @classmethod
    def unchanged(cls, base: StoredFile, journal: str) -> Self:
        return cls(base, journal, base.size, pieces.table([(0, base.size, BASE, 0)] if base.size else []))

    @property
    def number(self) -> int:
        return self.records[-1].number if self.records else 0

    def after(self, record: Record, listed: Pieces) -> Self:
        if record.is_whole:
            return type(self)(self.base, self.journal, record.size, listed, (record,))
        now = pieces.overlaid(self.pieces, listed)
        return type(self)(self.base, self.journal, record.size, now, (*self.records, record))

    def latest(self, fs: FileSystem) -> Self:
        """Read the records that have come since. Raise FileNotFoundError if a writer removes one meanwhile."""
        new = [record for record in list_records(fs, self.journal) if record.number > self.number]
        first = max((index for index, record in enumerate(new) if record.is_whole), default=0)
        state = self
        for record in new[first:]:
            path = f"{self.journal}/{RECORDS}/{record.name}"
            if not record.is_whole and record.number != state.number + 1:
                raise FileNotFoundError(errno.ENOENT, "The journal lacks the record before this one", path)
            state = state.after(record, _load(fs, path))
        return state

    def as_file(self) -> StoredFile:
        base = self.base
        # Data files never change, and their ids are drawn at random.
        version = Version(base.version.stamp, zlib.crc32(self.pieces.tobytes()))
        return StoredFile(base.url, self.size, base.block_size, base.replication, version=version, synced=self)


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
