"""The data calls of MPI-IO. Each has a direction, a place in the view, and a way to wait; some are collective."""

from concurrent.futures import Future, wait
from enum import Enum, auto
from functools import partial
from operator import index
from typing import NamedTuple

from mpi4py import MPI

from mpiloc.comm.waiting import threads_may_call_mpi
from mpiloc.file.api.buffers import BufferSpec, UserBuffer
from mpiloc.file.api.requests import Worker, as_request, fill_status
from mpiloc.file.errors import FileError, unsupported
from mpiloc.file.open_file import OpenFile
from mpiloc.file.usage import timed, usage
from mpiloc.file.views.view import View


class Direction(Enum):
    READ = auto()
    WRITE = auto()


class Pointer(Enum):
    INDIVIDUAL = auto()
    # MPICH's reads stop the individual pointer at the file's end, but for a plain Iread.
    UP_TO_END = auto()
    SHARED = auto()
    ORDERED = auto()


# An explicit offset counts etypes.
Place = int | Pointer
Status = MPI.Status | None


class Access(NamedTuple):
    """A call that has been checked, and has moved its pointer."""

    direction: Direction
    view: View
    position: int
    buffer: UserBuffer


class Transfers:
    """Keeps a rank's view and its individual pointer, and runs its calls in order."""

    def __init__(self, file: OpenFile) -> None:
        self.file = file
        self.view = View()
        # In bytes of the view: a short read may leave it inside an etype.
        self.position = file.first_position
        # Collective reads wait for other ranks, which must not hold up this rank's independent calls.
        self._worker = Worker()
        self._collective_reader = Worker()
        self._split_collective: tuple[Direction, Future[int]] | None = None

    def run(self, direction: Direction, buf: BufferSpec, place: Place, status: Status) -> None:
        fill_status(status, self._run(self._prepare(direction, buf, place)))

    def run_at_position(self, direction: Direction, buf: BufferSpec, position: int) -> int:
        """For bytes of calls that have been checked and counted already."""
        return self._run(Access(direction, self.view, position, UserBuffer(buf, writable=direction is Direction.READ)))

    def start(self, direction: Direction, buf: BufferSpec, place: Place) -> MPI.Request:
        return as_request(self._worker.submit(partial(self._move, self._prepare(direction, buf, place))))

    def run_all(self, direction: Direction, buf: BufferSpec, place: Place, status: Status) -> None:
        access = self._prepare_all(direction, buf, place)
        self.drain()
        try:
            size = self._read_collectively(access, []) if direction is Direction.READ else self._run(access)
        finally:
            if direction is Direction.WRITE:
                with timed():
                    self.file.sync()
        fill_status(status, size)

    def start_all(self, direction: Direction, buf: BufferSpec, place: Place) -> MPI.Request:
        """It may not wait for other ranks, so those learn of a failed write only at the next collective call."""
        if direction is Direction.WRITE or not threads_may_call_mpi():
            return self.start(direction, buf, place)
        return as_request(self._submit(self._prepare_all(direction, buf, place)))

    def begin_all(self, direction: Direction, buf: BufferSpec, place: Place) -> None:
        if self._split_collective:
            raise FileError(MPI.ERR_IO, "only one split collective call may be under way on a file")
        self._split_collective = direction, self._submit(self._prepare_all(direction, buf, place))

    def end_all(self, status: Status) -> None:
        pending = self._split_collective
        self._split_collective = None
        if pending is None:
            raise FileError(MPI.ERR_IO, "no split collective call has begun")
        direction, outcome = pending
        if direction is Direction.WRITE:
            self.sync()
        fill_status(status, outcome.result())

    def drain_independent(self) -> None:
        self._worker.drain()

    def drain(self) -> None:
        self._worker.drain()
        self._collective_reader.drain()

    def sync(self) -> None:
        """Collective."""
        self.drain()
        self.file.sync()

    def close(self) -> None:
        self._collective_reader.close()
        self._worker.close()

    def check_random_access(self) -> None:
        if self.file.amode & MPI.MODE_SEQUENTIAL:
            raise unsupported("MODE_SEQUENTIAL allows only the calls that use the shared pointer")

    def position_of(self, offset: int) -> int:
        if offset < 0:
            raise FileError(MPI.ERR_ARG, f"an offset cannot be {offset}")
        return index(offset) * self.view.etype_size

    def _prepare(self, direction: Direction, buf: BufferSpec, place: Place) -> Access:
        buffer = self._checked_buffer(direction, buf)
        return Access(direction, self.view, self._advance(place, len(buffer.data)), buffer)

    def _prepare_all(self, direction: Direction, buf: BufferSpec, place: Place) -> Access:
        """One rank's mistake must not leave the others waiting for it."""
        if place is Pointer.ORDERED:
            with self.file.group.sharing_errors():
                buffer = self._checked_buffer(direction, buf)
            return Access(direction, self.view, self._advance_in_order_of_rank(len(buffer.data)), buffer)
        if direction is Direction.WRITE:
            with self.file.group.sharing_errors():
                return self._prepare(direction, buf, place)
        try:
            return self._prepare(direction, buf, place)
        except Exception:
            self._submit(Access(direction, self.view, 0, UserBuffer(bytearray(), writable=True)))
            raise

    def _checked_buffer(self, direction: Direction, buf: BufferSpec) -> UserBuffer:
        usage.calls += 1
        self.file.check_readable() if direction is Direction.READ else self.file.check_writable()
        buffer = UserBuffer(buf, writable=direction is Direction.READ)
        if len(buffer.data) % self.view.etype_size:
            raise FileError(MPI.ERR_IO, f"{len(buffer.data)} bytes are not a whole number of the view's etypes")
        if direction is Direction.WRITE and buffer.data and not self.view.tile_size:
            raise FileError(MPI.ERR_IO, "the view's file type is empty, so nothing can be written through it")
        return buffer

    def _advance(self, place: Place, size: int) -> int:
        """Move the pointer in use, and give the access's position in the view."""
        if place is Pointer.SHARED:
            return self.file.coordinator.advance(size // self.view.etype_size) * self.view.etype_size
        self.check_random_access()
        if not isinstance(place, Pointer):
            return self.position_of(place)
        if place is Pointer.UP_TO_END:
            if self.file.is_writable:
                self._worker.drain()
            size = self.file.available(self.view, self.position, size)
        self.position += size
        return self.position - size

    def _advance_in_order_of_rank(self, size: int) -> int:
        group = self.file.group
        sizes = [each for (each,) in group.allgather_ints(size)]
        (start,), *_ = group.allgather_ints(self._advance(Pointer.SHARED, sum(sizes)) if group.rank == 0 else 0)
        return start + sum(sizes[: group.rank])

    def _submit(self, access: Access) -> Future[int]:
        if access.direction is Direction.WRITE:
            return self._worker.submit(partial(self._move, access))
        return self._collective_reader.submit(partial(self._read_collectively, access, self._worker.pending))

    def _run(self, access: Access) -> int:
        return self._worker.run(partial(self._move, access))

    def _move(self, access: Access) -> int:
        direction, view, position, buffer = access
        with timed():
            if direction is Direction.WRITE:
                size = self.file.write(view, position, buffer.data)
                usage.written_bytes += size
            else:
                size = self.file.read(view, position, buffer.data)
                buffer.deliver(size)
        return size

    def _read_collectively(self, access: Access, earlier: list[Future[int]]) -> int:
        wait(earlier)
        with timed():
            size = self.file.read_collectively(access.view, access.position, access.buffer.data)
        if size is None:
            return self._run(access)
        access.buffer.deliver(size)
        return size
