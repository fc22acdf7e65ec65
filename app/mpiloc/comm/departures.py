"""Lets a rank learn that another has ended, and will never join it in a collective call.

The news goes through the launcher's name service. Before the first job there is no private communicator, and a
message on one of the program's own could be taken by a receive with ANY_TAG. Importing this does not start MPI.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from mpiloc.runtime import launchers

# How many collective calls this rank has begun in each group that is open, by the group's id.
calls_in_group: dict[int, int] = {}

_process = os.getpid()
_suspensions: set[object] = set()


@cache
def announce_at_finalize() -> None:
    """Cover a program that calls MPI_Finalize itself, which begins by deleting the attributes of COMM_SELF."""
    from mpi4py import MPI

    def announce_unless_busy(*_: object) -> None:
        # HDF5 closes its files in a later callback. A file that stays open is announced by file/api/unclosed.py.
        if not calls_in_group:
            announce()

    MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=announce_unless_busy), True)


@cache
def announce() -> None:
    """Say that this rank begins no more collective calls. MPI must be running."""
    from mpi4py import MPI

    if os.getpid() == _process and (name := _service_name(MPI.COMM_WORLD.Get_rank())):
        with suppress(MPI.Exception):
            MPI.Publish_name(name, "0")
            for group_id, calls in list(calls_in_group.items()):
                MPI.Publish_name(f"{name}-{group_id}", str(calls))


def has_ended(world_rank: int, group_id: int | None) -> bool:
    """Whether a rank has ended before this one's latest call in a group; with no group, whether it has ended at all."""
    from mpi4py import MPI

    if _suspensions or not (name := _service_name(world_rank)):
        return False
    try:
        if group_id is None:
            return bool(MPI.Lookup_name(name))
        return int(MPI.Lookup_name(f"{name}-{group_id}")) < calls_in_group[group_id]
    except MPI.Exception:
        return False


@contextmanager
def suspended() -> Iterator[None]:
    """Ask the launcher nothing. On a host that is cut off, the question would block the call that ends the job."""
    _suspensions.add(suspension := object())
    try:
        yield
    finally:
        _suspensions.discard(suspension)


def _service_name(world_rank: int) -> str | None:
    """Give None where the name service cannot be used."""
    from mpi4py import MPI

    # A name that is not found is an error, which any other handler might make fatal.
    handlers = [MPI.COMM_WORLD.Get_errhandler(), MPI.COMM_SELF.Get_errhandler()]
    errors_return = all(handler == MPI.ERRORS_RETURN for handler in handlers)
    for handler in handlers:
        handler.free()
    # Jobs may share a name server. srun's get no name, since there a lookup that finds nothing crashes MPICH.
    if errors_return and MPI.COMM_WORLD.Get_size() > 1 and (job := launchers.job_name()):
        return f"mpiloc-{job}-{world_rank}"
    return None
