"""How the writers of one file find each other: their staging directories lie in one directory beside it.

Each shows that it lives in two ways, neither of which needs it to run: it listens on a port, and it holds HDFS's lease
on an empty file, whose name gives the port.
"""

import re
import socket
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from enum import Enum, auto
from functools import partial

from mpiloc.runtime import threads
from mpiloc.storage.commit import Staging
from mpiloc.storage.commit.locks import locked
from mpiloc.storage.commit.staging import hidden_sibling, maker_has_ended
from mpiloc.storage.locations import Location
from mpiloc.storage.protocol import Entry
from mpiloc.storage.synced.layout import hidden_for

WRITERS_NAME = re.compile(r"\..*\.writers-[0-9a-f]{16}", re.DOTALL)
CONNECT_SECONDS = 3
ACCEPT_SECONDS = 0.25
# A writer has long made its lease file by then, whatever the clocks' error.
OPENING_SECONDS = 3600

_LEASE_NAME = re.compile(r"writer-(.+)-(\d+)")


class Liveness(Enum):
    ALIVE = auto()
    # It does not answer, but its lease has not run out: it has just died, or a firewall is in the way.
    SILENT = auto()
    DEAD = auto()


def writers_directory(file: Location) -> Location:
    return file.at(hidden_for(file.path, "writers"))


def writers_lock(file: Location) -> AbstractContextManager[None]:
    """It guards the file's journal, and a closing writer's finding that it is the last. It comes before any other."""
    return locked(file.at(hidden_for(file.path, "writers") + ".mpiloc-lock"))


@contextmanager
def registered(file: Location) -> Iterator[Staging]:
    """Give a staging directory that the file's other writers can find, if they are the same user's."""
    shared = writers_directory(file)
    file.fs.makedirs(file.parent.path)
    with ExitStack() as signs:
        staging = _stage_in(shared, file)
        try:
            listener = signs.enter_context(socket.socket())
            is_shared = file.fs.is_shared(file.parent.path)
            listener.bind(("" if is_shared else "127.0.0.1", 0))
            listener.listen(socket.SOMAXCONN)
            listener.setblocking(False)
            with suppress(RuntimeError):  # Python 3.12 starts no thread at exit
                threads.on_helper(partial(_drop_connections, listener))
            host = socket.gethostname() if is_shared else "127.0.0.1"
            signs.enter_context(_leased(staging / f"writer-{host}-{listener.getsockname()[1]}"))
        except BaseException:
            staging.discard()
            raise
        yield staging


def _drop_connections(listener: socket.socket) -> None:
    """The kernel keeps only so many that nobody has accepted. It returns once the listener is closed."""
    while listener.fileno() >= 0:
        try:
            listener.accept()[0].close()
        except OSError:
            threads.sleep(ACCEPT_SECONDS)


def other_writers(file: Location, own: Staging | None = None) -> list[Entry]:
    """Give their staging directories, whether they live or not."""
    try:
        entries = file.fs.listdir(writers_directory(file).path)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
    return [entry for entry in entries if own is None or entry.path != own.directory.path]


def has_live_peer(file: Location, own: Staging | None) -> bool:
    """Only an answer counts. A writer that is overlooked may find the file put together, and then fails."""
    others = (entry for entry in other_writers(file, own) if not maker_has_ended(entry.name))
    leases = (_lease_in(file.at(entry.path)) for entry in others)
    return any(lease and _answers(lease) for lease in leases)


def remove_dead_writers(file: Location, own: Staging) -> None:
    for entry in other_writers(file, own):
        with suppress(OSError):
            if liveness(file.at(entry.path)) is Liveness.DEAD:
                Staging(file.at(entry.path)).discard()


def has_writers(file: Location) -> bool:
    """Tell whether any has left a sign, also one of another user's, which stages beside the file."""
    stem = hidden_sibling(file, "staging").name.rpartition("-")[0]
    beside = [file.at(entry.path) for entry in file.fs.listdir(file.parent.path) if entry.name.startswith(stem)]
    return bool(writers_directory(file).find()) or any(map(_may_be_open, beside))


def _may_be_open(staging: Location) -> bool:
    try:
        entry = staging.find()
        if entry is None or not entry.is_directory:
            return False
        staging.fs.listdir(staging.path)
    except PermissionError:
        return not maker_has_ended(staging.name)
    return _lease_in(staging) is not None and liveness(staging) is not Liveness.DEAD


def liveness(staging: Location) -> Liveness:
    if maker_has_ended(staging.name):
        return Liveness.DEAD
    lease = _lease_in(staging)
    if lease is None:
        entry = staging.find()
        if entry is None:
            return Liveness.DEAD
        staging.fs.listdir(staging.path)  # raises for another user's
        return Liveness.DEAD if time.time() - entry.modified / 1e9 > OPENING_SECONDS else Liveness.ALIVE
    if _answers(lease):
        return Liveness.ALIVE
    return Liveness.SILENT if lease.fs.is_leased(lease.path) else Liveness.DEAD


def _stage_in(shared: Location, file: Location) -> Staging:
    # The last writer to leave removes the directory, perhaps just now.
    for _ in range(3):
        try:
            shared.fs.makedirs(shared.path, 0o755)
            staging = Staging.beside(shared / file.name, shares_parent=True)
        except FileNotFoundError:
            continue
        except PermissionError:
            break
        if shared.fs.stat(shared.path).owner[0] == shared.fs.stat(staging.directory.path).owner[0]:
            return staging
        staging.discard()
        break
    return Staging.beside(file)


@contextmanager
def _leased(file: Location) -> Iterator[None]:
    holding = ExitStack()
    holding.enter_context(file.fs.create(file.path))
    try:
        yield
    finally:
        # Its directory has usually gone by now.
        with suppress(OSError):
            holding.close()


def _lease_in(staging: Location) -> Location | None:
    try:
        entries = staging.fs.listdir(staging.path)
    except (FileNotFoundError, PermissionError):
        return None
    return next((staging.at(entry.path) for entry in entries if _LEASE_NAME.fullmatch(entry.name)), None)


def _answers(lease: Location) -> bool:
    """The kernel takes the connection, even for a process that is stopped."""
    host, _, port = lease.name.removeprefix("writer-").rpartition("-")
    with suppress(OSError), socket.create_connection((host, int(port)), CONNECT_SECONDS):
        return True
    return False
