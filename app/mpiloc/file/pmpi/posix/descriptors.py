"""The descriptors that a program gets. src/posix/posix.h describes their three kinds.

Each file's has a lock on one byte. The kernel keeps that until the last duplicate is gone, in any process.
"""

import fcntl
import os
import re
import struct
import tempfile
from enum import IntEnum
from pathlib import Path

_LOCK = struct.Struct("hhqqi4x")
_FILE_ID = re.compile(r"mpiloc-file-\w{16}-(\w{16}) \(deleted\)$")
_DIRECTORY = re.compile(r".*?/mpiloc-directory-\w+/(\w+)(?:@([^/]*))?(.*) \(deleted\)", re.DOTALL)
# What a program may choose for a descriptor, besides its access mode.
STATUS_FLAGS = os.O_APPEND | os.O_NONBLOCK


class Kind(IntEnum):
    DIRECTORY = 61
    PLACEHOLDER = 62
    COPY = 63


class LocalFile:
    """A local file without a name. /proc still shows the name that it had, by which a request refers to it."""

    def __init__(self, descriptor: int, file_id: str) -> None:
        self.descriptor = descriptor
        self.id = file_id

    @classmethod
    def on_disk(cls, server: str) -> "LocalFile":
        file_id = os.urandom(8).hex()
        path = Path(tempfile.gettempdir(), f"mpiloc-file-{server}-{file_id}")
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        path.unlink()
        return cls(descriptor, file_id)

    @classmethod
    def sealed(cls, server: str, size: int) -> "LocalFile":
        """One that takes no room, and that nobody can change."""
        file_id = os.urandom(8).hex()
        descriptor = os.memfd_create(f"mpiloc-file-{server}-{file_id}", os.MFD_ALLOW_SEALING)
        os.ftruncate(descriptor, size)
        fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SHRINK)
        return cls(descriptor, file_id)

    @property
    def size(self) -> int:
        return os.fstat(self.descriptor).st_size

    def hand_out(self, kind: Kind, flags: int, slot: int) -> int:
        """Open it again, with the lock on the byte `slot`."""
        opened = os.open(f"/proc/self/fd/{self.descriptor}", flags & (os.O_ACCMODE | STATUS_FLAGS))
        lock = fcntl.F_RDLCK if flags & os.O_ACCMODE == os.O_RDONLY else fcntl.F_WRLCK
        fcntl.fcntl(opened, fcntl.F_OFD_SETLK, _LOCK.pack(lock, os.SEEK_SET, slot, 1, 0))
        fcntl.fcntl(opened, fcntl.F_SETSIG, kind)
        return opened

    def is_held(self, slot: int) -> bool:
        found = fcntl.fcntl(self.descriptor, fcntl.F_OFD_GETLK, _LOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, slot, 1, 0))
        return bool(_LOCK.unpack(found)[0] != fcntl.F_UNLCK)

    def is_mapped_by(self, process: int) -> bool:
        """On an overlay file system, a mapping does not keep its descriptor's lock."""
        try:
            return self.id.encode() in Path(f"/proc/{process}/maps").read_bytes()
        except OSError:
            return False

    def close(self) -> None:
        os.close(self.descriptor)


def file_id_in(link: str) -> str | None:
    match = _FILE_ID.search(link)
    return match and match[1]


def directory_for(scheme: str, authority: str | None, path: str) -> int:
    """Open a stand-in, whose own path spells the directory's. So it needs no table, and outlasts the server."""
    with tempfile.TemporaryDirectory(prefix="mpiloc-directory-") as top:
        stand_in = Path(top, scheme if authority is None else f"{scheme}@{authority}", path.lstrip("/"))
        stand_in.mkdir(parents=True)
        descriptor = os.open(stand_in, os.O_RDONLY | os.O_DIRECTORY)
    fcntl.fcntl(descriptor, fcntl.F_SETSIG, Kind.DIRECTORY)
    return descriptor


def directory_in(link: str) -> tuple[str, str | None, str] | None:
    """Give the arguments with which a stand-in was made."""
    match = _DIRECTORY.fullmatch(link)
    return match and (match[1], match[2], match[3] or "/")


def holding(data: bytes | memoryview) -> int:
    """Give a descriptor from which the program reads a long answer."""
    descriptor = os.memfd_create("mpiloc-answer")
    write_at(descriptor, data, 0)
    return descriptor


def write_at(descriptor: int, data: bytes | memoryview, offset: int) -> None:
    left = memoryview(data)
    while left:
        count = os.pwrite(descriptor, left, offset)
        left = left[count:]
        offset += count
