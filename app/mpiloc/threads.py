"""Threads that a failing program need not wait for."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


def in_thread(call: Callable[[], T]) -> Future[T]:
    outcome = Future[T]()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    # At exit a new thread would never run, or Python refuses to start it.
    if not sys.is_finalizing():
        with suppress(RuntimeError):
            # Not a pool's thread, since Python would wait for that at exit.
            threading.Thread(target=run, name="mpiloc-call", daemon=True).start()
            return outcome
    run()
    return outcome
