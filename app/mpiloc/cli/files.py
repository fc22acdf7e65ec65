"""`mpiloc ls`, `cat`, `du`, `mkdir`, `rm` and `mv`. As in a shell, one path's failure does not stop the others."""

import errno
import grp
import os
import pwd
import shutil
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import TypeVar

from mpiloc.errors import MpilocError, describe
from mpiloc.sizes import MIB, format_size
from mpiloc.storage import Entry, Location, find_files
from mpiloc.storage.commit.names import delete, move
from mpiloc.storage.fileobject import open_readable
from mpiloc.storage.listing import find_entries, walk

T = TypeVar("T")


def ls(paths: Sequence[str], *, recursive: bool, directory: bool, human: bool) -> None:
    def show(location: Location) -> None:
        entries: list[Entry] = []
        for entry in find_entries(location):
            if directory or not entry.is_directory:
                entries.append(entry)
            else:
                entries += walk(location.at(entry.path)) if recursive else sorted(location.fs.listdir(entry.path))
        _print_table([(_details(location, entry, human), location.at(entry.path)) for entry in entries])

    _for_each(paths or ["."], lambda path: show(Location.parse(path)))


def cat(paths: Sequence[str]) -> None:
    def show(location: Location) -> None:
        for entry in find_files(location):
            with open_readable(location.at(entry.path)) as file:
                shutil.copyfileobj(file, sys.stdout.buffer, MIB)
        sys.stdout.flush()

    _for_each(paths, lambda path: show(Location.parse(path)))


def du(paths: Sequence[str], *, summary: bool, human: bool) -> None:
    def show(location: Location) -> None:
        fs, entries = location.fs, find_entries(location)
        if not summary:
            entries = [at for top in entries for at in (sorted(fs.listdir(top.path)) if top.is_directory else [top])]
        _print_table([([_size(size, human) for size in fs.usage(at.path)], location.at(at.path)) for at in entries])

    _for_each(paths or ["."], lambda path: show(Location.parse(path)))


def mkdir(paths: Sequence[str], *, parents: bool) -> None:
    def make(location: Location) -> None:
        if not parents:
            location.fs.stat(location.parent.path)
            if location.find():
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(location))
        location.fs.makedirs(location.path)

    _for_each(paths, lambda path: make(Location.parse(path)))


def rm(paths: Sequence[str], *, recursive: bool, force: bool, skip_trash: bool) -> None:
    def remove(location: Location, entry: Entry) -> None:
        target = location.at(entry.path)
        if entry.is_directory and not (recursive or target.is_link):
            raise IsADirectoryError(errno.EISDIR, "Is a directory; -r deletes it with all that it holds", str(target))
        # A glob may have matched a directory above it too.
        if (target.is_link or target.find()) and (kept := delete(target, skip_trash=skip_trash)):
            print(f"mpiloc: moved {target} to the trash, {kept}", file=sys.stderr)

    def remove_matches(location: Location) -> bool:
        with suppress(*[FileNotFoundError] * force):
            return _try_each(find_entries(location), partial(remove, location))
        return True

    _for_each(paths, lambda path: remove_matches(Location.parse(path)))


def mv(paths: Sequence[str], target: str) -> None:
    sources = [at.at(entry.path) for at in map(Location.parse, paths) for entry in find_entries(at)]
    place = Location.parse(target)
    is_into = bool((old := place.find()) and old.is_directory)
    if not is_into and (len(sources) > 1 or target.endswith("/")):
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), str(place))
    _for_each(sources, lambda source: move(source, place / source.name if is_into else place))


def completions(prefix: str) -> Iterator[str]:
    """Give the paths that begin so, with a slash after each directory."""
    folder = prefix[: prefix.rfind("/") + 1]
    with suppress(MpilocError, OSError):
        location = Location.parse(folder or ".")
        for entry in location.fs.listdir(location.path):
            yield folder + entry.name + "/" * entry.is_directory


def _for_each(items: Iterable[T], action: Callable[[T], bool | None]) -> None:
    if not _try_each(items, action):
        sys.exit(1)


def _try_each(items: Iterable[T], action: Callable[[T], bool | None]) -> bool:
    """Tell whether all went well. An action fails by raising, or by giving False."""
    succeeded = True
    for item in items:
        try:
            succeeded &= action(item) is not False
        except BrokenPipeError:
            raise
        except (MpilocError, OSError) as error:
            print(f"mpiloc: {describe(error)}", file=sys.stderr)
            succeeded = False
    return succeeded


def _details(location: Location, entry: Entry, human: bool) -> list[str]:
    """The columns of `hdfs dfs -ls`."""
    return [
        stat.filemode(entry.permission | (stat.S_IFDIR if entry.is_directory else stat.S_IFREG)),
        str(entry.replication or "-"),
        *(entry.owner if location.is_hdfs else _names_of(*entry.owner)),
        _size(0 if entry.is_directory else entry.size, human),
        time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.modified // 10**9)),
    ]


@cache
def _names_of(user: str, group: str) -> tuple[str, str]:
    with suppress(KeyError, ValueError):
        user = pwd.getpwuid(int(user)).pw_name
    with suppress(KeyError, ValueError):
        group = grp.getgrgid(int(group)).gr_name
    return user or "?", group or "?"


def _size(size: int, human: bool) -> str:
    return format_size(size).replace(" ", "") if human else str(size)


def _print_table(rows: Sequence[tuple[Sequence[str], Location]]) -> None:
    widths = [max(map(len, column)) for column in zip(*(fields for fields, _ in rows), strict=True)]
    lines = (" ".join([*map(str.rjust, fields, widths), f"{location}\n"]) for fields, location in rows)
    sys.stdout.buffer.writelines(map(os.fsencode, lines))
    sys.stdout.flush()
