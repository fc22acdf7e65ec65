"""Runs a file's requests in order on a thread, behind MPI's generalised requests."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from concurrent.futures import wait as wait_for
from contextlib import suppress

from mpi4py import MPI

# Gives the number of bytes moved.
Transfer = Callable[[], int]


class Worker:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1, "mpiloc-file")
        self._latest: Future[int] | None = None
        self._turn = threading.Lock()

    def run(self, transfer: Transfer) -> int:
        """Run on the caller's own thread, after all that was started before."""
        self.drain()
        return self._in_turn(transfer)

    def submit(self, transfer: Transfer) -> Future[int]:
        self._latest = self._pool.submit(self._in_turn, transfer)
        return self._latest

    def start(self, transfer: Transfer) -> MPI.Request:
        """Give a request that any of MPI's wait and test calls takes."""
        future = self.submit(transfer)
        request = MPI.Grequest.Start(lambda status: _report(future, status), None, None)
        # A handle of our own, since the caller's becomes null when it is waited for or freed.
        own = MPI.Grequest(request)
        future.add_done_callback(lambda _: own.Complete())
        return request

    def drain(self) -> None:
        if self._latest and not self._latest.done():
            wait_for([self._latest])

    def close(self) -> None:
        self._pool.shutdown()

    def _in_turn(self, transfer: Transfer) -> int:
        with self._turn:
            return transfer()


def fill_status(status: MPI.Status | None, size: int) -> None:
    if status is not None:
        status.Set_elements(MPI.BYTE, size)
        status.Set_cancelled(False)


def _report(future: Future[int], status: MPI.Status) -> None:
    try:
        fill_status(status, future.result())
    except MPI.Exception as error:
        # Only a number gets through MPI to the waiting caller, so the message is registered under a new one.
        # Of a long message the end is kept, since the cause follows the path.
        code = error.Get_error_class()
        with suppress(MPI.Exception):
            code = MPI.Add_error_code(code)
            MPI.Add_error_string(code, str(error)[-(MPI.MAX_ERROR_STRING // 2) :])
        raise MPI.Exception(code) from error
