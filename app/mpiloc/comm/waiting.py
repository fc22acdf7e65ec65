"""MPI's blocking calls spin, and take the core from any rank that shares it. These poll and sleep instead."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from mpi4py import MPI

T = TypeVar("T")

LONGEST_PAUSE = 0.005
# Bytes move only while somebody polls.
LONGEST_PAUSE_IN_TRANSFER = 0.0005


def poll(attempt: Callable[[], T | None], longest_pause: float = LONGEST_PAUSE) -> T:
    """Repeat until the result is true. Pauses grow with the wait, and so add about an eighth to it."""
    began = time.monotonic()
    while not (result := attempt()):
        time.sleep(min(longest_pause, (time.monotonic() - began) / 8))
    return result


def wait(requests: Sequence[MPI.Request], longest_pause: float = LONGEST_PAUSE) -> None:
    poll(lambda: MPI.Request.Testall(requests), longest_pause)


def duplicate(comm: MPI.Intracomm) -> MPI.Intracomm:
    """Collective."""
    copy, request = comm.Idup()
    wait([request])
    return copy
