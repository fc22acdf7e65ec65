"""Where a file's journal lies, and what can be told from its names alone."""

import errno
import posixpath
import re
import stat
from collections.abc import Sequence
from typing import NamedTuple

from mpiloc.storage.protocol import Entry, FileSystem

FORMAT_VERSION = 1
# It means nothing on a file, comes with every stat and listing, and goes when the file does.
MARK = stat.S_ISVTX
RECORDS = "records"
JOINED = "joined-"
TURN = "turn-"
FINISHING = "finishing"
JOURNAL_NAME = re.compile(r"\..*\.synced-[0-9a-f]{16}-[0-9a-f]{16}(\.tail)?", re.DOTALL)

_RECORD_NAME = re.compile(rf"v{FORMAT_VERSION}-(\d+)-(\d+)-(whole|changes)")


class Record(NamedTuple):
    """One sync. A whole record lists all the file's pieces, and any other those that changed."""

    number: int
    size: int
    is_whole: bool
    modified: int = 0

    @property
    def name(self) -> str:
        return f"v{FORMAT_VERSION}-{self.number}-{self.size}-{'whole' if self.is_whole else 'changes'}"


def digest(value: object) -> str:
    import hashlib

    return hashlib.blake2b(ascii(value).encode(), digest_size=8).hexdigest()


def hidden_stem(name: str) -> str:
    """Give the start of a hidden sibling's name. WebHDFS cannot concatenate files with a comma in their path."""
    return f".{name[:40].replace(',', '-')}."


def hidden_for(path: str, purpose: str) -> str:
    """Give a hidden sibling that every process names alike."""
    directory, name = posixpath.split(path)
    return posixpath.join(directory, f"{hidden_stem(name)}{purpose}-{digest(name)}")


def journal_of(base: Entry) -> str:
    return f"{hidden_for(base.path, 'synced')}-{digest(base.stamp)}"


def tail_of(journal: str) -> str:
    """Where joined data files wait to be added to the base, which HDFS does only within a directory."""
    return f"{journal}.tail"


def data_file(journal: str, source: int) -> str:
    return f"{journal}/{source:016x}"


def is_marked(entry: Entry) -> bool:
    return not entry.is_directory and bool(entry.permission & MARK)


def find(fs: FileSystem, path: str) -> Entry | None:
    try:
        return fs.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def has_journal(fs: FileSystem, base: Entry) -> bool:
    """In a directory that others may write, one of theirs must not pass for it."""
    directory = None if base.is_directory else find(fs, journal_of(base))
    return directory is not None and directory.owner[0] == base.owner[0]


def list_records(fs: FileSystem, journal: str) -> Sequence[Record]:
    """Give them in order. Raise OSError for a later format."""
    try:
        entries = fs.listdir(f"{journal}/{RECORDS}")
    except FileNotFoundError:
        return []
    records = []
    for entry in entries:
        if entry.name.startswith(TURN):
            continue
        match = _RECORD_NAME.fullmatch(entry.name)
        if match is None:
            raise OSError(errno.ENOTSUP, "A later release of mpiloc has synced this file, and must open it", journal)
        records.append(Record(int(match[1]), int(match[2]), match[3] == "whole", entry.modified))
    return sorted(records)
