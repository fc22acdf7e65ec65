"""`mpiloc.File`."""

import os
from collections.abc import Sequence
from typing import Any, Self, cast

from mpi4py import MPI

from mpiloc.file.errors import FileError, as_mpi_errors
from mpiloc.placement import PLACEMENTS, Split, blocks_of, place
from mpiloc.storage import Block, Location, StoredFile


class File(MPI.File):
    """mpi4py's `MPI.File`, which also opens `hdfs://` paths and tells where a file's blocks lie.

    For any other path, all but the locality calls are the MPI library's own.
    """

    @classmethod
    def Open(
        cls, comm: MPI.Intracomm, filename: Any, amode: int = MPI.MODE_RDONLY, info: MPI.Info = MPI.INFO_NULL
    ) -> Self:
        """Open a file. Collective."""
        location = _locate(filename)
        if isinstance(location, Location):
            from mpiloc.file.hdfs_access import HdfsFile

            return cast(Self, HdfsFile.open(comm, location, amode, info))
        return super().Open(comm, location, amode, info)

    @classmethod
    def Delete(cls, filename: Any, info: MPI.Info = MPI.INFO_NULL) -> None:
        """Delete a file. Not collective."""
        location = _locate(filename)
        if not isinstance(location, Location):
            super().Delete(location, info)
            return
        with as_mpi_errors():
            if location.fs.stat(location.path).is_directory:
                raise FileError(MPI.ERR_BAD_FILE, f"{location} is a directory")
            location.fs.remove(location.path)

    def Get_blocksize(self) -> int:
        """Give the block size in bytes, or -1 if the file system has none: MPIX_File_get_blocksize. Not collective."""
        return -1

    def Get_locality(self, start: int, end: int) -> tuple[list[list[str]] | None, int]:
        """Give the hosts of each block that overlaps `[start, end)`, and the replication: MPIX_File_get_locality.

        Hosts are spelled as `MPI.Get_processor_name` spells them. `(None, 0)` if unknown. Not collective.
        """
        blocks = self.Get_blocks(start, end)
        return (None, 0) if blocks is None else ([list(block.hosts) for block in blocks], self._stored().replication)

    def Get_blocks(self, start: int = 0, end: int | None = None) -> list[Block] | None:
        """Give the blocks that overlap `[start, end)`, of whatever lengths; None if unknown. Not collective."""
        if start < 0 or (end is not None and end < start):
            raise FileError(MPI.ERR_ARG, f"[{start}, {end}) is not a range of a file")
        return self._stored().blocks_within(start, self._stored().size if end is None else end)

    def Get_splits(self, placement: str = "optimal") -> list[Split]:
        """Give this rank's share of the file, as ranges that lie on its host where they can. Not collective."""
        if placement not in PLACEMENTS:
            raise FileError(MPI.ERR_ARG, f"{placement!r} is not a placement; choose from {', '.join(PLACEMENTS)}")
        return place(blocks_of(self._stored()), self._rank_hosts(), placement)[self.group_rank]

    def _stored(self) -> StoredFile:
        return StoredFile("", self.Get_size())

    def _rank_hosts(self) -> Sequence[str]:
        return [""] * self.group_size


def _locate(filename: Any) -> Location | str:
    """Give a location on HDFS, or else the name for the MPI library, which has prefixes of its own like `ufs:`."""
    name = os.fsdecode(filename)
    if not name.lower().startswith(("hdfs:", "file:/")):
        return name
    with as_mpi_errors():
        location = Location.parse(name)
    return location if location.is_hdfs else location.path
