"""The files of one cached file. Failures are OSErrors."""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from isal.isal_zlib import crc32

from mpiloc.sizes import KIB, MIB
from mpiloc.storage.protocol import StoredFile

FORMAT_VERSION = 1
BLOCK_BYTES = 1 * MIB
CHECKSUM_BYTES = 4
SOURCE = "source"

# What a file takes on disk is rounded up to this, and its name takes a little of its directory.
_DISK_BLOCK_BYTES = 4 * KIB
_NAME_BYTES = 128


class Key(NamedTuple):
    """One version of one file."""

    entry: str
    version: str

    @classmethod
    def of(cls, file: StoredFile) -> Self | None:
        """Give None for a file whose versions cannot be told apart, or that must not be cached."""
        content_id = file.version.content_id
        return cls(_digest(url_of(file)), _digest(f"{file.size} {content_id}")) if content_id else None


def url_of(file: StoredFile) -> str:
    return file.version.real_url or file.url


class Entry:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def source(self) -> tuple[str, str]:
        """Give the version and the URL, which are empty if the entry is missing or damaged."""
        try:
            version, _, url = os.fsdecode((self.directory / SOURCE).read_bytes()).partition(" ")
        except (FileNotFoundError, NotADirectoryError):
            return "", ""
        return (version, url) if _digest(url) == self.directory.name else ("", "")

    def create(self, version: str, url: str) -> None:
        self.directory.mkdir(0o700)
        with os.fdopen(create_private(self.directory / SOURCE), "wb") as file:
            file.write(os.fsencode(f"{version} {url}"))
        self.note_use()

    def retired(self) -> "Entry":
        """Free the name at once. What a kill leaves under the new one is the first to be evicted."""
        retired = Entry(self.directory.rename(self.directory.with_name(f"old-{os.urandom(8).hex()}")))
        with suppress(OSError):
            os.utime(retired.directory / SOURCE, (0, 0))
        return retired

    def note_use(self) -> None:
        # The kernel's own time of a change may be a tick behind.
        now = time.time_ns()
        with suppress(OSError):
            os.utime(self.directory / SOURCE, ns=(now, now))

    def last_use(self) -> int:
        try:
            return (self.directory / SOURCE).stat().st_mtime_ns
        except OSError:
            return 0

    def block(self, version: str, number: int) -> Path:
        return self.directory / f"{version}.{number}"

    def numbers(self, version: str) -> list[int]:
        """Give those of the blocks that are there, in order."""
        names = (name.partition(".") for name in self.names())
        return sorted(int(number) for own, _, number in names if own == version and number.isdecimal())

    def names(self) -> list[str]:
        try:
            return os.listdir(self.directory)  # noqa: PTH208 - there may be a million
        except (FileNotFoundError, NotADirectoryError):
            return []

    def sizes(self) -> Iterator[tuple[str, int]]:
        """Give each file's name and size."""
        for name in self.names():
            with suppress(FileNotFoundError):
                yield name, (self.directory / name).lstat().st_size


def read_block(block: Path, into: memoryview) -> int | None:
    """Give the time at which it was written, or None unless it is whole, intact and this user's."""
    checksum = bytearray(CHECKSUM_BYTES)
    descriptor = os.open(block, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        status = os.fstat(descriptor)
        count = os.readv(descriptor, [into, checksum])
    finally:
        os.close(descriptor)
    is_whole = count == status.st_size == len(into) + CHECKSUM_BYTES
    is_intact = is_whole and status.st_uid == os.geteuid() and checksum == _checksum(block, into)
    return status.st_mtime_ns if is_intact else None


def write_block(descriptor: int, block: Path, data: memoryview) -> None:
    """It closes the descriptor. A block that is not finished fails its checksum, so it needs no rename."""
    with os.fdopen(descriptor, "wb") as file:
        file.write(data)
        file.write(_checksum(block, data))
        file.flush()
        now = time.time_ns()
        os.utime(descriptor, ns=(now, now))


def create_private(path: Path) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)


def disk_bytes(size: int) -> int:
    """Give what a file of this size counts as. A directory counts as a file of one byte."""
    return -(-size // _DISK_BLOCK_BYTES) * _DISK_BLOCK_BYTES + _NAME_BYTES


def _checksum(block: Path, data: memoryview) -> bytes:
    """It covers the block's name too, so that one in another's place fails."""
    name = f"{block.parent.name}/{block.name}".encode()
    return crc32(data, crc32(name)).to_bytes(CHECKSUM_BYTES, "little")


def _digest(text: str) -> str:
    return hashlib.blake2b(os.fsencode(text), digest_size=12).hexdigest()
