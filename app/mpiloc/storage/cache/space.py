"""Keeps a host's cache within its size, however many processes fill it. Failures are OSErrors.

The files that were used longest ago go first, but none that has been used since this run began. So an input that is
larger than the cache keeps its first part, where plain LRU would drop each block just before its next use.
"""

import errno
import fcntl
import math
import os
import shutil
import struct
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mpiloc.storage.cache.entries import SOURCE, Entry, Key, create_private, disk_bytes

USAGE = "usage"
# A process that is stopped may be holding the lock.
LOCK_SECONDS = 5
# A count of all the files is followed by a pause so many times as long.
RECOUNT_PAUSE = 100
REMOVALS_AT_A_TIME = 256

_DIRECTORY_BYTES = disk_bytes(1)
# The two directories and `usage`.
_EMPTY_BYTES = 3 * _DIRECTORY_BYTES
# The bytes in use, all that were ever added, and the time before which nobody counts again. Their CRC-32 follows.
_USAGE = struct.Struct("<qqq")
_HOUR_NS = 3600 * 10**9


class Space:
    """`began` is the run's start. Its attributes change only under the lock, so threads may share it."""

    def __init__(self, root: Path, size: int | None, began: int) -> None:
        self._root = root
        self._size = size
        self._began = began
        self._used = self._added = self._recount_from = 0
        # The next to go comes last: of the entries, and of the files of the last entry.
        self._victims: list[Entry] | None = None
        self._doomed: list[str] = []

    def reserve(self, key: Key, url: str, number: int, size: int) -> int | None:
        """Give the descriptor of a new block's file, or None if there is no room. It counts from now on."""
        entry = Entry(self._root / key.entry)
        if entry.source()[0] != key.version:
            self.remove(entry, unless=key.version)
        entry_bytes = _DIRECTORY_BYTES + disk_bytes(len(os.fsencode(f"{key.version} {url}")))
        self._recount_if_short_of(disk_bytes(size) + entry_bytes)
        with self._locked() as usage:
            is_new = not entry.directory.exists()
            block = entry.block(key.version, number)
            entry.note_use()
            self._remove_file(block)
            needed = disk_bytes(size) + (entry_bytes if is_new else 0)
            if not self._make_room(needed):
                return None
            self._used += needed
            self._added += needed
            # First, so that a kill leaves too high a count and not too low a one.
            self._save(usage)
            if is_new:
                entry.create(key.version, url)
            descriptor = create_private(block)
            try:
                os.ftruncate(descriptor, size)
            except OSError:
                os.close(descriptor)
                raise
            return descriptor

    def release(self, block: Path) -> None:
        with self._locked():
            self._remove_file(block)

    def remove(self, entry: Entry, unless: str | None = None) -> None:
        """Remove an entry, unless it has that version by now."""
        with self._locked():
            if not os.path.lexists(entry.directory) or entry.source()[0] == unless:
                return
            retired = entry.retired()
        names = retired.names()
        for first in range(0, len(names), REMOVALS_AT_A_TIME):
            with self._locked():
                for name in names[first : first + REMOVALS_AT_A_TIME]:
                    self._remove_file(retired.directory / name)
        with self._locked():
            self._remove_entry(retired)

    def trim(self) -> None:
        """After the size has been lowered, or the disk has filled, even this run's own files must give way."""
        self._recount_if_short_of(0)
        with self._locked():
            if not self._make_room(0):
                self._victims = None
                self._evict(self._limit(), spared_from=math.inf)

    def used_and_limit(self) -> tuple[int, int]:
        used = self._count()
        with self._locked():
            return used, self._limit()

    def entries(self) -> list[Entry]:
        return [Entry(path) for path in self._root.iterdir() if path.name != USAGE]

    def _limit(self) -> int:
        if self._size is not None:
            return self._size
        return (shutil.disk_usage(self._root).free + self._used) // 2

    def _make_room(self, needed: int) -> bool:
        if self._used + needed <= self._limit():
            return True
        most = self._limit() - needed
        if most >= _EMPTY_BYTES or not needed:
            self._evict(most, spared_from=self._began)
        return self._used <= most

    def _evict(self, most: int, *, spared_from: float) -> None:
        if self._victims is None:
            self._victims = sorted(self.entries(), key=Entry.last_use, reverse=True)
        while self._used > most and self._victims:
            victim = self._victims[-1]
            if victim.last_use() >= spared_from:
                self._doomed = []
            elif self._doomed or self._doom_blocks(victim):
                self._remove_file(victim.directory / self._doomed.pop())
                continue
            else:
                self._remove_entry(victim)
            self._victims.pop()

    def _doom_blocks(self, victim: Entry) -> bool:
        """From the file's end, so that what stays of it is in long runs. Tell whether it has any."""
        self._doomed = sorted(set(victim.names()) - {SOURCE}, key=lambda name: (len(name), name))
        return bool(self._doomed)

    def _remove_file(self, path: Path) -> None:
        with suppress(FileNotFoundError):
            size = path.lstat().st_size
            path.unlink()
            self._used -= disk_bytes(size)

    def _remove_entry(self, entry: Entry) -> None:
        for name in entry.names():
            self._remove_file(entry.directory / name)
        try:
            entry.directory.rmdir()
        except FileNotFoundError:
            return
        except NotADirectoryError:
            entry.directory.unlink()
        self._used -= _DIRECTORY_BYTES

    def _recount_if_short_of(self, needed: int) -> None:
        """Kills, and whoever cleans the disk, leave the count too high. Counting takes too long to hold the lock."""
        began = time.time_ns()
        with self._locked():
            is_too_soon = 0 < self._recount_from - began < _HOUR_NS
            if is_too_soon or self._used + needed <= self._limit():
                return
            self._recount_from = began + _HOUR_NS // 60
            added_before = self._added
        counted = self._count()
        with self._locked():
            self._used = counted + max(0, self._added - added_before)
            self._recount_from = began + RECOUNT_PAUSE * (time.time_ns() - began)

    def _count(self) -> int:
        entries = self.entries()
        files = sum(disk_bytes(size) for entry in entries for _, size in entry.sizes())
        return _EMPTY_BYTES + len(entries) * _DIRECTORY_BYTES + files

    @contextmanager
    def _locked(self) -> Iterator[int]:
        usage = os.open(self._root / USAGE, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            _lock(usage)
            self._load(usage)
            yield usage
            self._save(usage)
        finally:
            # A child that was forked meanwhile would otherwise keep it.
            fcntl.flock(usage, fcntl.LOCK_UN)
            os.close(usage)

    def _load(self, usage: int) -> None:
        stored = os.pread(usage, _USAGE.size + 4, 0)
        if stored == _with_checksum(stored[: _USAGE.size].ljust(_USAGE.size)):
            self._used, self._added, self._recount_from = _USAGE.unpack_from(stored)
        else:
            self._used = self._count()

    def _save(self, usage: int) -> None:
        os.pwrite(usage, _with_checksum(_USAGE.pack(self._used, self._added, self._recount_from)), 0)


def _with_checksum(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(4, "little")


def _lock(usage: int) -> None:
    deadline = time.monotonic() + LOCK_SECONDS
    pause = 0.0001
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            fcntl.flock(usage, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        time.sleep(pause)
        pause = min(2 * pause, 0.01)
    raise TimeoutError(errno.ETIMEDOUT, "Another process keeps it locked")
