"""Deals with files that are still open when a rank ends, for which the other ranks might wait for ever."""

import atexit
from functools import cache
from typing import TYPE_CHECKING

from mpi4py import MPI

from mpiloc.comm.exits import exit_status
from mpiloc.comm.failure import abort

if TYPE_CHECKING:
    from mpiloc.file.opening import Opening

_open: list["Opening"] = []


def watch(opening: "Opening") -> None:
    _install_hooks()
    _open.append(opening)


def forget(opening: "Opening") -> None:
    _open.remove(opening)


@cache
def _install_hooks() -> None:
    atexit.register(_end)
    # MPI_Finalize begins by deleting the attributes of COMM_SELF.
    MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=lambda *_: _end()), True)


def _end() -> None:
    if written := [opening for opening in _open if opening.is_writable]:

        def discard() -> None:
            for opening in written:
                opening.discard()

        problem = f"rank {MPI.COMM_WORLD.Get_rank()} has ended without closing {written[0].location}"
        abort(f"mpiloc: {problem}, so what was written is dropped", exit_status() or 1, discard, linger=True)
    # A rank that has failed waits for nobody.
    while _open and not exit_status():
        _open.pop().leave()
