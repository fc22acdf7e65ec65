"""Notices a call that waits for a NameNode whose host is gone. The client itself would wait for minutes."""

import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from mpiloc.timeouts import Timeout

PROBE_SECONDS = 4

# For each thread that is in a call: since when, and the NameNodes that may answer it.
_calls: dict[int, tuple[float, Sequence[tuple[str, int]]]] = {}


@contextmanager
def calling(namenodes: Sequence[tuple[str, int]]) -> Iterator[None]:
    _calls[threading.get_ident()] = time.monotonic(), namenodes
    try:
        yield
    finally:
        _calls.pop(threading.get_ident(), None)


def lost_namenode() -> str | None:
    """Give a message if some call has stalled and none of its NameNodes takes a connection."""
    for began, namenodes in list(_calls.values()):
        if time.monotonic() - began > Timeout.NAMENODE.seconds and not any(map(_listens, namenodes)):
            return f"No answer from the NameNode at {' or '.join(f'{host}:{port}' for host, port in namenodes)}"
    return None


def _listens(address: tuple[str, int]) -> bool:
    with suppress(OSError), socket.create_connection(address, PROBE_SECONDS):
        return True
    return False
