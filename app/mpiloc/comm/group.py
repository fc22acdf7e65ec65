"""Collective operations on Python objects and on buffers of any size."""

import pickle
import struct
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from mpi4py import MPI

from mpiloc.comm import departures, exits
from mpiloc.comm.collectives import Collectives, duplicate_unless_left
from mpiloc.comm.waiting import wait_for_transfer
from mpiloc.errors import mark_echo
from mpiloc.sizes import GIB

T = TypeVar("T")

# Libraries older than MPI 4 count a message's bytes in 31 bits.
MESSAGE_BYTES = 1 * GIB
TRANSFER_TAG = 0
# So much of a broadcast goes along with its size, which for most values spares a second step.
_HEAD_BYTES = 1016
_HEAD = struct.Struct(f"q{_HEAD_BYTES}s")


class Group:
    """A private copy of a communicator. Making one, and every method, is collective."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        if comm == MPI.COMM_NULL:
            raise MPI.Exception(MPI.ERR_COMM)
        self._collectives = Collectives(comm)
        self.comm = self._collectives.comm
        self.rank = comm.Get_rank()
        self.size = comm.Get_size()
        self.host = MPI.Get_processor_name()
        prepare_for_failure(comm)

    def close(self) -> None:
        self._collectives.close()

    def barrier(self) -> None:
        self._collectives.wait(self.comm.Ibarrier())

    def allgather_ints(self, *numbers: int) -> list[tuple[int, ...]]:
        everyone = array("q", bytes(8 * len(numbers) * self.size))
        self._collectives.wait(self.comm.Iallgather(array("q", numbers), everyone))
        return list(zip(*[iter(everyone)] * len(numbers), strict=True))

    def any(self, flag: bool) -> bool:
        answer = array("i", [flag])
        self._collectives.wait(self.comm.Iallreduce(MPI.IN_PLACE, answer, MPI.MAX))
        return bool(answer[0])

    def broadcast(self, value: T, root: int = 0) -> T:
        pickled = pickle.dumps(value) if self.rank == root else b""
        head = bytearray(_HEAD.pack(len(pickled), pickled))
        self._collectives.wait(self.comm.Ibcast(head, root))
        size, start = _HEAD.unpack(head)
        data = bytearray(pickled or start).ljust(size, b"\0")
        wait_for_transfer([self.comm.Ibcast(piece, root) for piece in _messages(memoryview(data)[_HEAD_BYTES:])])
        return value if self.rank == root else pickle.loads(data)

    def gather(self, value: T) -> list[T]:
        """Give rank 0 everyone's value, and the others an empty list."""
        return [pickle.loads(data) for data in self.exchange({0: pickle.dumps(value)}).values()]

    def allgather(self, value: T) -> list[T]:
        return self.broadcast(self.gather(value))

    def scatter(self, values: Sequence[T]) -> T:
        """Give each rank its own of rank 0's values."""
        own: T = pickle.loads(self.exchange(dict(enumerate(map(pickle.dumps, values))) if self.rank == 0 else {})[0])
        return own

    def exchange(self, outgoing: Mapping[int, Any], allocate: Callable[[int], Any] = bytearray) -> dict[int, Any]:
        """Send a buffer to each rank named, and give what came, in order of sender. Empty ones are not sent."""
        sizes = array("q", (len(outgoing.get(rank, b"")) for rank in range(self.size)))
        self._collectives.wait(self.comm.Ialltoall(MPI.IN_PLACE, sizes))
        incoming = {rank: allocate(size) for rank, size in enumerate(sizes) if size and rank != self.rank}
        self.transfer({rank: data for rank, data in outgoing.items() if rank != self.rank}, incoming)
        return {rank: incoming.get(rank, outgoing.get(rank)) for rank, size in enumerate(sizes) if size}

    def transfer(self, outgoing: Mapping[int, Any], incoming: Mapping[int, Any]) -> None:
        """Send and receive buffers whose sizes both sides know. Only the ranks that are named take part."""
        requests = [
            self.comm.Irecv(piece, rank, TRANSFER_TAG) for rank, data in incoming.items() for piece in _messages(data)
        ]
        # Each rank begins with its next neighbour, so that they do not all crowd one link.
        for rank in sorted(outgoing, key=lambda rank: (rank - self.rank - 1) % self.size):
            requests += [self.comm.Isend(piece, rank, TRANSFER_TAG) for piece in _messages(outgoing[rank])]
        wait_for_transfer(requests)

    @contextmanager
    def sharing_errors(self) -> Iterator[None]:
        """If the block raises on any rank, raise the lowest such rank's error on all. It must not communicate."""
        failure = None
        try:
            yield
        except Exception as error:
            failure = error
        if self.any(failure is not None):
            first = self.allgather_ints(failure is not None).index((1,))
            agreed = self.broadcast(_portable(failure), first)
            assert agreed is not None
            raised = failure if failure and first == self.rank else agreed
            if self.rank != 0:
                mark_echo(raised)
            raise raised

    def from_root(self, compute: Callable[[], T]) -> T:
        """Let rank 0 alone compute, and give all the ranks its result or its error."""
        result: Any = None
        with self.sharing_errors():
            if self.rank == 0:
                result = compute()
        answer: T = self.broadcast(result)
        return answer

    def scatter_from_root(self, compute: Callable[[], Sequence[T]]) -> T:
        """Let rank 0 alone compute a value for each rank, and give each its own, or raise the error on all."""
        values: list[tuple[Any, Exception | None]] = []
        try:
            if self.rank == 0:
                values = [(value, None) for value in compute()]
        except Exception as error:
            self.scatter([(None, _portable(error))] * self.size)
            raise
        own: T
        own, failure = self.scatter(values)
        if failure:
            mark_echo(failure)
            raise failure
        return own


def prepare_for_failure(comm: MPI.Intracomm) -> None:
    """Collective. Once all the ranks have called it together, a program in which all of them fail needs no abort."""
    exits.unlink_shared_memory()
    if MPI.COMM_WORLD.Get_size() > 1:
        exits.observe_system_exit()
        departures.announce_at_finalize()
        if exits.failing_ranks is None and comm == MPI.COMM_WORLD:
            exits.failing_ranks = duplicate_unless_left(comm)


def _messages(buffer: Any) -> Iterator[list[Any]]:
    view = memoryview(buffer)
    for start in range(0, len(view), MESSAGE_BYTES):
        yield [view[start : start + MESSAGE_BYTES], MPI.BYTE]


def _portable(error: Exception | None) -> Exception | None:
    """An error that cannot travel would leave the other ranks waiting for it."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error
