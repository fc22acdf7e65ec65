"""`mpiloc.File`."""

import os
from array import array
from collections.abc import Sequence
from contextlib import closing
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from mpi4py import MPI

from mpiloc.comm.collectives import duplicate_unless_left
from mpiloc.comm.group import Group
from mpiloc.errors import MpilocError
from mpiloc.file.api.docstrings import DOCSTRINGS
from mpiloc.file.errors import FileError, as_mpi_errors
from mpiloc.placement import PLACEMENTS, Split, align, blocks_of, in_records, place_mixed
from mpiloc.sizes import parse_size
from mpiloc.storage import Block, Location, StoredFile
from mpiloc.storage.cache.settings import DIRECTORY_VARIABLE
from mpiloc.storage.lustre.striping import is_lustre, stripes_of
from mpiloc.storage.protocol import Stripes, Striping
from mpiloc.storage.schemes import has_scheme

if TYPE_CHECKING:
    from mpiloc.file.api.hdfs_file import HdfsFile

_STRIPING_HINTS = ("striping_factor", "striping_unit")


class File(MPI.File):
    """mpi4py's `MPI.File`, which also opens `hdfs://` paths and tells where a file's blocks lie.

    It reads `s3://` paths too, and under MPILOC_CACHE any file that is opened for reading only. For any other path,
    all but the locality calls are the MPI library's own; the methods' texts describe HDFS.
    Failures are `MPI.Exception`s. Every method raises ERR_FILE once the file is closed.
    """

    # For a file on HDFS. The MPI library knows nothing of it, and its own handle stays null.
    _hdfs: "HdfsFile | None" = None
    _stripes: Sequence[Stripes] = ()

    def __init__(self, file: MPI.File | None = None) -> None:
        if isinstance(file, File):
            self._hdfs = file._hdfs
            self._stripes = file._stripes

    @classmethod
    def Open(
        cls, comm: MPI.Intracomm, filename: Any, amode: int = MPI.MODE_RDONLY, info: MPI.Info = MPI.INFO_NULL
    ) -> Self:
        """Open a file, and fetch its blocks' locations. Collective.

        Raises on all the ranks: ERR_NO_SUCH_FILE, ERR_FILE_EXISTS, ERR_ACCESS, ERR_AMODE, ERR_INFO_VALUE for a bad
        hint, ERR_NOT_SAME if the ranks disagree, and ERR_IO if the NameNode does not answer.
        """
        name = os.fsdecode(filename)
        location = _locate(name)
        if location and not location.is_mounted:
            return cls._open_with_connector(comm, location, amode, info)
        # The library would wait for ever for a rank that has ended.
        own = duplicate_unless_left(comm)
        is_read = amode & ~MPI.MODE_UNIQUE_OPEN == MPI.MODE_RDONLY
        wants_cache = is_read and bool(os.environ.get(DIRECTORY_VARIABLE))
        on_any_rank = array("i", [location is None, wants_cache, _has_striping_hints(info)])
        own.Allreduce(MPI.IN_PLACE, on_any_rank, MPI.MAX)
        own.Free()
        has_prefix, is_cached, has_hints = on_any_rank
        if location and not has_prefix:
            if is_cached:
                return cls._open_with_connector(comm, location, amode, info)
            if has_hints and _prepare_on_lustre(comm, name, location, amode, info) and amode & MPI.MODE_CREATE:
                # Rank 0 has made sure of it, and may have created the file since.
                amode &= ~MPI.MODE_EXCL
        file = super().Open(comm, location.path if location and has_scheme(name) else name, amode, info)
        file._stripes = stripes_of(location.path) if location else ()
        return file

    @classmethod
    def _open_with_connector(
        cls, comm: MPI.Intracomm, location: Location, amode: int, info: MPI.Info, *, through_pmpi: bool = False
    ) -> Self:
        from mpiloc.file.api.hdfs_file import HdfsFile

        file = cls.__new__(cls)
        file._hdfs = HdfsFile(comm, location, amode, info, through_pmpi=through_pmpi)
        return file

    @classmethod
    def Delete(cls, filename: Any, info: MPI.Info = MPI.INFO_NULL) -> None:
        """Delete a file, or raise ERR_NO_SUCH_FILE. Not collective."""
        name = os.fsdecode(filename)
        location = _locate(name) if has_scheme(name) else None
        if location is None or location.is_mounted:
            super().Delete(location.path if location else name, info)
            return
        with as_mpi_errors():
            if location.fs.stat(location.path).is_directory:
                raise FileError(MPI.ERR_BAD_FILE, f"{location} is a directory")
            location.fs.remove(location.path)

    def Get_blocksize(self) -> int:
        """Give HDFS's block size or Lustre's stripe size, or else -1: MPIX_File_get_blocksize. Not collective."""
        if self._hdfs is not None:
            return self._hdfs.Get_blocksize()
        return self._stripes[-1].unit if self._stripes else -1

    def Get_locality(self, start: int, end: int) -> tuple[list[list[str]] | None, int]:
        """Give the hosts of each block that overlaps `[start, end)`, and the replication: MPIX_File_get_locality.

        Hosts are spelled as `MPI.Get_processor_name` spells them. `(None, 0)` if unknown. Not collective.
        """
        blocks = self.Get_blocks(start, end)
        if blocks is None:
            return None, 0
        replication = max([self._stored().replication, *(len(block.hosts) for block in blocks if self._is_cached)])
        return [list(block.hosts) for block in blocks], replication

    def Get_blocks(self, start: int = 0, end: int | None = None) -> list[Block] | None:
        """Give the blocks that overlap `[start, end)`, of whatever lengths; None if unknown. Not collective.

        Raises ERR_ARG for a range that is negative or runs backward, and so does `Get_locality`.
        """
        if start < 0 or (end is not None and end < start):
            raise FileError(MPI.ERR_ARG, f"[{start}, {end}) is not a range of a file")
        end = self._stored().size if end is None else end
        blocks = self._stored().blocks_within(start, end)
        return _cut_at_multiples(blocks, self.Get_blocksize(), start, end) if blocks and self._is_cached else blocks

    def Get_splits(
        self, placement: str = "optimal", *, record_size: int = 1, header: int = 0, by_etype: bool = False
    ) -> list[Split]:
        """Give this rank's share of the file, as ranges of bytes that lie on its host where they can. Not collective.

        They hold whole records of `record_size` bytes, which begin after `header` bytes; with `by_etype`, the view's
        etypes from its displacement on. Raises ERR_ARG if the file does not end with a whole record.
        """
        if placement not in PLACEMENTS:
            raise FileError(MPI.ERR_ARG, f"{placement!r} is not a placement; choose from {', '.join(PLACEMENTS)}")
        if by_etype:
            header, etype, filetype, _ = self.Get_view()
            record_size = etype.extent
            etype.free()
            filetype.free()
        file = self._stored()
        if record_size < 1 or not 0 <= header <= file.size or (file.size - header) % record_size:
            problem = f"{file.size} bytes are not a header of {header} and whole records of {record_size}"
            raise FileError(MPI.ERR_ARG, problem)
        hosts = self._hdfs.hosts if self._hdfs else [""] * self.group_size
        _, own = place_mixed([], blocks_of(file), hosts, placement, is_cached=self._is_cached)[self.group_rank]
        splits = align(own, [file], file.size // self.group_size)
        return list(in_records(splits, record_size, header))

    def _stored(self) -> StoredFile:
        return self._hdfs.stored() if self._hdfs else StoredFile("", self.Get_size(), stripes=self._stripes)

    @property
    def _is_cached(self) -> bool:
        return self._stored().cached_blocks is not None

    # mpi4py's own two properties ask the MPI library, where the others go through the methods.
    @property
    def group_rank(self) -> int:  # type: ignore[override]
        return self._hdfs.group.rank if self._hdfs else super().group_rank

    @property
    def group_size(self) -> int:  # type: ignore[override]
        return self._hdfs.group.size if self._hdfs else super().group_size

    def __bool__(self) -> bool:
        return bool(self._hdfs) or super().__bool__()

    def __eq__(self, other: object) -> bool:
        theirs = getattr(other, "_hdfs", None)
        return self._hdfs is theirs if self._hdfs or theirs else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __reduce__(self) -> Any:
        if self._hdfs is not None:
            raise ValueError("cannot serialize an HDFS file: send its path, and open it there")
        return super().__reduce__()


def _route(name: str) -> None:
    """Have one of mpi4py's methods go to the connector if the file is on HDFS, however the method is called."""

    @wraps(library_method := getattr(MPI.File, name))
    def method(self: File, /, *arguments: Any, **options: Any) -> Any:
        if (hdfs := getattr(self, "_hdfs", None)) is None:
            return library_method(self, *arguments, **options)
        return getattr(hdfs, name)(*arguments, **options)

    method.__doc__ = DOCSTRINGS.get(name, method.__doc__)
    setattr(File, name, method)


for _name in [*filter(lambda name: name[0].isupper(), vars(MPI.File)), "free", "py2f", "toint"]:
    if _name not in ("Open", "Delete", "Create_errhandler"):
        _route(_name)


def _cut_at_multiples(blocks: Sequence[Block], size: int, start: int, end: int) -> list[Block]:
    """A cache's ranges may be long, and programs count blocks by the block size."""
    cut = []
    for offset, length, hosts in blocks:
        for multiple in range(max(offset, start) // size * size, min(offset + length, end), size):
            first = max(offset, multiple)
            cut.append(Block(first, min(offset + length, multiple + size) - first, hosts))
    return cut


def _has_striping_hints(info: MPI.Info) -> bool:
    return bool(info) and any(info.Get(name) for name in _STRIPING_HINTS)


def _prepare_on_lustre(comm: MPI.Intracomm, name: str, location: Location, amode: int, info: MPI.Info) -> bool:
    """Stripe a new file, since an MPI library without Lustre's driver ignores the hints. False for another mount."""

    @as_mpi_errors()
    def prepare() -> bool:
        if not (name.lower().startswith("lustre:") or is_lustre(Path(location.path))):
            return False
        factor, unit = ((info.Get(hint) if info else None) or "0" for hint in _STRIPING_HINTS)
        try:
            striping = Striping(int(factor), parse_size(unit))
            striping.check()
        except (ValueError, MpilocError) as error:
            raise FileError(MPI.ERR_INFO_VALUE, f"bad striping_factor or striping_unit: {error}") from None
        if amode & MPI.MODE_CREATE and not location.find():
            location.fs.set_striping(location.path, striping)
        elif amode & MPI.MODE_CREATE and amode & MPI.MODE_EXCL:
            raise FileError(MPI.ERR_FILE_EXISTS, f"{location} exists")
        return True

    with closing(Group(comm)) as group:
        return group.from_root(prepare)


def _locate(name: str) -> Location | None:
    """Give None for a name that only the MPI library can judge, since it has prefixes of its own like `ufs:`."""
    if not name or (":" in name and not has_scheme(name)):
        return None
    with as_mpi_errors():
        return Location.parse(name)
