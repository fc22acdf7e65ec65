"""A port that admits only connections that begin with its token.

Anybody can connect. So a thread accepts from the start, which keeps the listener's queue from filling, and holds
only a few connections that have sent nothing. A client whose connection is dropped for that tries again.
"""

import os
import selectors
import socket
from contextlib import suppress

from mpiloc.runtime.threads import on_helper
from mpiloc.runtime.timeouts import Timeout

CONNECT_SECONDS = 5
CONNECT_TRIES = 100
MOST_PENDING = 32
# So that a token fits a signed 64-bit integer.
_TOKEN_BYTES = 7
_WELCOME = b"+"


class Port:
    def __init__(self, address: str) -> None:
        self._listener = socket.create_server((address, 0), backlog=socket.SOMAXCONN)
        self.port: int = self._listener.getsockname()[1]
        self.token = int.from_bytes(os.urandom(_TOKEN_BYTES))
        self._pending: list[socket.socket] = []

    def admit(self, timeout: float | None = None) -> socket.socket | None:
        """Give the next connection that has sent the token, or None once nothing has come for so long."""
        while line := self._next_readable(timeout):
            if line is self._listener:
                self._accept()
            elif self._has_token(line):
                return line
        return None

    def close(self) -> None:
        for each in (self._listener, *self._pending):
            each.close()

    def _next_readable(self, timeout: float | None) -> socket.socket | None:
        """The pending connections come first, so that none is dropped with its token unread."""
        candidates = [*self._pending, self._listener]
        with selectors.PollSelector() as selector:
            for each in candidates:
                selector.register(each, selectors.EVENT_READ)
            readable = [key.fileobj for key, _ in selector.select(timeout)]
        return next((each for each in candidates if each in readable), None)

    def _accept(self) -> None:
        if len(self._pending) == MOST_PENDING:
            self._pending.pop(0).close()
        with suppress(ConnectionAbortedError):
            self._pending.append(self._listener.accept()[0])

    def _has_token(self, line: socket.socket) -> bool:
        self._pending.remove(line)
        with suppress(OSError):
            if line.recv(_TOKEN_BYTES) == self.token.to_bytes(_TOKEN_BYTES):
                line.sendall(_WELCOME)
                return True
        line.close()
        return False


class Gate(Port):
    """Admits one connection, on a thread."""

    def __init__(self, address: str) -> None:
        super().__init__(address)
        self._admitting = on_helper(self._admit_unless_closed)

    def admitted(self) -> socket.socket | None:
        """Give the connection, once the other side's `connect_to_gate` has returned."""
        return self._admitting.result()

    def close(self) -> None:
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._admitting.result()
        super().close()

    def _admit_unless_closed(self) -> socket.socket | None:
        with suppress(OSError):
            return self.admit()
        return None


def connect_to_gate(host: str, port: int, token: int) -> socket.socket:
    """Give a connection that the gate has admitted, or raise OSError."""
    for _ in range(CONNECT_TRIES):
        line = socket.create_connection((host, port), CONNECT_SECONDS)
        line.settimeout(Timeout.HOST.seconds)
        with suppress(ConnectionError):
            line.sendall(token.to_bytes(_TOKEN_BYTES))
            if line.recv(1) == _WELCOME:
                return line
        line.close()
    raise ConnectionError(f"{host} does not admit this rank")
