"""The file that a staged file is to replace, and the directory for its parts."""

import errno
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Self

from mpiloc.sizes import MIB
from mpiloc.storage.commit import Claim, Staging
from mpiloc.storage.hosts import HostNames
from mpiloc.storage.locations import Location, read_range
from mpiloc.storage.protocol import Entry, Reread, StoredFile, Writer

# Stands in for the block size of a file system that has none.
NOMINAL_BLOCK_SIZE = 128 * MIB


class LayoutError(OSError):
    """The NameNode refuses a block size or a replication."""


@dataclass(frozen=True)
class Target:
    claim: Claim
    # It holds the file's parts, and an empty file of the right layout.
    staging: Staging
    old: StoredFile | None
    block_size: int
    replication: int

    @classmethod
    def prepare(
        cls,
        claim: Claim,
        hosts: HostNames | None,
        block_size: int | None,
        replication: int | None,
        staging: Staging | None = None,
    ) -> Self:
        """All that can be refused is refused now, with an OSError, and not after hours of writing."""
        location = claim.target
        old = location.fs.locate(claim.old, hosts) if claim.old else None
        if old and old.unfinished:
            raise OSError(errno.EBUSY, "Another program is writing the file", str(location))
        staging = staging or Staging.beside(location)
        try:
            probe = _probe(staging / "empty", claim.old, block_size, replication)
        except BaseException:
            staging.discard()
            raise
        block_size = block_size or (probe.block_size if probe.block_size > 0 else NOMINAL_BLOCK_SIZE)
        return cls(claim, staging, old, block_size, probe.replication)

    @property
    def location(self) -> Location:
        return self.claim.target

    @property
    def empty(self) -> Location:
        return self.staging / "empty"

    @property
    def old_size(self) -> int:
        return self.old.size if self.old else 0

    @property
    def has_old_layout(self) -> bool:
        """Whether the old file's blocks can stay as they are."""
        return self.old is not None and self.old.synced is None and self.has_layout_of(self.old)

    def has_layout_of(self, file: StoredFile) -> bool:
        is_same = (file.block_size, file.replication) == (self.block_size, self.replication)
        return is_same or not self.location.fs.concats_blocks

    def kept_in_place(self, untouched: int) -> int:
        """Give how many bytes need no copying, if the old file is neither written nor cut below `untouched`."""
        return self.old_size if self.has_old_layout and untouched >= self.old_size else 0

    def streamed_part(self, rank: int, number: int) -> Location:
        return self.staging / f"rank-{rank}-{number}"

    def create(self, file: Location, reread: Reread | None = None) -> AbstractContextManager[Writer]:
        replication = self.replication or None  # an erasure-coded file has none
        like = self.location.path if self.old else None
        return file.fs.create(file.path, replication=replication, block_size=self.block_size, reread=reread, like=like)

    def unwritten(self, start: int, end: int, kept: int, host: str) -> Iterator[memoryview]:
        """Give what a range holds where nobody writes: the old file's bytes below `kept`, and zeros from there on."""
        if self.old and start < kept:
            yield from read_range(self.old, start, min(end, kept), host)
        for offset in range(max(start, kept), end, MIB):
            yield memoryview(bytearray(min(MIB, end - offset)))

    def with_old(self, old: StoredFile) -> Self:
        return replace(self, old=old)

    def with_old_moved_to(self, place: Location) -> Self:
        return replace(self, old=self.old and replace(self.old, url=str(place)))


def _probe(file: Location, old: Entry | None, block_size: int | None, replication: int | None) -> Entry:
    """Create an empty file, to learn the layout in force and whether the NameNode accepts it."""
    if old:
        block_size = block_size or old.block_size
        # The NameNode gives an erasure-coded file the replication 1, which is no choice of its writer's.
        if old.replication and file.fs.can_sync(old.path):
            replication = replication or old.replication
    try:
        with file.fs.create(file.path, block_size=block_size, replication=replication, like=old.path if old else None):
            pass
    except OSError as error:
        if any(phrase in str(error.strerror) for phrase in ("block size", "replication")):
            raise LayoutError(errno.EINVAL, error.strerror) from None
        raise
    return file.fs.stat(file.path)
