"""Runs a file's requests in order on a thread, behind MPI's generalised requests.

Without MPI_THREAD_MULTIPLE a request runs at once, on the caller's thread.
"""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from concurrent.futures import wait as wait_for
from functools import partial

from mpi4py import MPI

from mpiloc.comm.waiting import threads_may_call_mpi
from mpiloc.file.errors import error_code
from mpiloc.runtime.threads import collector_paused, in_thread, run_into_future

# Gives the number of bytes moved.
Transfer = Callable[[], int]


class Worker:
    def __init__(self) -> None:
        # The first is under way.
        self._queue = deque[tuple[Transfer, Future[int]]]()
        self._queueing = threading.Lock()
        self._running: Future[None] | None = None
        self._latest: Future[int] | None = None
        self._turn = threading.Lock()

    def run(self, transfer: Transfer) -> int:
        """Run on the caller's own thread, after all that was started before."""
        self.drain()
        return self._in_turn(transfer)

    def submit(self, transfer: Transfer) -> Future[int]:
        outcome = self._latest = Future[int]()
        if not threads_may_call_mpi():
            run_into_future(partial(self._in_turn, transfer), outcome)
            return outcome
        with collector_paused, self._queueing:
            was_idle = not self._queue
            self._queue.append((transfer, outcome))
        if was_idle:
            self._running = in_thread(self._run_queue)
        return outcome

    @property
    def pending(self) -> list[Future[int]]:
        return [self._latest] if self._latest and not self._latest.done() else []

    def drain(self) -> None:
        if pending := self.pending:
            wait_for(pending)

    def close(self) -> None:
        """Wait until the last request has been completed."""
        if self._running:
            self._running.result()

    def _run_queue(self) -> None:
        has_more = True
        while has_more:
            transfer, outcome = self._queue[0]
            run_into_future(partial(self._in_turn, transfer), outcome)
            with self._queueing:
                self._queue.popleft()
                has_more = bool(self._queue)

    def _in_turn(self, transfer: Transfer) -> int:
        # A finalizer might use this file, and would wait for its turn for ever.
        with collector_paused, self._turn:
            return transfer()


def as_request(future: Future[int]) -> MPI.Request:
    """Give a request that any of MPI's wait and test calls takes."""
    request = MPI.Grequest.Start(lambda status: _report(future, status), None, None)
    # A handle of our own, since the caller's becomes null when it is waited for or freed.
    own = MPI.Grequest(request)
    future.add_done_callback(lambda _: own.Complete())
    return request


def fill_status(status: MPI.Status | None, size: int) -> None:
    if status is not None:
        status.Set_elements(MPI.BYTE, size)
        status.Set_cancelled(False)


def _report(future: Future[int], status: MPI.Status) -> None:
    try:
        fill_status(status, future.result())
    except MPI.Exception as error:
        raise MPI.Exception(error_code(error.Get_error_class(), str(error))) from error
