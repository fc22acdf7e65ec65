"""The file that a group has opened for writing."""

import errno
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Self

from mpi4py import MPI

from mpiloc.file.errors import FileError
from mpiloc.file.hints import Hints
from mpiloc.sizes import MIB
from mpiloc.storage import Entry, HostNames, Location, StoredFile, Writer
from mpiloc.storage.commit import Claim, Staging, claim_file
from mpiloc.storage.locations import read_range


@dataclass(frozen=True)
class Target:
    claim: Claim
    # It holds the file's parts, and an empty file of the right layout.
    staging: Staging
    old: StoredFile | None
    block_size: int
    replication: int

    @classmethod
    def prepare(cls, location: Location, amode: int, hints: Hints, hosts: HostNames | None) -> Self:
        """One rank's work at Open: all that can be refused is refused now, and not after hours of writing."""
        if not amode & MPI.MODE_CREATE:
            location.fs.stat(location.path)
        elif amode & MPI.MODE_EXCL and location.find():
            raise FileExistsError(errno.EEXIST, "The file exists, and the mode has MODE_EXCL", str(location))
        claim = Claim(location, None) if amode & MPI.MODE_CREATE and amode & MPI.MODE_EXCL else claim_file(location)
        old = claim.old and location.fs.locate(claim.old, hosts)
        if old and old.unfinished:
            raise OSError(errno.EBUSY, "Another program is writing the file", str(location))
        staging = Staging.beside(location)
        try:
            probe = _probe(staging / "empty", hints, claim.old)
        except BaseException:
            staging.discard()
            raise
        return cls(claim, staging, old, hints.block_size or probe.block_size, probe.replication)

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
        return self.old is not None and (self.old.block_size, self.old.replication) == (
            self.block_size,
            self.replication,
        )

    def create(self, file: Location) -> AbstractContextManager[Writer]:
        replication = self.replication or None  # an erasure-coded file has none
        return file.fs.create(file.path, replication=replication, block_size=self.block_size)

    def background(self, start: int, end: int, kept: int, host: str) -> Iterator[memoryview]:
        """Give what a range holds where nobody writes: the old file's bytes below `kept`, and zeros from there on."""
        if self.old and start < kept:
            yield from read_range(self.old, start, min(end, kept), host)
        for offset in range(max(start, kept), end, MIB):
            yield memoryview(bytearray(min(MIB, end - offset)))

    def with_old_moved_to(self, place: Location) -> Self:
        return replace(self, old=self.old and replace(self.old, url=str(place)))


def _probe(file: Location, hints: Hints, old: Entry | None) -> Entry:
    """Create an empty file, to learn the layout in force and whether the NameNode accepts it."""
    try:
        with file.fs.create(
            file.path,
            block_size=hints.block_size or (old.block_size if old else None),
            replication=hints.replication or (old.replication or None if old else None),
        ):
            pass
    except OSError as error:
        for hint, phrase in (("hdfs_blocksize", "block size"), ("hdfs_replication", "replication")):
            if phrase in str(error.strerror):
                raise FileError(MPI.ERR_INFO_VALUE, f"the NameNode refuses the hint {hint}: {error.strerror}") from None
        raise
    return file.fs.stat(file.path)
