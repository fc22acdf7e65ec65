"""Turns an input (a file, a directory or a glob) into files."""

import errno
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeVar

from mpiloc.runtime.threads import collector_paused
from mpiloc.storage.globs import alternatives, is_glob, name_matcher
from mpiloc.storage.hosts import HostNames
from mpiloc.storage.journal import list_whole
from mpiloc.storage.locations import Location
from mpiloc.storage.protocol import Entry, StoredFile

T = TypeVar("T")
U = TypeVar("U")

# An input of more files is located briefly.
FEW_FILES = 16

# Is told of each directory that a search lists, with all its entries, hidden or not.
OnListing = Callable[[Location, Sequence[Entry]], None]


def is_hidden(name: str, *, is_directory: bool) -> bool:
    """Hadoop's marks for what is not data: _SUCCESS, .part-0.crc, a `put` under way. But `_day=1` is a partition."""
    return name.endswith("._COPYING_") or (
        name.startswith(("_", ".")) and not (is_directory and re.match("_.*=", name))
    )


class _Wildcards(NamedTuple):
    # Takes a name, and whether it is a directory's.
    skip: Callable[[str, bool], bool]
    follow_links: bool
    list_directory: Callable[[Location], list[Entry]] = lambda directory: directory.readable.listdir(directory.path)
    on_listing: OnListing | None = None


_INPUT = _Wildcards(
    lambda name, is_directory: is_hidden(name, is_directory=is_directory), follow_links=True, list_directory=list_whole
)
_SHELL = _Wildcards(lambda name, _: name.startswith("."), follow_links=False)


def find_files(location: Location, on_listing: OnListing | None = None) -> list[Entry]:
    """List the files in order, each once. A name that exists is never taken for a glob, nor for hidden."""
    wildcards = _INPUT._replace(on_listing=on_listing)
    below = _below(location, _matching(location, wildcards), wildcards)
    return list({entry.path: entry for entry in below if not entry.is_directory}.values())


def find_entries(location: Location) -> list[Entry]:
    """Give the files and directories that a path or a glob names. Raise FileNotFoundError if there are none.

    As in a shell, a wildcard leaves out only dot files, and `**` follows no symbolic link.
    """
    if location.is_link:
        with suppress(OSError):
            return [location.readable.stat(location.path)]
        return [Entry(location.path, False, 0)]
    return _matching(location, _SHELL)


def glob_base(location: Location) -> Location:
    """Give the longest start of a path that is there as it is written."""
    return next(above for above in location.lineage() if not is_glob(above.path) or above.find())


def walk(location: Location, *, follow_links: bool = True) -> Iterator[Entry]:
    """Give everything below a directory, hidden or not, each directory before its content."""
    everything = _Wildcards(lambda *_: False, follow_links)
    return islice(_below(location, [Entry(location.path, True, 0)], everything), 1, None)


def locate_all(
    location: Location, hosts: HostNames, find: Callable[[Location], list[Entry]] = find_files
) -> tuple[list[Entry], list[StoredFile]]:
    """Give what `find` lists, and each of its files located."""
    entries = find(location)
    files = _locate_each(location, entries, hosts)
    # A directory that was replaced meanwhile would give the new one's files under the old one's list of names.
    again = find(location) if [entry.path for entry in entries] != [location.path] else entries
    has_same_names = {entry.path for entry in entries} == {entry.path for entry in again}
    # A new directory may be a partition that was missing for the moment of its replacement.
    has_only_grown = set(entries) <= set(again) and _directories(entries) == _directories(again)
    if has_same_names or has_only_grown:
        return entries, files
    return again, _locate_each(location, again, hosts)


def _directories(entries: Iterable[Entry]) -> set[str]:
    return {entry.path.rpartition("/")[0] for entry in entries}


def _locate_each(location: Location, entries: Iterable[Entry], hosts: HostNames) -> list[StoredFile]:
    files = [entry for entry in entries if not entry.is_directory]
    locate = partial(location.readable.locate, hosts=hosts, briefly=len(files) > FEW_FILES)
    return ask_about_each(location.at(files[0].path), locate, files) if files else []


def ask_about_each(first: Location, ask: Callable[[T], U], subjects: Sequence[T]) -> list[U]:
    """Where most of a question is waiting, ask several at a time. `first` is where the first subject lies."""
    threads = first.readable.questions_at_once(first.path) if len(subjects) > 1 else 1
    if threads < 2:
        return list(map(ask, subjects))
    from concurrent.futures import ThreadPoolExecutor

    with collector_paused, ThreadPoolExecutor(threads) as pool:
        return list(pool.map(ask, subjects))


def _below(location: Location, tops: Sequence[Entry], wildcards: _Wildcards) -> Iterator[Entry]:
    """Depth first, with a stack of its own: a tree may be deeper than Python's."""
    waiting = list(reversed(tops))
    while waiting:
        yield (entry := waiting.pop())
        if entry.is_directory:
            for child in reversed(_children(location.at(entry.path), "*", wildcards)):
                is_leaf = not wildcards.follow_links and location.at(child.path).is_link
                waiting.append(child._replace(is_directory=False) if is_leaf else child)


def _children(directory: Location, pattern: str, wildcards: _Wildcards) -> list[Entry]:
    matcher = name_matcher(pattern)
    wants_skipped = wildcards.skip(pattern, False)
    entries = sorted(wildcards.list_directory(directory))
    if wildcards.on_listing:
        wildcards.on_listing(directory, entries)
    return [
        entry
        for entry in entries
        if matcher.fullmatch(entry.name) and (wants_skipped or not wildcards.skip(entry.name, entry.is_directory))
    ]


def _matching(location: Location, wildcards: _Wildcards) -> list[Entry]:
    if matches := [entry] if (entry := location.find()) else _glob(location, wildcards):
        return matches
    problem = "No file matches this pattern" if is_glob(location.path) else "No such file or directory"
    raise FileNotFoundError(errno.ENOENT, problem, str(location))


def _glob(location: Location, wildcards: _Wildcards) -> list[Entry]:
    base = glob_base(location)
    matches = list[Entry]()
    if base == location or not (top := base.find()):
        return []
    for pattern in alternatives(location.path.removeprefix(base.path)):
        found = [top]
        for name in filter(None, pattern.split("/")):
            directories = [entry for entry in found if entry.is_directory]
            found = _named(base, directories, name, wildcards)
        matches += found
    return sorted(set(matches), key=lambda entry: entry.path.split("/"))


def _named(base: Location, directories: Sequence[Entry], name: str, wildcards: _Wildcards) -> list[Entry]:
    if name == "**":
        return list(_below(base, directories, wildcards))
    parents = [base.at(directory.path) for directory in directories]
    if is_glob(name):
        return [entry for parent in parents for entry in _children(parent, name, wildcards)]
    return [entry for parent in parents if (entry := (parent / name).find())]
