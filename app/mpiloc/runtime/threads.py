"""Helper threads, which a failing program need not wait for, and on which no garbage is collected.

Python's collector runs on whichever thread happens to allocate, and calls the program's finalizers there. One of those
may want a lock whose holder is waiting for that very thread: h5py holds such a lock around every call. So the collector
is paused while a helper is at work.
"""

import gc
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ContextDecorator, suppress
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

# Starting a thread for each MiB that is written would take a tenth of the writer's time.
MOST_IDLE = 4
# How many new objects may wait for the collector while a helper is stuck, or helpers overlap without a break.
MOST_UNCOLLECTED = 100_000
_NEVER = 2**31 - 1

_Inbox = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]
_idle: list[_Inbox] = []
_helpers: set[int] = set()


class _CollectorPause(ContextDecorator):
    """Pauses add up, and any thread may end one. They set the threshold, which leaves `gc.disable` to the program."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._count = 0
        self._threshold = gc.get_threshold()[0]

    def __enter__(self) -> None:
        self.add(1)

    def __exit__(self, *_: object) -> None:
        self.add(-1)

    def add(self, change: int) -> None:
        """A helper that has ended its pause must allocate nothing more, since a collection may be due."""
        # Even taking the lock allocates.
        is_enabled = gc.isenabled()
        if is_enabled:
            gc.disable()
        try:
            with self._lock:
                self._count = max(0, self._count + change)
                if (threshold := gc.get_threshold()[0]) != _NEVER:
                    self._threshold = threshold
                gc.set_threshold(_NEVER if self._count else self._threshold)
        finally:
            if is_enabled:
                gc.enable()

    def end_all(self) -> None:
        self._lock = threading.RLock()
        self.add(-self._count)


collector_paused = _CollectorPause()
os.register_at_fork(after_in_child=collector_paused.end_all)
os.register_at_fork(after_in_child=_idle.clear)
os.register_at_fork(after_in_child=_helpers.clear)


def in_thread(call: Callable[[], T]) -> Future[T]:
    """At exit another thread would never run, or Python refuses to start it. Then the call runs on this one."""
    if not sys.is_finalizing():
        with suppress(RuntimeError):
            return on_helper(call)
    outcome = Future[T]()
    run_into_future(call, outcome)
    return outcome


def on_helper(call: Callable[[], T]) -> Future[T]:
    """Raise RuntimeError if no thread can start. A call that lasts long must spend its idle time in `sleep`."""
    if gc.get_count()[0] > MOST_UNCOLLECTED and gc.isenabled() and threading.get_ident() not in _helpers:
        gc.collect(1)
    outcome = Future[T]()
    collector_paused.add(1)
    try:
        _free_thread().put((call, outcome))
    except RuntimeError:
        collector_paused.add(-1)
        raise
    return outcome


def sleep(seconds: float) -> None:
    """While a helper sleeps, the program's own threads may collect garbage."""
    if threading.get_ident() not in _helpers:
        time.sleep(seconds)
        return
    collector_paused.add(-1)
    time.sleep(seconds)
    collector_paused.add(1)


def run_into_future(call: Callable[[], T], outcome: Future[T]) -> None:
    try:
        outcome.set_result(call())
    except BaseException as error:
        outcome.set_exception(error)


def _free_thread() -> _Inbox:
    with suppress(IndexError):
        return _idle.pop()
    inbox = _Inbox()
    # Not a pool's thread, since Python would wait for that at exit.
    threading.Thread(target=_serve, args=[inbox], name="mpiloc-call", daemon=True).start()
    return inbox


def _serve(inbox: _Inbox) -> None:
    """Each call comes with a pause of the collector, which ends here."""
    _helpers.add(threading.get_ident())
    run_into_future(*inbox.get())
    while len(_idle) < MOST_IDLE:
        _idle.append(inbox)
        collector_paused.add(-1)
        run_into_future(*inbox.get())
    _helpers.remove(threading.get_ident())
    collector_paused.add(-1)
