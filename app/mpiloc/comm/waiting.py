"""MPI's blocking calls spin, and take the core from any rank that shares it. These poll and sleep instead."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

from mpi4py import MPI

from mpiloc.runtime.threads import sleep

T = TypeVar("T")

LONGEST_PAUSE = 0.005
# Bytes move only while somebody polls, and between the ranks of one host only a few KiB a poll.
LONGEST_PAUSE_IN_TRANSFER = 0.0005
POLLS_IN_TRANSFER = 24
POLLS_IN_TRANSFER_ON_OWN_CORE = 400


class _Idle(threading.local):
    seconds = 0.0


_idle = _Idle()


@cache
def has_core_for_each_rank() -> bool:
    """Whether this host could run all the program's ranks at once."""
    return MPI.COMM_WORLD.Get_size() <= (os.cpu_count() or 1)


def polls_in_transfer() -> int:
    return POLLS_IN_TRANSFER_ON_OWN_CORE if has_core_for_each_rank() else POLLS_IN_TRANSFER


def threads_may_call_mpi() -> bool:
    return MPI.Query_thread() == MPI.THREAD_MULTIPLE


def poll(attempt: Callable[[], T | None], longest_pause: float = LONGEST_PAUSE) -> T:
    """Repeat until the result is true. Pauses grow with the wait, and so add about an eighth to it."""
    began = time.monotonic()
    while not (result := attempt()):
        sleep(min(longest_pause, (time.monotonic() - began) / 8))
    _idle.seconds += time.monotonic() - began
    return result


def idle_seconds() -> float:
    """Give how long this thread has waited for other ranks so far."""
    return _idle.seconds


def wait(requests: Sequence[MPI.Request]) -> None:
    poll(lambda: MPI.Request.Testall(requests))


def wait_for_transfer(requests: Sequence[MPI.Request]) -> None:
    """For messages whose other side is known to be there."""
    polls = range(polls_in_transfer())
    poll(lambda: any(MPI.Request.Testall(requests) for _ in polls), LONGEST_PAUSE_IN_TRANSFER)


def duplicate(comm: MPI.Intracomm) -> MPI.Intracomm:
    """Collective."""
    copy, request = comm.Idup()
    wait([request])
    return copy
