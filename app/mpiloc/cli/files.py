"""`mpiloc ls`, `cat`, `du`, `mkdir`, `rm` and `mv`. As in a shell, one path's failure does not stop the others."""

import errno
import os
import shutil
import stat
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TypeVar

from mpiloc.errors import MpilocError, describe
from mpiloc.sizes import MIB, format_size
from mpiloc.storage import Entry, Location, find_files
from mpiloc.storage.commit.names import delete, move
from mpiloc.storage.fileobject import open_readable
from mpiloc.storage.listing import find_entries, walk

T = TypeVar("T")


def ls(paths: Sequence[str], *, recursive: bool, directory: bool, human: bool) -> None:
    def show(path: str) -> None:
        location = Location.parse(path)
        entries = list[Entry]()
        for top in _matches(path):
            if directory or not top.is_directory:
                entries.append(top)
            elif recursive:
                entries += walk(location.at(top.path), follow_links=False)
            else:
                entries += sorted(location.readable.listdir(top.path))
        _print_table([(_details(location.at(entry.path), entry, human), location.at(entry.path)) for entry in entries])

    finish(try_each(paths or ["."], show))


def cat(paths: Sequence[str]) -> None:
    def show(location: Location) -> None:
        with open_readable(location) as file:
            shutil.copyfileobj(file, sys.stdout.buffer, MIB)
        sys.stdout.flush()

    def show_matches(path: str) -> bool:
        location = Location.parse(path)
        files = set[str]()
        for top in _matches(path):
            entries = find_files(location.at(top.path)) if top.is_directory else [top]
            files.update(entry.path for entry in entries)
        return try_each(map(location.at, sorted(files, key=lambda name: name.split("/"))), show)

    finish(try_each(paths, show_matches))


def du(paths: Sequence[str], *, summary: bool, human: bool) -> None:
    def show(path: str) -> None:
        location = Location.parse(path)
        rows = []
        for top in _matches(path):
            if top.is_directory and not summary:
                rows += [
                    (location.readable.usage(at.path), at.path) for at in sorted(location.readable.listdir(top.path))
                ]
            else:
                rows.append((location.readable.usage(location.at(top.path).canonical().path), top.path))
        _print_table([([_size(size, human) for size in sizes], location.at(at)) for sizes, at in rows])

    finish(try_each(paths or ["."], show))


def mkdir(paths: Sequence[str], *, parents: bool) -> None:
    def make(location: Location) -> None:
        if not parents:
            location.fs.stat(location.parent.path)
            if location.find():
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(location))
        location.fs.makedirs(location.path)

    finish(try_each(paths, lambda path: make(Location.parse(path))))


def rm(paths: Sequence[str], *, recursive: bool, force: bool, skip_trash: bool) -> None:
    def remove(target: Location) -> None:
        entry = None if target.is_link else target.find()
        if entry and entry.is_directory and not recursive:
            raise IsADirectoryError(errno.EISDIR, "Is a directory; -r deletes it with all that it holds", str(target))
        # A directory above it may have been named too.
        if (entry or target.is_link) and (kept := delete(target, skip_trash=skip_trash)):
            print(f"mpiloc: moved {target} to the trash, {kept}", file=sys.stderr)

    targets, all_found = _to_take_away(paths, may_be_missing=force)
    finish(try_each(targets, remove) and all_found)


def mv(paths: Sequence[str], target: str) -> None:
    (sources, all_found) = _to_take_away(paths)
    place = Location.parse(target)
    is_into = bool((old := place.find()) and old.is_directory)
    if not is_into and (max(len(sources), len(paths)) > 1 or target.endswith("/")):
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), str(place))
    finish(try_each(sources, lambda source: move(source, place / source.name if is_into else place)) and all_found)


def _matches(path: str) -> list[Entry]:
    """With a slash at its end, a path names only directories."""
    entries = find_entries(Location.parse(path))
    if path.endswith("/") and not (entries := [entry for entry in entries if entry.is_directory]):
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), path)
    return entries


def _to_take_away(paths: Sequence[str], *, may_be_missing: bool = False) -> tuple[list[Location], bool]:
    """Expand all the paths first, since a name that is gone would be taken for a glob. Tell whether all were good."""
    found: dict[Location, None] = {}

    def expand(path: str) -> None:
        if path.rstrip("/").rpartition("/")[2] in (".", ".."):
            raise MpilocError(f"{path} ends in . or ..; name the directory itself")
        if path.lower().startswith("viewfs:"):
            from mpiloc.storage.hdfs.mounts import is_mount_point

            if is_mount_point(path):
                raise MpilocError(f"{path} is a mount point of viewfs")
        with suppress(*[FileNotFoundError] * may_be_missing):
            found.update(dict.fromkeys(Location.parse(path).at(entry.path) for entry in _matches(path)))

    succeeded = try_each(paths, expand)
    return list(found), succeeded


def finish(succeeded: bool) -> None:
    sys.exit(0 if succeeded else 1)


def try_each(items: Iterable[T], action: Callable[[T], bool | None]) -> bool:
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
    kind = stat.S_IFLNK if location.is_link else stat.S_IFDIR if entry.is_directory else stat.S_IFREG
    return [
        stat.filemode(entry.permission | kind),
        str(entry.replication or "-"),
        *location.readable.owner_names(entry),
        _size(0 if entry.is_directory else entry.size, human),
        time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.modified // 10**9)),
    ]


def _size(size: int, human: bool) -> str:
    return format_size(size).replace(" ", "") if human else str(size)


def _print_table(rows: Sequence[tuple[Sequence[str], Location]]) -> None:
    widths = [max(map(len, column)) for column in zip(*(fields for fields, _ in rows), strict=True)]
    lines = (" ".join([*map(str.rjust, fields, widths), f"{location}\n"]) for fields, location in rows)
    sys.stdout.buffer.writelines(map(os.fsencode, lines))
    sys.stdout.flush()
