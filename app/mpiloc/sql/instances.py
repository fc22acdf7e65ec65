"""DuckDB instances that read no file but ours, and spill into a private directory.

Starting one takes as long as a small query, so the last is kept for the process's next job.
"""

import atexit
import fcntl
import os
import secrets
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from mpiloc.errors import MpilocError
from mpiloc.formats import duck
from mpiloc.sql.split_files import SplitFileSystem

_SECONDS_BEFORE_SWEEPING = 3600


class Limits(NamedTuple):
    threads: int
    memory: int
    scratch: Path


class Instance:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.directory = limits.scratch / f"{_prefix()}{secrets.token_hex(8)}"
        self.files = SplitFileSystem()
        self.has_spilled = False
        self.connection = duck.connect(
            threads=limits.threads, memory_limit=f"{limits.memory}B", temp_directory=str(self.directory)
        )
        self.connection.register_filesystem(self.files)
        ((self.own_zone,),) = self.connection.execute("SELECT current_setting('TimeZone')").fetchall()
        settings = {
            # Parquet's statistics leave NaN out.
            "parquet_can_have_nan": True,
            # The index lies at a file's end, on other hosts.
            "parquet_use_page_index": False,
            "enable_external_file_cache": False,
            "enable_geoparquet_conversion": False,
            "allowed_directories": f"[{duck.literal(self.files.ROOT)}, {duck.literal(str(self.directory))}]",
            "enable_external_access": False,
        }
        self.connection.execute("; ".join(f"SET {name} = {value}" for name, value in settings.items()))
        self._pid = os.getpid()
        self._is_open = True

    def serves(self, limits: Limits) -> bool:
        return self._is_open and limits == self.limits and os.getpid() == self._pid

    def close(self) -> None:
        self._is_open = False
        self.connection.close()


# The latest job's instance stays here to the end, even if it is closed. Or a daemon thread might collect it while
# Python ends, and DuckDB's destructor, which lets go of the GIL, would abort the process.
_idle: list[Instance] = []


@contextmanager
def borrowed(limits: Limits) -> Iterator[Instance]:
    """Its directory exists in this block. Raise MpilocError if that cannot be made."""
    instance = None
    with suppress(IndexError):
        instance = _idle.pop()
    if not (instance and instance.serves(limits)):
        _sweep(limits.scratch)
        instance = Instance(limits)
    with _keeping(instance), _private_directory(instance.directory), ExitStack() as closing:
        closing.callback(instance.close)
        yield instance
        if not instance.has_spilled and limits.threads == 1:
            closing.pop_all()


@contextmanager
def _keeping(instance: Instance) -> Iterator[None]:
    try:
        yield
    finally:
        _idle[:] = [instance]


@atexit.register
def _close_idle() -> None:
    """Python may no longer be whole when it would drop the database itself."""
    for instance in _idle:
        instance.close()


def _prefix() -> str:
    return f"mpiloc-spill-{socket.gethostname()}-{os.getuid()}-"


def _sweep(scratch: Path) -> None:
    """DuckDB's files outlast a kill. So each directory is locked, and a later job removes those that are not."""
    for other in scratch.glob(f"{_prefix()}*"):
        with suppress(OSError), _locked(other):
            # An empty one may be about to be locked.
            if any(other.iterdir()) or time.time() > other.stat().st_mtime + _SECONDS_BEFORE_SWEEPING:
                shutil.rmtree(other)


@contextmanager
def _private_directory(directory: Path) -> Iterator[None]:
    try:
        directory.mkdir(0o700)
    except OSError as error:
        problem = f"{socket.gethostname()} cannot write to --spill-dir {directory.parent}"
        raise MpilocError(f"{problem}: {error.strerror}") from None
    with ExitStack() as held:
        # Where there are no locks, no job removes another's directory either.
        with suppress(OSError):
            held.enter_context(_locked(directory, waits=True))
        held.callback(shutil.rmtree, directory, ignore_errors=True)
        yield


@contextmanager
def _locked(directory: Path, *, waits: bool = False) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if waits else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
