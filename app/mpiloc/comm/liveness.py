"""Notices a rank that has vanished, or whose host is cut off. MPI libraries wait for such a rank for ever.

The ranks form a ring of idle TCP connections. The kernel answers their keep-alive probes, so a rank that computes
for hours, even holding the GIL, is never taken for dead.
"""

import socket
import threading
import warnings
from collections.abc import Callable
from contextlib import closing, suppress

from mpiloc.comm.gate import Gate, connect_to_gate
from mpiloc.comm.group import Group
from mpiloc.errors import MpilocWarning
from mpiloc.runtime.threads import collector_paused
from mpiloc.runtime.timeouts import Timeout

_GOODBYE = b"."


class LivenessMonitor:
    """Making one is collective. Each rank watches the next, and calls `on_loss` from a thread with a message."""

    def __init__(self, group: Group, hosts: list[str], on_loss: Callable[[str], None]) -> None:
        self._to_watcher: socket.socket | None = None
        if group.size == 1:
            return
        watched = (group.rank + 1) % group.size
        one_host = len(set(hosts)) == 1
        with closing(Gate("127.0.0.1" if one_host else "")) as gate:
            port, token = group.allgather_ints(gate.port, gate.token)[watched]
            try:
                line = connect_to_gate("127.0.0.1" if one_host else hosts[watched], port, token)
                failed = False
            except OSError:
                failed = True
            if group.any(failed):
                if group.rank == 0:
                    problem = "the ranks cannot reach each other by TCP, so a lost node would hang this job"
                    warnings.warn(problem, MpilocWarning, 2)
                return
            self._to_watcher = gate.admitted()
        who = f"rank {watched} on {hosts[watched]}"
        _keep_alive(line, Timeout.HOST.seconds)
        threading.Thread(target=_watch, args=(line, who, on_loss), name="mpiloc-liveness", daemon=True).start()

    def release(self) -> None:
        """Tell the watcher that this rank may end from now on. Not collective."""
        if self._to_watcher:
            with suppress(OSError), self._to_watcher:
                self._to_watcher.sendall(_GOODBYE)


def _keep_alive(line: socket.socket, seconds: int) -> None:
    """Have so long a silence end the connection: a third of it passes before the first probe."""
    idle = max(1, seconds // 3)
    interval = max(1, seconds // 6)
    line.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    probes = {"TCP_KEEPIDLE": idle, "TCP_KEEPINTVL": interval, "TCP_KEEPCNT": max(1, (seconds - idle) // interval)}
    for name, value in probes.items():
        if hasattr(socket, name):
            line.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _watch(line: socket.socket, who: str, on_loss: Callable[[str], None]) -> None:
    with line:
        line.settimeout(None)
        try:
            if line.recv(1) == _GOODBYE:
                return
            problem = "has died"
        except OSError:
            problem = "no longer answers: its host is down or cut off"
        with collector_paused:
            on_loss(f"mpiloc: {who} {problem}")
