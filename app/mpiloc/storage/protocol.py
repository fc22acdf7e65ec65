"""What a back end offers: for reading, and for writing. Failures are Python's OSError classes, and name the path."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field, replace
from operator import add
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

from mpiloc.errors import MpilocError
from mpiloc.sizes import KIB
from mpiloc.storage.hosts import HostNames
from mpiloc.storage.versions import Version

if TYPE_CHECKING:
    from mpiloc.storage.synced.state import SyncedState

# HDFS wants a block size to be a multiple of the bytes that one checksum covers.
BLOCK_SIZE_UNIT = 512
STRIPE_UNIT = 64 * KIB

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
    # The journal's path, if the size and the time are those of a state that was synced there.
    journal: str = ""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def stamp(self) -> tuple[int, int, int]:
        """What changes when a file is written or replaced."""
        return self.inode, self.size, self.modified


# The entries that the mode does not hold, in order: `scope:type:name`, as in `access:user:bob`, and the rights' bits.
Acl = tuple[tuple[str, int], ...]


class Attributes(NamedTuple):
    """What a file or a directory has besides its content."""

    permission: int
    owner: tuple[str, str]
    acl: Acl = ()
    extended: tuple[tuple[str, bytes], ...] = ()
    # The policies that are in force there, its own or inherited.
    policies: tuple[tuple[str, str], ...] = ()


class Striping(NamedTuple):
    """ROMIO's hints `striping_factor` and `striping_unit`. Zero is what would be inherited, and -1 all targets."""

    factor: int = 0
    unit: int = 0

    def check(self) -> None:
        if self.factor < -1 or self.unit < 0 or self.unit % STRIPE_UNIT:
            raise MpilocError("striping_factor must be -1 or more, and striping_unit a multiple of 64KiB")


class Stripes(NamedTuple):
    """A range of a file whose stripes have one size."""

    start: int
    end: int
    unit: int


class Block(NamedTuple):
    """A range of a file, and the hosts that hold a replica of it."""

    offset: int
    length: int
    hosts: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Token:
    """A block access token. It is a secret, and so is never shown."""

    text: str = field(repr=False)


class BlockId(NamedTuple):
    pool: str
    number: int
    stamp: int
    token: Token | None = None


_NO_ID = BlockId("", 0, 0)
_SHORT_BLOCK_LIST = 16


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
    # After `around`: each block's number in the whole file, or None for a range whose blocks are left out.
    block_numbers: Sequence[int | None] | None = None
    # Its compression, or "" for none, if a format has looked into it.
    codec: str | None = None
    # The ranges, in order, that cross a block's edge and that one rank will read whole, if a format has looked into it.
    straddling: Sequence[tuple[int, int]] = ()
    # Where its bytes lie, if it has a journal.
    synced: "SyncedState | None" = None
    # In order, on a file system that stripes.
    stripes: Sequence[Stripes] = ()
    # Whether a byte that no block gives a host comes over the network.
    is_remote: bool = False
    # Whether a byte that is read neither directly nor by short circuit comes through a DataNode.
    has_datanodes: bool = False
    # Once the hosts' caches have been asked, and if they hold any of it: its ranges, with all their holders.
    cached_blocks: Sequence[Block] | None = None

    @property
    def placed_blocks(self) -> Sequence[Block] | None:
        """Where a planner may expect its bytes."""
        return self.cached_blocks or self.blocks

    def blocks_within(self, start: int, end: int) -> list[Block] | None:
        """Give the placed blocks that overlap `[start, end)`."""
        blocks = self.placed_blocks
        return None if blocks is None else [blocks[index] for index in overlapping(blocks, start, end)]

    def around(self, ranges: Iterable[tuple[int, int]]) -> Self:
        """Describe only the blocks of these ranges, and those that their readers look into: neighbours, and both ends.

        The rest of the file can still be read, through the DataNodes.
        """
        if self.cached_blocks:
            return replace(self, cached_blocks=None).around(ranges)
        blocks = self.blocks
        ids = self.block_ids or ()
        if blocks is None or len(blocks) <= _SHORT_BLOCK_LIST:
            return self
        kept = {0, len(blocks) - 1}
        for indices in (overlapping(blocks, *each) for each in ranges):
            kept.update(range(max(0, indices.start - 1), min(len(blocks), indices.stop + 1)))
        numbers: list[int | None] = []
        listed: list[Block] = []
        for number in sorted(kept):
            if number and number - 1 not in kept:
                end = listed[-1].offset + listed[-1].length
                numbers.append(None)
                listed.append(Block(end, blocks[number].offset - end, ()))
            numbers.append(number)
            listed.append(blocks[number])
        # An unfinished last block has no id.
        own_ids = [_NO_ID if number is None or number >= len(ids) else ids[number] for number in numbers]
        return replace(self, blocks=listed, block_ids=own_ids if ids else None, block_numbers=numbers, straddling=())

    def number_of(self, index: int) -> int | None:
        """Give the place in the whole file of one of `blocks`."""
        return index if self.block_numbers is None else self.block_numbers[index]


