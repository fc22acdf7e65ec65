"""Deals with files that are still open when a rank ends, for which the other ranks might wait for ever."""

import atexit
import sys
from functools import cache
from typing import TYPE_CHECKING

from mpi4py import MPI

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
    has_failed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
    # An unclosed file that was only read is harmless, unless this rank is leaving early.
    if harmful := [opening for opening in _open if opening.is_writable or has_failed]:

        def discard() -> None:
            for opening in harmful:
                opening.discard()

        loss = ", so what was written is dropped" if harmful[0].is_writable else ""
        abort(f"mpiloc: rank {harmful[0].group.rank} has ended without closing {harmful[0].location}{loss}", 1, discard)
    while _open:
        _open.pop().leave()
