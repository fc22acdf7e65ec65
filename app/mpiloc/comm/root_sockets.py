"""Calls to rank 0 over TCP, for an MPI library that only one thread may use. Arguments and results travel as JSON."""

import json
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import Any

from mpiloc.comm.gate import Port, connect_to_gate
from mpiloc.comm.group import Group
from mpiloc.errors import MpilocError


class RootSockets:
    """Making one is collective. A rank connects at its first call."""

    def __init__(self, group: Group) -> None:
        hosts = group.allgather(group.host)
        is_one_host = len(set(hosts)) == 1
        self._host = "127.0.0.1" if is_one_host else hosts[0]
        self._port = Port("127.0.0.1" if is_one_host else "") if group.rank == 0 else None
        self._port_and_token = group.broadcast((self._port.port, self._port.token) if self._port else (0, 0))
        # On rank 0 those of the others, and elsewhere this rank's own.
        self._lines: list[Connection] = []
        self._turn = threading.Lock()

    def call(self, name: str, arguments: tuple[Any, ...], *, waits: bool) -> Any:
        with self._turn:
            try:
                if not self._lines:
                    socket = connect_to_gate(self._host, *self._port_and_token)
                    socket.settimeout(None)
                    self._lines.append(Connection(socket.detach()))
                self._lines[0].send_bytes(json.dumps([name, arguments, waits]).encode())
                return json.loads(self._lines[0].recv_bytes()) if waits else None
            except (OSError, EOFError) as error:
                raise MpilocError(f"TCP does not reach rank 0 on {self._host}: {error}") from None

    def answer_waiting(self, handle: Callable[[str, tuple[Any, ...]], Any]) -> bool:
        """On rank 0. Tell whether there was anything to do."""
        assert self._port is not None
        if socket := self._port.admit(timeout=0):
            self._lines.append(Connection(socket.detach()))
        readable = wait(self._lines, 0)
        for line in [line for line in self._lines if line in readable]:
            try:
                name, arguments, waits = json.loads(line.recv_bytes())
            except (OSError, EOFError):
                self._lines.remove(line)
                line.close()
                continue
            answer = handle(name, tuple(arguments))
            if waits:
                line.send_bytes(json.dumps(answer).encode())
        return bool(socket or readable)

    def close(self) -> None:
        for line in self._lines:
            line.close()
        if self._port:
            self._port.close()