def overlapping(blocks: Sequence[Block], start: int, end: int) -> range:
    """Give the indices of the blocks that overlap `[start, end)`."""
    if start >= end:
        return range(0)
    first = bisect_right(blocks, start, key=lambda block: block.offset + block.length)
    return range(first, bisect_left(blocks, end, key=lambda block: block.offset))


class ReadCount(NamedTuple):
    """Each byte is local, remote or cached. Some of the local ones were read directly, or by short circuit."""

    local: int = 0
    remote: int = 0
    direct: int = 0
    short_circuit: int = 0
    cached: int = 0

    @property
    def total(self) -> int:
        return self.local + self.remote + self.cached

    def plus(self, other: "ReadCount") -> "ReadCount":
        return ReadCount(*map(add, self, other))


class Reader(Protocol):
    """Reads one file, for one thread at a time."""

    def read_into(self, offset: int, buffer: memoryview, read_ahead_end: int = 0) -> ReadCount:
        """Fill the buffer, short only at the file's end. The caller expects to read on to the offset `read_ahead_end`.

        The bytes are those of the version that was located. If that is gone, the error is ESTALE.
        """

    def close(self) -> None: ...


class Writer(Protocol):
    def write(self, data: bytes | memoryview) -> None: ...

    def sync(self) -> None:
        """Make what was written durable, and visible to new readers."""


class ReadableFileSystem(Protocol):
    """The methods that have a body are right for a service with one name for each file, which every host reaches."""

    # The `place_key`s of paths that may lead anywhere.
    opaque_keys: Sequence[Hashable] = ()

    def questions_at_once(self, path: str) -> int:
        """Tell how many questions about files near this one it answers in little more time than one."""
        return 8

    def log_in(self) -> None:
        """Raise PermissionError now, and not in the middle of a job, if this host lacks a Kerberos ticket."""

    def stat(self, path: str) -> Entry: ...

    def listdir(self, path: str) -> list[Entry]: ...

    def usage(self, path: str) -> tuple[int, int]:
        """Give the bytes of a file or a whole tree, and what they take on disk with all their replicas."""

    def locate(self, entry: Entry, hosts: HostNames | None, *, briefly: bool = False) -> StoredFile:
        """Describe a file for reading; with `hosts`, also where its blocks lie, in those spellings.

        Raise PermissionError unless this user may read it. `briefly` is for a file that is one of many, or is read
        at once: its reader may then take an append for a rewrite.
        """

    def locate_private(self, entry: Entry, hosts: HostNames) -> StoredFile:
        """The same for a finished file that nobody else can reach, whose version needs no watching."""
        return self.locate(entry, hosts)

    def open(self, file: StoredFile, *, host: str, direct: bool = True) -> Reader:
        """Read as a process on `host`. Without `direct`, never from a replica's own file."""

    def read_whole(self, path: str) -> bytes:
        """Read a small file that is never changed, in as few calls as may be."""
        file = self.locate(self.stat(path), None, briefly=True)
        content = bytearray(file.size)
        with closing(self.open(file, host="")) as reader:
            reader.read_into(0, memoryview(content))
        return bytes(content)

    def check_access(self, path: str, *, write: bool) -> None:
        """Raise PermissionError unless this user may read the path, or write it."""

    def is_same_here(self, file: StoredFile) -> bool:
        """Give False if this host has a file of its own under the name that another has located."""
        return True

    def is_link(self, path: str) -> bool:
        return False

    def real_path(self, path: str) -> str:
        return path

    def is_visible(self, path: str) -> bool:
        """Tell whether this host sees a directory that another has made."""
        return True

    def is_shared(self, path: str) -> bool:
        """Tell whether other hosts may use the same directory."""
        return True

    def owner_names(self, entry: Entry) -> tuple[str, str]:
        return entry.owner

    def for_object_store(self) -> tuple[str, dict[str, str]] | None:
        """Give an origin and settings for libraries that use Rust's object_store, if its own origin will not do."""
        return None

    def place_key(self, path: str) -> Hashable | None:
        """Give what all the names of one place share, if that is cheap to tell, or None if nothing is there."""
        return path

    def is_same_place(self, path: str, other: Self, other_path: str) -> bool:
        """`other` may be this file system under another authority."""
        return other is self and path == other_path


