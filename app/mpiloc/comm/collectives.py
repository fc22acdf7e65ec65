"""Waits for collective calls, and ends the job if a rank has ended instead of making one."""

import os
import time
from array import array

from mpi4py import MPI

from mpiloc.comm import departures
from mpiloc.comm.aborting import abort
from mpiloc.comm.waiting import poll, wait

# How often a rank that waits asks whether the next one has ended.
CHECK_SECONDS = 1


class Collectives:
    """A private copy of a communicator, with a count of the collective calls on it. Making one is collective."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        self.comm = duplicate_unless_left(comm)
        group_id = array("q", os.urandom(8))
        wait([self.comm.Ibcast(group_id)])
        self._id = abs(group_id[0])
        departures.calls_in_group[self._id] = 0

    def wait(self, request: MPI.Request) -> None:
        departures.calls_in_group[self._id] += 1
        _wait_unless_left(request, self.comm, self._id)

    def close(self) -> None:
        del departures.calls_in_group[self._id]
        self.comm.Free()


def duplicate_unless_left(comm: MPI.Intracomm) -> MPI.Intracomm:
    """Collective. Another collective call must follow, so that no rank can rightly end while one is still here."""
    copy, request = comm.Idup()
    _wait_unless_left(request, comm, None)
    return copy


def _wait_unless_left(request: MPI.Request, comm: MPI.Intracomm, group_id: int | None) -> None:
    while not _completes_within(request, CHECK_SECONDS):
        watched = _next_in_world(comm)
        if watched != MPI.UNDEFINED and departures.has_ended(watched, group_id):
            abort(
                f"mpiloc: rank {watched} has ended, but rank {MPI.COMM_WORLD.Get_rank()} waits for it in a collective "
                "call: all the ranks must make it, or those that do need a communicator of their own",
                1,
            )


def _completes_within(request: MPI.Request, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    # A test that takes a message in leaves the next step of a collective call to the test after it.
    poll(lambda: request.Test() or request.Test() or time.monotonic() > deadline)
    return request.Test()


def _next_in_world(comm: MPI.Intracomm) -> int:
    """Give the next rank's number in COMM_WORLD, or MPI.UNDEFINED if it belongs to another world."""
    members = comm.Get_group()
    (world_rank,) = members.Translate_ranks([(comm.Get_rank() + 1) % comm.Get_size()])
    members.Free()
    return world_rank
