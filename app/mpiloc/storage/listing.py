"""Turns an input (a file, a directory or a glob) into files."""

import errno
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from mpiloc.storage.locations import Location
from mpiloc.storage.protocol import Entry

# Hadoop's marks for what is not data: _SUCCESS, _temporary, .part-0.crc.
_HIDDEN = ("_", ".")
_WILDCARD = re.compile(r"[*?[]")


def find_files(location: Location) -> list[Entry]:
    """List the files in order. A name that exists is never taken for a glob, nor for hidden."""
    entry = location.find()
    matches = [entry] if entry else list(_glob(location))
    if not matches:
        problem = "No file matches this pattern" if _WILDCARD.search(location.path) else "No such file or directory"
        raise FileNotFoundError(errno.ENOENT, problem, str(location))
    return [file for match in matches for file in _files_under(location.origin, match)]


def walk(location: Location) -> Iterator[Entry]:
    """Give everything below a directory, hidden or not, each directory before its content."""
    for entry in sorted(location.fs.listdir(location.path)):
        yield entry
        if entry.is_directory:
            yield from walk(Location(location.origin, entry.path))


def _children(origin: str, directory: Entry, pattern: str = "*") -> Iterator[Entry]:
    for entry in sorted(Location(origin, directory.path).fs.listdir(directory.path)):
        name = Location(origin, entry.path).name
        if fnmatchcase(name, pattern) and (pattern.startswith(_HIDDEN) or not name.startswith(_HIDDEN)):
            yield entry


def _files_under(origin: str, entry: Entry) -> Iterator[Entry]:
    if entry.is_directory:
        for child in _children(origin, entry):
            yield from _files_under(origin, child)
    else:
        yield entry


def _glob(location: Location) -> Iterator[Entry]:
    if not _WILDCARD.search(location.path):
        return
    literal = location.parent.find()
    for parent in [literal] if literal else _glob(location.parent):
        if parent.is_directory:
            yield from _children(location.origin, parent, location.name)
