"""Makes, lists and removes directories as POSIX does."""

import errno
import os
import struct

from mpiloc.file.pmpi.posix.errors import Refusal
from mpiloc.file.pmpi.posix.names import inode_of
from mpiloc.storage import Entry, Location
from mpiloc.storage.commit.staging import hidden_sibling, is_bookkeeping

_DIRENT = struct.Struct("=QqHB")
_DT_DIR = 4
_DT_REG = 8


def make(location: Location, permission: int) -> None:
    """Of several ranks exactly one succeeds, since only a rename refuses a name that is taken."""
    location.fs.stat(location.parent.path)
    staged = hidden_sibling(location, "staging")
    location.fs.makedirs(staged.path, permission)
    try:
        location.fs.rename(staged.path, location.path)
    except OSError:
        location.fs.remove(staged.path)
        raise


def remove(location: Location) -> None:
    if location.path == "/":
        raise Refusal(errno.EBUSY)
    found = location.fs.listdir(location.path)
    if any(not is_bookkeeping(entry.name) for entry in found):
        raise Refusal(errno.ENOTEMPTY)
    if found:
        problem = "It holds a writer's unfinished work: if that writer is dead, run `mpiloc recover` on it"
        raise OSError(errno.ENOTEMPTY, problem, str(location))
    location.fs.remove_empty(location.path)


def listing(location: Location) -> bytes:
    """Give the entries as getdents64 does."""
    entries = [entry for entry in location.fs.listdir(location.path) if not is_bookkeeping(entry.name)]
    named = [(".", Entry(location.path, True, 0)), ("..", Entry(location.parent.path, True, 0))]
    named += [(entry.name, entry) for entry in entries]
    records = bytearray()
    for name, entry in named:
        text = os.fsencode(name)
        length = (_DIRENT.size + len(text) + 8) // 8 * 8
        kind = _DT_DIR if entry.is_directory else _DT_REG
        records += (_DIRENT.pack(inode_of(entry.path), len(records) + length, length, kind) + text).ljust(length, b"\0")
    return bytes(records)