class FileSystem(ReadableFileSystem, Protocol):
    # Whether `concat` moves blocks and copies nothing. The files must then have one block size and replication.
    concats_blocks: bool

    def file_id(self, path: str) -> Hashable | None:
        """Give what every name of one file or directory has in common, or None if the file system does not tell."""

    def holds_home(self, path: str) -> bool:
        """Tell whether a directory is a user's home, or lies above one."""

    def capacity(self, path: str) -> tuple[int, int]:
        """Give the bytes that it has in all, and those that are free."""

    def set_striping(self, path: str, wanted: Striping) -> None:
        """Create a file with a layout, or give a directory one for its new files. Warn if that is not what results."""

    def create(
        self,
        path: str,
        *,
        replication: int | None = None,
        block_size: int | None = None,
        scratch: str | None = None,
        reread: Reread | None = None,
        like: str | None = None,
        durable: bool = False,
    ) -> AbstractContextManager[Writer]:
        """Write a new file in a directory that exists. If the block raises, the file is removed.

        `scratch` is a local directory for bytes that may have to be sent again, unless `reread` gives them.
        `like` is a file whose striping the new one takes, if it exists.
        `durable` includes a `flush`.
        """

    def append(self, path: str) -> AbstractContextManager[Writer]:
        """Write on at the end of a file."""

    def can_sync(self, path: str) -> bool:
        """Give False for an erasure-coded file or directory, where nothing is durable before a file is closed."""

    def is_leased(self, path: str) -> bool:
        """Tell whether a client that the NameNode has heard from in the last minute has an empty file open."""

    def attributes(self, path: str) -> Attributes: ...

    def set_attributes(self, path: str, wanted: Attributes) -> None:
        """Set those that this user may. Raise OSError if that leaves out the ACL."""

    def set_permission(self, path: str, permission: int) -> None: ...

    def is_pinned(self, path: str) -> bool:
        """Tell whether a directory may have what no user can give another, such as a quota or snapshots."""

    def touch(self, path: str, modified: int | None = None) -> None:
        """Set the modification time, in nanoseconds, or else to now."""

    def await_stable_stamp(self, entry: Entry) -> Entry:
        """Give a file's entry once its stamp will change with any further write, and not otherwise."""

    def flush(self, path: str) -> None:
        """Make a closed file, or a directory's names, outlast a crash of this host."""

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

    def remove_empty(self, path: str) -> None:
        """Remove a directory. Raise OSError if it holds anything."""

    def trash_root(self, path: str) -> str | None:
        """Give the directory that keeps what this user deletes at a path, or None where the trash is off."""

    def move_to_trash(self, source: str, target: str) -> None:
        """Rename, if this user may also delete all that the source holds."""
