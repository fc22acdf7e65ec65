"""The lock that keeps mpiloc's other writers from a target: an empty file, which its holder keeps fresh."""

import errno
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from mpiloc.runtime.timeouts import Timeout
from mpiloc.storage.locations import Location
from mpiloc.storage.protocol import Entry

POLL_SECONDS = 0.02

# Each with the process and the thread that hold it.
_held: set[tuple[Location, int, int]] = set()


def lock_beside(target: Location) -> Location:
    return target.parent / f".{target.name[:40]}.mpiloc-lock"


def lock_inside(directory: Location) -> Location:
    return directory / ".mpiloc-lock"


@contextmanager
def locked(lock: Location) -> Iterator[None]:
    """Wait for the lock, unless this thread holds it already."""
    holding = lock, os.getpid(), threading.get_ident()
    if holding in _held:
        yield
        return
    with _taken(lock):
        _held.add(holding)
        try:
            yield
        finally:
            _held.remove(holding)


@contextmanager
def _taken(lock: Location) -> Iterator[None]:
    """One that stays as it is for `Timeout.LOCK` is a killed writer's, and is broken."""
    patience = Timeout.LOCK.seconds
    _acquire(lock, patience)
    released = threading.Event()
    renewed = time.monotonic()

    def keep_fresh() -> None:
        nonlocal renewed
        while not released.wait(patience / 4) and time.monotonic() < renewed + patience:
            asked = time.monotonic()
            with suppress(OSError):
                lock.fs.touch(lock.path)
                renewed = asked

    with suppress(RuntimeError):  # Python 3.12 starts no thread at exit
        threading.Thread(target=keep_fresh, name="mpiloc-lock", daemon=True).start()
    try:
        yield
    finally:
        released.set()
        # After a longer stall, the lock may be another's.
        if time.monotonic() < renewed + patience:
            with suppress(OSError):
                lock.plain_fs.remove(lock.path)


@contextmanager
def locked_if_permitted(lock: Location) -> Iterator[None]:
    """A user who cannot create the lock cannot rename anything in its directory either."""
    with ExitStack() as held:
        try:
            held.enter_context(locked(lock))
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
                raise
        yield


def _acquire(lock: Location, patience: int) -> None:
    holder = None
    deadline = 0.0
    while True:
        with suppress(FileExistsError):
            lock.create_empty()
            return
        found = lock.find()
        if found != holder:
            holder = found
            deadline = time.monotonic() + patience
        elif holder and time.monotonic() > deadline:
            _break(lock, holder)
        time.sleep(POLL_SECONDS)


def _break(lock: Location, stale: Entry) -> None:
    """Under a lock of its own, or a second waiter would remove the one that the first has taken since."""
    with locked(lock.at(f"{lock.path}-break")):
        if lock.find() == stale:
            lock.fs.remove(lock.path)
