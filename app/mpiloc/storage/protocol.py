"""What every back end offers. Failures are Python's own OSError classes, and name the path."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from mpiloc.storage.hosts import HostNames
from mpiloc.storage.versions import Version

# HDFS wants a block size to be a multiple of the bytes that one checksum covers.
BLOCK_SIZE_UNIT = 512

# Given an offset and a length, gives those bytes of a file that is being written.
Reread = Callable[[int, int], memoryview]


class Entry(NamedTuple):
    path: str
    is_directory: bool
    size: int
    block_size: int = -1
    replication: int = 0
    permission: int = 0
    # The user and the group.
    owner: tuple[str, str] = ("", "")
    # In nanoseconds.
    modified: int = 0
    # Zero on HDFS, whose client does not give a file's id.
    inode: int = 0

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def stamp(self) -> tuple[int, int, int]:
        """What changes when a file is written or replaced."""
        return self.inode, self.size, self.modified


class Block(NamedTuple):
    """A range of a file, and the hosts that hold a replica of it."""

    offset: int
    length: int
    hosts: tuple[str, ...]


class BlockId(NamedTuple):
    pool: str
    number: int
    stamp: int


@dataclass(frozen=True, eq=False)
class StoredFile:
    """All that a reader must know, so that one process can ask and many can read."""

    url: str
    size: int
    block_size: int = -1
    replication: int = 0
    # None where the file system cannot tell where the bytes lie.
    blocks: Sequence[Block] | None = None
    # One for each block, where replica files hold the file's own bytes.
    block_ids: Sequence[BlockId] | None = None
    # How many bytes at the end lie in a block that is still being written.
    unfinished: int = 0
    version: Version = Version()  # noqa: RUF009 - a tuple

    @property
    def is_striped(self) -> bool:
        return self.block_size > 0 and not self.url.startswith("hdfs:")

    def blocks_within(self, start: int, end: int) -> list[Block] | None:
        """Give the blocks that overlap `[start, end)`."""
        if self.blocks is None:
            return None
        first = bisect_right(self.blocks, start, key=lambda block: block.offset + block.length)
        return (
            list(self.blocks[first : bisect_left(self.blocks, end, key=lambda block: block.offset)])
            if start < end
            else []
        )


class ReadCount(NamedTuple):
    local: int = 0
    remote: int = 0

    @property
    def total(self) -> int:
        return self.local + self.remote


class Reader(Protocol):
    """Reads one file, for one thread at a time."""

    def read_into(self, offset: int, buffer: memoryview, horizon: int = 0) -> ReadCount:
        """Fill the buffer, short only at the file's end. The caller expects to read on to the offset `horizon`.

        The bytes are those of the version that was located. If that is gone, the error is ESTALE.
        """

    def close(self) -> None: ...


class Writer(Protocol):
    def write(self, data: bytes | memoryview) -> None: ...

    def sync(self) -> None:
        """Make what was written durable, and visible to new readers."""


class FileSystem(Protocol):
    def stat(self, path: str) -> Entry: ...

    def listdir(self, path: str) -> list[Entry]: ...

    def file_id(self, path: str) -> Hashable | None:
        """Give what every name of one file or directory has in common, or None if the file system does not tell."""

    def holds_home(self, path: str) -> bool:
        """Tell whether a directory is a user's home, or lies above one."""

    def locate(self, entry: Entry, hosts: HostNames | None) -> StoredFile:
        """Describe a file for reading; with `hosts`, also where its blocks lie, in those spellings."""

    def open(self, file: StoredFile, *, host: str, direct: bool = True) -> Reader:
        """Read as a process on `host`. Without `direct`, never from a replica's own file."""

    def create(
        self,
        path: str,
        *,
        replication: int | None = None,
        block_size: int | None = None,
        scratch: str | None = None,
        reread: Reread | None = None,
    ) -> AbstractContextManager[Writer]:
        """Write a new file in a directory that exists. If the block raises, the file is removed.

        `scratch` is a local directory for bytes that may have to be sent again, unless `reread` gives them.
        """

    def append(self, path: str) -> AbstractContextManager[Writer]:
        """Write on at the end of a file."""

    def check_access(self, path: str, *, write: bool) -> None:
        """Raise PermissionError unless this user may read the path, or write it."""

    def set_permission(self, path: str, permission: int) -> None: ...

    def set_owner(self, path: str, user: str | None, group: str | None) -> None: ...

    def concat(self, target: str, sources: Sequence[str]) -> None:
        """Move the bytes of the sources, which are not empty and lie beside the target, to the target's end."""

    def try_concat(self, target: str, sources: Sequence[str]) -> bool:
        """The same in one step. Give False, with nothing changed, where the file system cannot."""

    def makedirs(self, path: str, permission: int = 0o777) -> None:
        """Make a directory, with the permission less the umask, and any missing ones above it."""

    def rename(self, source: str, target: str, *, replace: bool = False) -> None:
        """Move in one step. With `replace`, a file may take another file's place."""

    def exchange(self, one: str, other: str) -> bool:
        """Let two paths trade places in one step. Give False where the file system cannot."""

    def remove(self, path: str) -> None:
        """Remove a file or a whole tree, if it is there."""
