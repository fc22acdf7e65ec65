"""Deals with files that are still open when a rank ends, for which the other ranks might wait for ever."""

import atexit
from functools import cache

from mpi4py import MPI

from mpiloc.comm import departures
from mpiloc.comm.aborting import abort
from mpiloc.comm.exits import exit_status
from mpiloc.file.api.transfers import Transfers

_open: list[Transfers] = []


def watch(transfers: Transfers) -> None:
    _open.append(transfers)


def forget(transfers: Transfers) -> None:
    _open.remove(transfers)


@cache
def end_with_python() -> None:
    """A program in another language has libmpiloc call `end`."""
    atexit.register(lambda: end(exit_status()))
    # MPI_Finalize begins by deleting the attributes of COMM_SELF.
    MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=lambda *_: end(exit_status())), True)


def discard() -> None:
    for transfers in _open:
        transfers.file.discard()


def end(status: int) -> None:
    """End the job if a file is open for writing. Else rank 0 answers the others until they end too."""
    if written := [transfers.file for transfers in _open if transfers.file.is_writable]:
        problem = f"rank {MPI.COMM_WORLD.Get_rank()} has ended without closing {written[0].location}"
        abort(f"mpiloc: {problem}, so what was not synced is dropped", status or 1, discard, linger=True)
    # A rank that has failed waits for nobody.
    if status or not _open:
        return
    for transfers in _open:
        transfers.close()
    departures.announce()
    while _open:
        _open.pop().file.coordinator.close()
