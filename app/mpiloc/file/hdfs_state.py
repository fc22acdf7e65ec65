"""The methods of `MPI.File` on HDFS that move no data: size, hints, views and pointers."""

from collections.abc import Sequence
from dataclasses import replace
from operator import index
from typing import Self

from mpi4py import MPI

from mpiloc.file.errors import FileError, as_mpi_errors, unsupported
from mpiloc.file.handle import File
from mpiloc.file.opening import Opening
from mpiloc.file.view import View
from mpiloc.storage import Location, StoredFile


class HdfsFileState(File):
    """The MPI library knows nothing of this file, and its own handle stays null."""

    _opening: Opening | None
    _view: View
    # The individual pointer, in bytes of the view: a short read may leave it inside an etype.
    _position: int
    _is_atomic = False

    @classmethod
    def open(cls, comm: MPI.Intracomm, location: Location, amode: int, info: MPI.Info) -> Self:
        file = cls()
        with as_mpi_errors():
            file._opening = Opening(comm, location, amode, info)
        file._view, file._position = View(), file._opening.first_position
        return file

    def _check_open(self) -> Opening:
        if self._opening is None:
            raise FileError(MPI.ERR_FILE, "the file is closed")
        return self._opening

    @property
    def _open(self) -> Opening:
        return self._check_open()

    def __bool__(self) -> bool:
        return self._opening is not None

    def __eq__(self, other: object) -> bool:
        return self is other or (not self and isinstance(other, MPI.File) and not other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def Close(self) -> None:
        """Close the file; a written one appears now. Collective."""
        opening, self._opening = self._open, None
        try:
            opening.close()
        finally:
            self._view.free()

    def free(self) -> None:
        """Close the file if it is open. Collective."""
        if self:
            self.Close()

    def Get_blocksize(self) -> int:
        """Not collective."""
        return self._open.hints.block_size or -1

    def _stored(self) -> StoredFile:
        return super()._stored() if self._open.is_writable else self._open.check_readable().file

    def _rank_hosts(self) -> Sequence[str]:
        return self._open.hosts

    def Get_size(self) -> int:
        """Not collective. While writing, it counts other ranks' writes up to the last collective write or Sync."""
        return self._open.size()

    def Set_size(self, size: int) -> None:
        """Collective."""
        self._open.resize(self._agreed_size(size))

    def Preallocate(self, size: int) -> None:
        """Extend the file with zeros. Collective."""
        size = self._agreed_size(size)
        self._open.sync()
        self._open.resize(max(size, self._open.size()))

    def Sync(self) -> None:
        """Finish pending writes, and tell all the ranks of the size and of any failure. Collective."""
        self._open.check_writable()
        self._open.sync()

    def Get_amode(self) -> int:
        """Not collective."""
        return self._open.amode

    def Get_group(self) -> MPI.Group:
        """Not collective."""
        return self._open.group.comm.Get_group()

    # mpi4py's own two properties ask the MPI library, where the others go through the methods.
    @property
    def group_rank(self) -> int:  # type: ignore[override]
        return self._open.group.rank

    @property
    def group_size(self) -> int:  # type: ignore[override]
        return self._open.group.size

    def Get_info(self) -> MPI.Info:
        """Give the hints in force. Not collective."""
        return self._open.hints.to_info()

    def Set_info(self, info: MPI.Info) -> None:
        """Check the hints. Only a reader's `hdfs_buffersize` can change after Open. Collective."""
        opening = self._open
        with opening.group.together():
            wanted = opening.hints.updated(info)
        if not opening.is_writable:
            opening.hints = replace(opening.hints, buffer_size=wanted.buffer_size)

    def Set_view(
        self,
        disp: int = 0,
        etype: MPI.Datatype = MPI.BYTE,
        filetype: MPI.Datatype | None = None,
        datarep: str = "native",
        info: MPI.Info = MPI.INFO_NULL,
    ) -> None:
        """Set the view, and both pointers to its start. Collective."""
        opening = self._open
        self.Set_info(info)
        with opening.group.together():
            if datarep.lower() not in ("native", "internal"):
                raise FileError(
                    MPI.ERR_UNSUPPORTED_DATAREP, f"HDFS files have the representation 'native', not {datarep!r}"
                )
            if disp == MPI.DISPLACEMENT_CURRENT and opening.amode & MPI.MODE_SEQUENTIAL:
                disp = self.Get_byte_offset(opening.coordinator.advance(0))
            view = View(index(disp), etype, etype if filetype is None else filetype)
        opening.from_root(lambda: opening.coordinator.move(0))
        self._view.free()
        self._view, self._position = view, 0

    def Get_view(self) -> tuple[int, MPI.Datatype, MPI.Datatype, str]:
        """Not collective."""
        self._check_open()
        return self._view.displacement, *self._view.types(), "native"

    def Get_byte_offset(self, offset: int) -> int:
        """Not collective."""
        self._check_open()
        return self._view.offset_of(self._position_of(offset))

    def Get_type_extent(self, datatype: MPI.Datatype) -> int:
        """Not collective."""
        return datatype.extent

    def Seek(self, offset: int, whence: int = MPI.SEEK_SET) -> None:
        """Not collective."""
        self._position = self._position_of(offset + self._origin(whence, self.Get_position()))

    def Get_position(self) -> int:
        """Not collective."""
        self._check_random_access()
        return self._position // self._view.etype_size

    def Seek_shared(self, offset: int, whence: int = MPI.SEEK_SET) -> None:
        """Collective."""
        opening = self._open
        self._check_random_access()
        if opening.is_writable:
            opening.sync()
        else:
            opening.group.barrier()

        def move() -> None:
            position = self._position_of(offset + self._origin(whence, self.Get_position_shared()))
            opening.coordinator.move(position // self._view.etype_size)

        opening.from_root(move)

    def Get_position_shared(self) -> int:
        """Not collective."""
        return self._open.coordinator.advance(0)

    def Set_atomicity(self, flag: bool) -> None:
        """Accesses are atomic either way, as no byte is written twice or read while it is written. Collective."""
        self._is_atomic = self._open.group.any(bool(flag))

    def Get_atomicity(self) -> bool:
        """Not collective."""
        return self._is_atomic

    def Get_errhandler(self) -> MPI.Errhandler:
        """Not collective."""
        return MPI.ERRORS_RETURN

    def Set_errhandler(self, errhandler: MPI.Errhandler) -> None:
        """Not collective."""
        if errhandler != MPI.ERRORS_RETURN:
            raise unsupported("errors on HDFS files are always raised as exceptions, as under ERRORS_RETURN")

    def Call_errhandler(self, errorcode: int) -> None:
        """Do nothing, as ERRORS_RETURN does. Not collective."""

    def py2f(self) -> int:
        """Not collective."""
        raise unsupported("an HDFS file has no handle for C or Fortran")

    toint = py2f

    def _agreed_size(self, size: int) -> int:
        self._open.check_writable()
        sizes = set(self._open.group.allgather_ints(size))
        if len(sizes) > 1 or size < 0:
            raise FileError(MPI.ERR_ARG, "all the ranks must give the same size, which cannot be negative")
        return index(size)

    def _check_random_access(self) -> None:
        if self._open.amode & MPI.MODE_SEQUENTIAL:
            raise unsupported("MODE_SEQUENTIAL allows only the calls that use the shared pointer")

    def _position_of(self, offset: int) -> int:
        if offset < 0:
            raise FileError(MPI.ERR_ARG, f"an offset cannot be {offset}")
        return index(offset) * self._view.etype_size

    def _origin(self, whence: int, current: int) -> int:
        if whence == MPI.SEEK_END:
            return -(-self._view.position_at(self.Get_size()) // self._view.etype_size)
        if whence not in (MPI.SEEK_SET, MPI.SEEK_CUR):
            raise FileError(MPI.ERR_ARG, "whence must be MPI.SEEK_SET, MPI.SEEK_CUR or MPI.SEEK_END")
        return current if whence == MPI.SEEK_CUR else 0
