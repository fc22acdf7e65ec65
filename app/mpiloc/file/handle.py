"""`mpiloc.File`."""

import os
from collections.abc import Sequence
from contextlib import closing
from typing import Any, Self, cast

from mpi4py import MPI

from mpiloc.comm.group import Group
from mpiloc.errors import MpilocError
from mpiloc.file.errors import FileError, as_mpi_errors
from mpiloc.placement import PLACEMENTS, Split, align, blocks_of, place
from mpiloc.sizes import parse_size
from mpiloc.storage import Block, Location, StoredFile
from mpiloc.storage.lustre import Striping, set_striping, striping_of


class File(MPI.File):
    """mpi4py's `MPI.File`, which also opens `hdfs://` paths and tells where a file's blocks lie.

    For any other path, all but the locality calls are the MPI library's own.
    """

    _stripe_size = -1

    @classmethod
    def Open(
        cls, comm: MPI.Intracomm, filename: Any, amode: int = MPI.MODE_RDONLY, info: MPI.Info = MPI.INFO_NULL
    ) -> Self:
        """Open a file. Collective."""
        if _is_lustre(filename):
            filename = _prepare_on_lustre(comm, filename, amode, info)
            # Rank 0 has made sure of it, and may have created the file since.
            amode &= ~MPI.MODE_EXCL if amode & MPI.MODE_CREATE else ~0
        location = _locate(filename)
        if isinstance(location, Location):
            from mpiloc.file.hdfs_access import HdfsFile

            return cast(Self, HdfsFile.open(comm, location, amode, info))
        file = super().Open(comm, location, amode, info)
        striping = striping_of(location)
        file._stripe_size = striping.unit if striping and striping.unit else -1
        return file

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
        """Give HDFS's block size or Lustre's stripe size, or else -1: MPIX_File_get_blocksize. Not collective."""
        return self._stripe_size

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
        file = self._stored()
        return list(align(place(blocks_of(file), self._rank_hosts(), placement)[self.group_rank], [file]))

    def _stored(self) -> StoredFile:
        return StoredFile("", self.Get_size(), self._stripe_size)

    def _rank_hosts(self) -> Sequence[str]:
        return [""] * self.group_size


def _is_lustre(filename: Any) -> bool:
    return os.fsdecode(filename).lower().startswith("lustre://")


def _prepare_on_lustre(comm: MPI.Intracomm, url: Any, amode: int, info: MPI.Info) -> str:
    """Give the mounted path. A new file is striped here, since an MPI library without Lustre's driver ignores hints."""

    @as_mpi_errors()
    def prepare() -> str:
        location = Location.parse(os.fsdecode(url))
        hints = [(info.Get(name) if info else None) or "0" for name in ("striping_factor", "striping_unit")]
        try:
            striping = Striping(int(hints[0]), parse_size(hints[1]))
            striping.check()
        except (ValueError, MpilocError) as error:
            raise FileError(MPI.ERR_INFO_VALUE, f"bad striping_factor or striping_unit: {error}") from None
        if amode & MPI.MODE_CREATE and not location.find():
            set_striping(location.path, striping)
        elif amode & MPI.MODE_CREATE and amode & MPI.MODE_EXCL:
            raise FileError(MPI.ERR_FILE_EXISTS, f"{location} exists")
        return location.path

    with closing(Group(comm)) as group:
        return group.from_root(prepare)


def _locate(filename: Any) -> Location | str:
    """Give a location on HDFS, or else the name for the MPI library, which has prefixes of its own like `ufs:`."""
    name = os.fsdecode(filename)
    if not name.lower().startswith(("hdfs:", "file:/", "lustre://")):
        return name
    with as_mpi_errors():
        location = Location.parse(name)
    return location if location.is_hdfs else location.path
