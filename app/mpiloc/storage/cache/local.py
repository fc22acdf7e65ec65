"""This host's cache. A fault of its own is a warning, and then costs only misses."""

import errno
import os
import socket
import stat
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from mpiloc.errors import MpilocWarning, describe
from mpiloc.storage.cache.entries import CHECKSUM_BYTES, FORMAT_VERSION, Entry, Key, read_block, write_block
from mpiloc.storage.cache.settings import CacheSettings
from mpiloc.storage.cache.space import Space
from mpiloc.storage.posix.mounts import is_network

# A key's place in a list, and the numbers of the first block of a run and of the one after it.
Run = tuple[int, int, int]

# After a fault nothing is stored for so long.
PAUSE_SECONDS = 60


class Cache:
    """One for each run. What the run has used is not evicted for it.

    With `is_one_pass`, a block that this host has fetched since the run began does not count as cached.
    """

    def __init__(self, settings: CacheSettings, *, is_one_pass: bool = False) -> None:
        self.settings = settings
        self.is_one_pass = is_one_pass
        self.began = time.time_ns()
        # What it was given, and had no room for.
        self.refused_bytes = 0
        self._root = Path(settings.directory, f"mpiloc-cache-{os.geteuid()}", f"v{FORMAT_VERSION}")
        self._space = Space(self._root, settings.size, self.began)
        self._paused_until = 0.0
        self._is_usable = False
        with self._warning_of_faults():
            self._prepare()

    def read(self, key: Key, number: int, into: memoryview) -> int | None:
        """Give the time at which the block was stored, or None for a miss."""
        if not self._is_usable:
            return None
        try:
            return read_block(self._entry(key).block(key.version, number), into)
        except OSError:
            return None

    def store(self, key: Key, url: str, number: int, data: memoryview) -> None:
        is_stored = False
        if time.monotonic() >= self._paused_until:
            with self._warning_of_faults():
                is_stored = self._store(key, url, number, data)
        if not is_stored:
            self.refused_bytes += len(data)

    def note_use(self, key: Key) -> None:
        if self._is_usable:
            self._entry(key).note_use()

    def runs_of(self, keys: Sequence[Key | None]) -> list[Run]:
        """Give what it holds of these files, which then count as used."""
        if not self._is_usable:
            return []
        entries = [(place, key, self._entry(key)) for place, key in enumerate(keys) if key]
        for _, _, entry in entries:
            entry.note_use()
        with self._warning_of_faults():
            self._space.trim()
        runs: list[Run] = []
        with self._warning_of_faults():
            for place, key, entry in entries:
                runs += ((place, first, stop) for first, stop in _runs_in(entry.numbers(key.version)))
        return runs

    def contents(self) -> Iterator[tuple[Entry, str, int]]:
        """Give each entry with its URL and the bytes of its blocks. Raise OSError if the disk fails."""
        if not self._is_usable:
            return
        for entry in self._space.entries():
            version, url = entry.source()
            sizes = (size - CHECKSUM_BYTES for name, size in entry.sizes() if name.startswith(f"{version}."))
            yield entry, url, sum(sizes)

    def remove(self, entry: Entry) -> None:
        self._space.remove(entry)

    def used_and_limit(self) -> tuple[int, int]:
        return self._space.used_and_limit() if self._is_usable else (0, 0)

    def _entry(self, key: Key) -> Entry:
        return Entry(self._root / key.entry)

    def _store(self, key: Key, url: str, number: int, data: memoryview) -> bool:
        if not self._is_usable:
            self._prepare()
        descriptor = self._space.reserve(key, url, number, len(data) + CHECKSUM_BYTES)
        if descriptor is None:
            return False
        block = self._entry(key).block(key.version, number)
        try:
            write_block(descriptor, block, data)
        except OSError:
            with suppress(OSError):
                self._space.release(block)
            raise
        return True

    def _prepare(self) -> None:
        directory = Path(self.settings.directory)
        directory.mkdir(parents=True, exist_ok=True)
        if is_network(directory.stat().st_dev):
            raise OSError(errno.EREMOTE, "It is on a network file system, and not on this host's own disk")
        own = self._root.parent
        own.mkdir(0o700, exist_ok=True)
        status = own.lstat()
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
            raise PermissionError(errno.EACCES, "It is not this user's own directory", str(own))
        own.chmod(0o700)
        self._root.mkdir(0o700, exist_ok=True)
        self._is_usable = True

    @contextmanager
    def _warning_of_faults(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._paused_until = time.monotonic() + PAUSE_SECONDS
            # Whoever cleans the disk may have removed the directory.
            self._is_usable &= self._root.is_dir()
            place = f"the cache in {self.settings.directory} on {socket.gethostname()}"
            warnings.warn(f"{place} stores nothing for now: {describe(error)}", MpilocWarning, 2)


@cache
def cache_of_process(settings: CacheSettings) -> Cache:
    """Outside a job, the run is the whole process."""
    return Cache(settings)


def _runs_in(numbers: Iterable[int]) -> list[tuple[int, int]]:
    runs: list[tuple[int, int]] = []
    for number in numbers:
        first = runs.pop()[0] if runs and runs[-1][1] == number else number
        runs.append((first, number + 1))
    return runs
