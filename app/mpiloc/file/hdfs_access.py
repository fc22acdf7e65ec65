"""The methods of `MPI.File` on HDFS that move data.

Each is a direction, a way to find its place in the view, and a way to wait. Collective reads need no
communication, since HDFS serves any number of readers; collective writes agree on errors and on the size.
"""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from mpi4py import MPI

from mpiloc.file.background import Transfer, fill_status
from mpiloc.file.buffers import UserBuffer
from mpiloc.file.errors import FileError
from mpiloc.file.hdfs_state import HdfsFileState

# Given a request's size in bytes, moves the pointer in use and gives the request's position in the view.
Place = Callable[[int], int]
Status = MPI.Status | None


class HdfsFile(HdfsFileState):
    _split_collective: Future[int] | None = None

    def Read_at(self, offset: int, buf: Any, status: Status = None) -> None:
        """Not collective."""
        self._run(self._reading(buf, partial(self._explicit, offset)), status)

    def Iread_at(self, offset: int, buf: Any) -> MPI.Request:
        """Not collective."""
        return self._open.worker.start(self._reading(buf, partial(self._explicit, offset)))

    def Read_at_all(self, offset: int, buf: Any, status: Status = None) -> None:
        """Collective."""
        self.Read_at(offset, buf, status)

    def Read_at_all_begin(self, offset: int, buf: Any) -> None:
        """Collective."""
        self._begin(lambda: self._reading(buf, partial(self._explicit, offset)))

    def Iread_at_all(self, offset: int, buf: Any) -> MPI.Request:
        """Collective."""
        return self._open.worker.start(self._reading(buf, partial(self._explicit, offset)))

    def Read(self, buf: Any, status: Status = None) -> None:
        """Not collective."""
        self._run(self._reading(buf, self._up_to_end), status)

    def Iread(self, buf: Any) -> MPI.Request:
        """Not collective."""
        return self._open.worker.start(self._reading(buf, self._individual))

    def Read_all(self, buf: Any, status: Status = None) -> None:
        """Collective."""
        self.Read(buf, status)

    def Read_all_begin(self, buf: Any) -> None:
        """Collective."""
        self._begin(lambda: self._reading(buf, self._up_to_end))

    def Iread_all(self, buf: Any) -> MPI.Request:
        """Collective."""
        return self._open.worker.start(self._reading(buf, self._up_to_end))

    def Read_shared(self, buf: Any, status: Status = None) -> None:
        """Not collective."""
        self._run(self._reading(buf, self._shared), status)

    def Iread_shared(self, buf: Any) -> MPI.Request:
        """Not collective."""
        return self._open.worker.start(self._reading(buf, self._shared))

    def Read_ordered(self, buf: Any, status: Status = None) -> None:
        """Collective."""
        self._run(self._ordered(self._reading, buf), status)

    def Read_ordered_begin(self, buf: Any) -> None:
        """Collective."""
        self._begin(lambda: self._ordered(self._reading, buf))

    def Write_at(self, offset: int, buf: Any, status: Status = None) -> None:
        """Not collective."""
        self._run(self._writing(buf, partial(self._explicit, offset)), status)

    def Iwrite_at(self, offset: int, buf: Any) -> MPI.Request:
        """Not collective."""
        return self._open.worker.start(self._writing(buf, partial(self._explicit, offset)))

    def Write_at_all(self, offset: int, buf: Any, status: Status = None) -> None:
        """Collective."""
        self._write_together(self._agree(lambda: self._writing(buf, partial(self._explicit, offset))), status)

    def Write_at_all_begin(self, offset: int, buf: Any) -> None:
        """Collective."""
        self._begin(lambda: self._agree(lambda: self._writing(buf, partial(self._explicit, offset))))

    def Iwrite_at_all(self, offset: int, buf: Any) -> MPI.Request:
        """Collective."""
        return self._open.worker.start(self._writing(buf, partial(self._explicit, offset)))

    def Write(self, buf: Any, status: Status = None) -> None:
        """Not collective."""
        self._run(self._writing(buf, self._individual), status)

    def Iwrite(self, buf: Any) -> MPI.Request:
        """Not collective."""
        return self._open.worker.start(self._writing(buf, self._individual))

    def Write_all(self, buf: Any, status: Status = None) -> None:
        """Collective."""
        self._write_together(self._agree(lambda: self._writing(buf, self._individual)), status)

    def Write_all_begin(self, buf: Any) -> None:
        """Collective."""
        self._begin(lambda: self._agree(lambda: self._writing(buf, self._individual)))

    def Iwrite_all(self, buf: Any) -> MPI.Request:
        """Collective."""
        return self._open.worker.start(self._writing(buf, self._individual))

    def Write_shared(self, buf: Any, status: Status = None) -> None:
        """Not collective."""
        self._run(self._writing(buf, self._shared), status)

    def Iwrite_shared(self, buf: Any) -> MPI.Request:
        """Not collective."""
        return self._open.worker.start(self._writing(buf, self._shared))

    def Write_ordered(self, buf: Any, status: Status = None) -> None:
        """Collective."""
        self._write_together(self._ordered(self._writing, buf), status)

    def Write_ordered_begin(self, buf: Any) -> None:
        """Collective."""
        self._begin(lambda: self._ordered(self._writing, buf))

    def Read_all_end(self, buf: Any, status: Status = None) -> None:
        """End a split collective call. Collective."""
        pending, self._split_collective = self._split_collective, None
        if pending is None:
            raise FileError(MPI.ERR_IO, "no split collective call has begun")
        if self._open.is_writable:
            self._open.sync()
        fill_status(status, pending.result())

    Read_at_all_end = Read_ordered_end = Write_all_end = Write_at_all_end = Write_ordered_end = Read_all_end

    def _reading(self, buf: Any, place: Place) -> Transfer:
        opening, view = self._open, self._view
        opening.check_readable()
        buffer = UserBuffer(buf, writable=True)
        position = place(self._checked_size(buffer))

        def transfer() -> int:
            size = opening.read(view, position, buffer.data)
            buffer.deliver(size)
            return size

        return transfer

    def _writing(self, buf: Any, place: Place) -> Transfer:
        self._open.check_writable()
        buffer = UserBuffer(buf, writable=False)
        if buffer.data and not self._view.tile_size:
            raise FileError(MPI.ERR_IO, "the view's file type is empty, so nothing can be written through it")
        return partial(self._open.write, self._view, place(self._checked_size(buffer)), buffer.data)

    def _checked_size(self, buffer: UserBuffer) -> int:
        if len(buffer.data) % self._view.etype_size:
            raise FileError(MPI.ERR_IO, f"{len(buffer.data)} bytes are not a whole number of the view's etypes")
        return len(buffer.data)

    def _explicit(self, offset: int, size: int) -> int:
        self._check_random_access()
        return self._position_of(offset)

    def _individual(self, size: int) -> int:
        self._check_random_access()
        self._position += size
        return self._position - size

    def _up_to_end(self, size: int) -> int:
        """As in MPICH, the pointer stops at the file's end, unless the call is a plain Iread."""
        return self._individual(self._open.check_readable().available(self._view, self._position, size))

    def _shared(self, size: int) -> int:
        return self._open.coordinator.advance(size // self._view.etype_size) * self._view.etype_size

    def _ordered(self, prepare: Callable[[Any, Place], Transfer], buf: Any) -> Transfer:
        group = self._open.group
        # A rank whose buffer is bad must fail all of them before any waits for its size.
        self._agree(lambda: prepare(buf, lambda _: 0))

        def in_order_of_rank(size: int) -> int:
            sizes = [each for (each,) in group.allgather_ints(size)]
            (start,), *_ = group.allgather_ints(self._shared(sum(sizes)) if group.rank == 0 else 0)
            return start + sum(sizes[: group.rank])

        return prepare(buf, in_order_of_rank)

    def _agree(self, prepare: Callable[[], Transfer]) -> Transfer:
        with self._open.group.together():
            return prepare()

    def _run(self, transfer: Transfer, status: Status) -> None:
        fill_status(status, self._open.worker.run(transfer))

    def _write_together(self, transfer: Transfer, status: Status) -> None:
        try:
            self._run(transfer, status)
        finally:
            self._open.sync()

    def _begin(self, prepare: Callable[[], Transfer]) -> None:
        if self._split_collective:
            raise FileError(MPI.ERR_IO, "only one split collective call may be under way on a file")
        self._split_collective = self._open.worker.submit(prepare())
