"""Ends all the ranks at once, with one message."""

import os
import sys
import time
from collections.abc import Callable
from typing import NoReturn

from mpi4py import MPI

from mpiloc.runtime import cleanup

LAUNCHER_SECONDS = 2


def abort(message: str, status: int, *clean_ups: Callable[[], None], linger: bool = False) -> NoReturn:
    """End all the ranks. `linger` leaves time for others that may be in the middle of the same clean-up."""
    cleanup.briefly(*clean_ups, *cleanup.registered())
    if message:
        print(message, file=sys.stderr, flush=True)
    sys.stdout.flush()
    # The launcher drops output that it has not yet passed on, and MPI would add lines of its own.
    time.sleep(1 if linger else 0.1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    MPI.COMM_WORLD.Abort(status)
    # MPICH only asks the launcher to end the job. On a node that is cut off, the launcher never hears it.
    time.sleep(LAUNCHER_SECONDS)
    os._exit(status)
