"""Turns an input (a file, a directory or a glob) into files."""

import errno
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from mpiloc.storage.hosts import HostNames
from mpiloc.storage.locations import Location
from mpiloc.storage.protocol import Entry, StoredFile

# Hadoop's marks for what is not data: _SUCCESS, _temporary, .part-0.crc.
HIDDEN = ("_", ".")
# A NameNode answers many questions at once in little more time than one.
PARALLEL_QUESTIONS = 8

_WILDCARD = re.compile(r"[*?[]")


def find_files(location: Location) -> list[Entry]:
    """List the files in order. A name that exists is never taken for a glob, nor for hidden."""
    entry = location.find()
    matches = [entry] if entry else list(_glob(location))
    if not matches:
        problem = "No file matches this pattern" if _WILDCARD.search(location.path) else "No such file or directory"
        raise FileNotFoundError(errno.ENOENT, problem, str(location))
    below = _descend(matches, lambda directory: _children(location.at(directory.path)))
    return [entry for entry in below if not entry.is_directory]


def walk(location: Location) -> Iterator[Entry]:
    """Give everything below a directory, hidden or not, each directory before its content."""
    fs = location.fs
    return _descend(sorted(fs.listdir(location.path)), lambda directory: sorted(fs.listdir(directory.path)))


def locate_all(
    location: Location, hosts: HostNames, find: Callable[[Location], list[Entry]] = find_files
) -> tuple[list[Entry], list[StoredFile]]:
    """Give what `find` lists, and each of its files located."""
    entries = find(location)
    files = _locate_each(location, entries, hosts)
    # A directory that was replaced meanwhile would give the new one's files under the old one's list of names.
    again = find(location) if [entry.path for entry in entries] != [location.path] else entries
    if {entry.path for entry in entries} == {entry.path for entry in again} or set(entries) <= set(again):
        return entries, files
    return again, _locate_each(location, again, hosts)


def _locate_each(location: Location, entries: Iterable[Entry], hosts: HostNames) -> list[StoredFile]:
    files = [entry for entry in entries if not entry.is_directory]
    if not location.is_hdfs:
        return [location.fs.locate(entry, hosts) for entry in files]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(PARALLEL_QUESTIONS) as pool:
        return list(pool.map(location.fs.locate, files, [hosts] * len(files)))


def _descend(tops: Sequence[Entry], children: Callable[[Entry], Sequence[Entry]]) -> Iterator[Entry]:
    """Depth first, with a stack of its own: a tree may be deeper than Python's."""
    waiting = list(reversed(tops))
    while waiting:
        yield (entry := waiting.pop())
        if entry.is_directory:
            waiting += reversed(children(entry))


def _children(directory: Location, pattern: str = "*") -> list[Entry]:
    return [
        entry
        for entry in sorted(directory.fs.listdir(directory.path))
        if fnmatchcase(entry.name, pattern) and (pattern.startswith(HIDDEN) or not entry.name.startswith(HIDDEN))
    ]


def _glob(location: Location) -> Iterator[Entry]:
    if not _WILDCARD.search(location.path):
        return
    literal = location.parent.find()
    for parent in [literal] if literal else _glob(location.parent):
        if parent.is_directory:
            yield from _children(location.at(parent.path), location.name)
