"""MPI's blocking calls spin, and take the core from any rank that shares it. These poll and sleep instead."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from mpi4py import MPI

T = TypeVar("T")

LONGEST_PAUSE = 0.005
# Bytes move only while somebody polls, and between the ranks of one host only a few KiB a poll.
LONGEST_PAUSE_IN_TRANSFER = 0.0005
POLLS_IN_TRANSFER = 24


def poll(attempt: Callable[[], T | None], longest_pause: float = LONGEST_PAUSE) -> T:
    """Repeat until the result is true. Pauses grow with the wait, and so add about an eighth to it."""
    began = time.monotonic()
    while not (result := attempt()):
        time.sleep(min(longest_pause, (time.monotonic() - began) / 8))
    return result


def wait(requests: Sequence[MPI.Request]) -> None:
    poll(lambda: MPI.Request.Testall(requests))


def wait_for_transfer(requests: Sequence[MPI.Request]) -> None:
    """For messages whose other side is known to be there."""
    poll(lambda: any(MPI.Request.Testall(requests) for _ in range(POLLS_IN_TRANSFER)), LONGEST_PAUSE_IN_TRANSFER)


def duplicate(comm: MPI.Intracomm) -> MPI.Intracomm:
    """Collective."""
    copy, request = comm.Idup()
    wait([request])
    return copy
