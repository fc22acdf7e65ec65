"""The methods of `MPI.File` for a file on HDFS. docs/file-api.md says where they differ from the MPI library's."""

from dataclasses import replace
from operator import index

from mpi4py import MPI

from mpiloc.comm.group import Group
from mpiloc.file.api import unclosed
from mpiloc.file.api.buffers import BufferSpec
from mpiloc.file.api.transfers import Direction, Pointer, Status, Transfers
from mpiloc.file.errors import FileError, unsupported
from mpiloc.file.open_file import OpenFile
from mpiloc.file.usage import timed
from mpiloc.file.views.view import View
from mpiloc.runtime.threads import collector_paused
from mpiloc.storage import Location, StoredFile

READ, WRITE = Direction
INDIVIDUAL, UP_TO_END, SHARED, ORDERED = Pointer


class HdfsFile:
    """Collective where MPI's call is. With `through_pmpi`, the program's signals and its end are not Python's."""

    def __init__(
        self, comm: MPI.Intracomm, location: Location, amode: int, info: MPI.Info, *, through_pmpi: bool = False
    ) -> None:
        # Opening and closing start threads, and wait for them.
        with collector_paused, timed():
            file = OpenFile(comm, location, amode, info, catch_signals=not through_pmpi)
        self._transfers: Transfers | None = Transfers(file)
        unclosed.watch(self._io)
        if not through_pmpi:
            unclosed.end_with_python()

    def __bool__(self) -> bool:
        return self._transfers is not None

    @property
    def _io(self) -> Transfers:
        if self._transfers is None:
            raise FileError(MPI.ERR_FILE, "the file is closed")
        return self._transfers

    @property
    def _file(self) -> OpenFile:
        return self._io.file

    @property
    def group(self) -> Group:
        return self._file.group

    @property
    def hosts(self) -> list[str]:
        return self._file.hosts

    def stored(self) -> StoredFile:
        return self._file.stored(self.Get_size())

    def Close(self) -> None:
        transfers = self._io
        self._transfers = None
        unclosed.forget(transfers)
        transfers.close()
        try:
            with collector_paused, timed():
                transfers.file.close()
        finally:
            transfers.view.free()

    def free(self) -> None:
        if self:
            self.Close()

    def Read_at(self, offset: int, buf: BufferSpec, status: Status = None) -> None:
        self._io.run(READ, buf, offset, status)

    def Iread_at(self, offset: int, buf: BufferSpec) -> MPI.Request:
        return self._io.start(READ, buf, offset)

    def Read_at_all(self, offset: int, buf: BufferSpec, status: Status = None) -> None:
        self._io.run_all(READ, buf, offset, status)

    def Iread_at_all(self, offset: int, buf: BufferSpec) -> MPI.Request:
        return self._io.start_all(READ, buf, offset)

    def Read_at_all_begin(self, offset: int, buf: BufferSpec) -> None:
        self._io.begin_all(READ, buf, offset)

    def Read(self, buf: BufferSpec, status: Status = None) -> None:
        self._io.run(READ, buf, UP_TO_END, status)

    def Iread(self, buf: BufferSpec) -> MPI.Request:
        return self._io.start(READ, buf, INDIVIDUAL)

    def Read_all(self, buf: BufferSpec, status: Status = None) -> None:
        self._io.run_all(READ, buf, UP_TO_END, status)

    def Iread_all(self, buf: BufferSpec) -> MPI.Request:
        return self._io.start_all(READ, buf, UP_TO_END)

    def Read_all_begin(self, buf: BufferSpec) -> None:
        self._io.begin_all(READ, buf, UP_TO_END)

    def Read_shared(self, buf: BufferSpec, status: Status = None) -> None:
        self._io.run(READ, buf, SHARED, status)

    def Iread_shared(self, buf: BufferSpec) -> MPI.Request:
        return self._io.start(READ, buf, SHARED)

    def Read_ordered(self, buf: BufferSpec, status: Status = None) -> None:
        self._io.run_all(READ, buf, ORDERED, status)

    def Read_ordered_begin(self, buf: BufferSpec) -> None:
        self._io.begin_all(READ, buf, ORDERED)

    def Write_at(self, offset: int, buf: BufferSpec, status: Status = None) -> None:
        self._io.run(WRITE, buf, offset, status)

    def Iwrite_at(self, offset: int, buf: BufferSpec) -> MPI.Request:
        return self._io.start(WRITE, buf, offset)

    def Write_at_all(self, offset: int, buf: BufferSpec, status: Status = None) -> None:
        self._io.run_all(WRITE, buf, offset, status)

    def Iwrite_at_all(self, offset: int, buf: BufferSpec) -> MPI.Request:
        return self._io.start_all(WRITE, buf, offset)

    def Write_at_all_begin(self, offset: int, buf: BufferSpec) -> None:
        self._io.begin_all(WRITE, buf, offset)

    def Write(self, buf: BufferSpec, status: Status = None) -> None:
        self._io.run(WRITE, buf, INDIVIDUAL, status)

    def Iwrite(self, buf: BufferSpec) -> MPI.Request:
        return self._io.start(WRITE, buf, INDIVIDUAL)

    def Write_all(self, buf: BufferSpec, status: Status = None) -> None:
        self._io.run_all(WRITE, buf, INDIVIDUAL, status)

    def Iwrite_all(self, buf: BufferSpec) -> MPI.Request:
        return self._io.start_all(WRITE, buf, INDIVIDUAL)

    def Write_all_begin(self, buf: BufferSpec) -> None:
        self._io.begin_all(WRITE, buf, INDIVIDUAL)

    def Write_shared(self, buf: BufferSpec, status: Status = None) -> None:
        self._io.run(WRITE, buf, SHARED, status)

    def Iwrite_shared(self, buf: BufferSpec) -> MPI.Request:
        return self._io.start(WRITE, buf, SHARED)

    def Write_ordered(self, buf: BufferSpec, status: Status = None) -> None:
        self._io.run_all(WRITE, buf, ORDERED, status)

    def Write_ordered_begin(self, buf: BufferSpec) -> None:
        self._io.begin_all(WRITE, buf, ORDERED)

    def Read_all_end(self, buf: BufferSpec, status: Status = None) -> None:
        self._io.end_all(status)

    Read_at_all_end = Read_ordered_end = Write_all_end = Write_at_all_end = Write_ordered_end = Read_all_end

    def Get_blocksize(self) -> int:
        return self._file.hints.block_size or -1

    def Get_size(self) -> int:
        if self._file.is_writable:
            self._io.drain_independent()
        return self._file.size()

    def Set_size(self, size: int) -> None:
        self._file.resize(self._agreed_size(size))

    def Preallocate(self, size: int) -> None:
        size = self._agreed_size(size)
        self._file.resize(max(size, self._file.check_writable().known_size()))

    def Sync(self) -> None:
        self._io.drain()
        with collector_paused, timed():
            self._file.sync()
            self._file.persist()

    def Get_amode(self) -> int:
        return self._file.amode

    def Get_group(self) -> MPI.Group:
        return self.group.comm.Get_group()

    def Get_info(self) -> MPI.Info:
        return self._file.hints.to_info()

    def Set_info(self, info: MPI.Info) -> None:
        with self.group.sharing_errors():
            self._take_hints(info)

    def Set_view(
        self,
        disp: int = 0,
        etype: MPI.Datatype = MPI.BYTE,
        filetype: MPI.Datatype | None = None,
        datarep: str = "native",
        info: MPI.Info = MPI.INFO_NULL,
    ) -> None:
        if self._file.amode & MPI.MODE_SEQUENTIAL:
            # The shared pointer must have come to rest.
            self.group.barrier()
        with self.group.sharing_errors():
            self._take_hints(info)
            if datarep.lower() not in ("native", "internal"):
                problem = f"HDFS files have the representation 'native', not {datarep!r}"
                raise FileError(MPI.ERR_UNSUPPORTED_DATAREP, problem)
            if disp == MPI.DISPLACEMENT_CURRENT and self._file.amode & MPI.MODE_SEQUENTIAL:
                disp = self.Get_byte_offset(self.Get_position_shared())
            filetype = etype if filetype is None else filetype
            view = View(index(disp), etype, filetype, is_writable=self._file.is_writable)
        if self.group.rank == 0:
            self._file.coordinator.move(0)
        self.group.barrier()
        self._io.view.free()
        self._io.view = view
        self._io.position = 0

    def Get_view(self) -> tuple[int, MPI.Datatype, MPI.Datatype, str]:
        return self._io.view.displacement, *self._io.view.types(), "native"

    def Get_byte_offset(self, offset: int) -> int:
        return self._io.view.offset_of(self._io.position_of(offset))

    def Get_type_extent(self, datatype: MPI.Datatype) -> int:
        return datatype.extent

    def Seek(self, offset: int, whence: int = MPI.SEEK_SET) -> None:
        self._io.position = self._io.position_of(offset + self._origin(whence, self.Get_position()))

    def Get_position(self) -> int:
        self._io.check_random_access()
        return self._io.position // self._io.view.etype_size

    def Seek_shared(self, offset: int, whence: int = MPI.SEEK_SET) -> None:
        self._io.check_random_access()
        self._io.sync() if self._file.is_writable else self.group.barrier()

        def move() -> None:
            position = self._io.position_of(offset + self._origin(whence, self.Get_position_shared()))
            self._file.coordinator.move(position // self._io.view.etype_size)

        self._file.from_root(move)

    def Get_position_shared(self) -> int:
        return self._file.coordinator.advance(0)

    def Set_atomicity(self, flag: bool) -> None:
        self._io.drain()
        self._file.is_atomic = self.group.any(bool(flag))

    def Get_atomicity(self) -> bool:
        return self._file.is_atomic

    def Get_errhandler(self) -> MPI.Errhandler:
        return MPI.ERRORS_RETURN

    def Set_errhandler(self, errhandler: MPI.Errhandler) -> None:
        if errhandler != MPI.ERRORS_RETURN:
            raise unsupported("errors on HDFS files are always raised as exceptions, as under ERRORS_RETURN")

    def Call_errhandler(self, errorcode: int) -> None:
        """Do nothing, as ERRORS_RETURN does."""

    def py2f(self) -> int:
        raise unsupported("only a file that `MPI.File` has opened under `mpiloc exec` has a handle for C or Fortran")

    toint = py2f

    def _take_hints(self, info: MPI.Info) -> None:
        """Only the buffer for reading can change after Open."""
        self._file.hints = replace(self._file.hints, buffer_size=self._file.hints.updated(info).buffer_size)

    def _agreed_size(self, size: int) -> int:
        self._io.sync()
        if len(set(self.group.allgather_ints(size))) > 1 or size < 0:
            raise FileError(MPI.ERR_ARG, "all the ranks must give the same size, which cannot be negative")
        return index(size)

    def _origin(self, whence: int, current: int) -> int:
        if whence == MPI.SEEK_END:
            return -(-self._io.view.position_at(self.Get_size()) // self._io.view.etype_size)
        if whence not in (MPI.SEEK_SET, MPI.SEEK_CUR):
            raise FileError(MPI.ERR_ARG, "whence must be MPI.SEEK_SET, MPI.SEEK_CUR or MPI.SEEK_END")
        return current if whence == MPI.SEEK_CUR else 0
