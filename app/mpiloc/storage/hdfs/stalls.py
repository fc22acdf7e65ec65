"""Gives up on a call that a lost NameNode or a frozen DataNode would hold for minutes, or for ever."""

import errno
import math
import socket
import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from typing import TypeVar

from mpiloc.runtime import cleanup
from mpiloc.runtime.threads import in_thread
from mpiloc.runtime.timeouts import Timeout
from mpiloc.storage.hdfs.failures import NameNodeUnreachable

T = TypeVar("T")

PROBE_SECONDS = 4
# So long after the NameNode was found lost, calls fail at once: most of them are the clean-up after that failure.
LOST_SECONDS = 5


class StallGuard:
    def __init__(self, namenodes: Sequence[tuple[str, int]]) -> None:
        self._namenodes = namenodes
        self._lost_until = 0.0

    def run(self, url: str, call: Callable[[], T], patience: float = math.inf) -> T:
        """Raise NameNodeUnreachable if the call stalls while no NameNode takes a connection.

        After `patience` seconds, a ConnectionError blames the DataNodes.
        """
        began = time.monotonic()
        calm = Timeout.NAMENODE.seconds
        if began < self._lost_until:
            raise self._lost(url)
        outcome = in_thread(call)
        try:
            while not wait([outcome], 1).done:
                waited = time.monotonic() - began
                if waited > calm and not self._any_listens() and not outcome.done():
                    self._lost_until = time.monotonic() + LOST_SECONDS
                    raise self._lost(url)
                if waited > patience:
                    problem = f"No answer from the DataNodes: a write has stood still for {patience} s"
                    raise ConnectionError(errno.EHOSTUNREACH, problem, url)
        except (KeyboardInterrupt, SystemExit):
            # A rename that is under way must not come after the clean-up.
            wait([outcome], cleanup.PATIENCE_SECONDS)
            raise
        return outcome.result()

    def _any_listens(self) -> bool:
        # In threads, since a socket's time-out does not cover the look-up of a name.
        probes = [in_thread(partial(_listens, address)) for address in self._namenodes]
        return any(probe.result() for probe in wait(probes, PROBE_SECONDS).done)

    def _lost(self, url: str) -> NameNodeUnreachable:
        addresses = " or ".join(f"{host}:{port}" for host, port in self._namenodes)
        return NameNodeUnreachable(errno.EHOSTUNREACH, f"No answer from the NameNode at {addresses}", url)


def _listens(address: tuple[str, int]) -> bool:
    with suppress(OSError), socket.create_connection(address, PROBE_SECONDS):
        return True
    return False
