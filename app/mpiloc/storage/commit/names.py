"""Deleting and renaming what a user has named."""

import errno
import os
import time

from mpiloc.errors import MpilocError
from mpiloc.storage.locations import Location
from mpiloc.storage.places import holds, holds_working_directory, same_place


def delete(location: Location, *, skip_trash: bool = False) -> Location | None:
    """Delete a file, a link or a tree. Give its place in the trash, if HDFS has one and it was not there already.

    Raise MpilocError for a home or the working directory, and OSError, with nothing deleted, if the trash fails.
    """
    _refuse_vital(location)
    fs = location.fs
    try:
        root = None if skip_trash else fs.trash_root(location.path)
    except ConnectionError as error:
        problem = f"{location} stays, since its trash is unknown ({error.strerror}); --skip-trash deletes it for good"
        raise MpilocError(problem) from None
    if root is None or holds(location.at(root), location):
        fs.remove(location.path)
        return None
    if holds(location, location.at(root)):
        raise MpilocError(f"{location} holds the trash; --skip-trash deletes both for good")
    kept = _free_name(location.at(f"{root}/Current"), location.path)
    # The user's home may be missing too, and what lies above it must stay open to others.
    fs.makedirs(location.at(root).parent.path)
    fs.makedirs(kept.parent.path, 0o700)
    fs.move_to_trash(location.path, kept.path)
    return kept


def move(source: Location, target: Location) -> None:
    """Rename in one step. Raise FileExistsError rather than replace, and MpilocError between file systems."""
    _refuse_vital(source)
    elsewhere = MpilocError(f"{source} and {target} are on different file systems: use `mpiloc copy`, then `mpiloc rm`")
    if not same_place(source.at("/"), target.at("/")):
        raise elsewhere
    if target.is_link or target.find():
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target))
    target.fs.stat(target.parent.path)
    if not source.is_link and holds(source, target):
        raise MpilocError(f"{source} cannot be moved into itself")
    try:
        source.fs.rename(source.path, target.path)
    except OSError as error:
        raise (elsewhere if error.errno == errno.EXDEV else error) from None


def _refuse_vital(location: Location) -> None:
    if location.is_link or not ((entry := location.find()) and entry.is_directory):
        return
    if holds_working_directory(location):
        raise MpilocError(f"{location} is the working directory, or holds it")
    if location.fs.holds_home(location.canonical().path):
        raise MpilocError(f"{location} is a home directory, or holds one")


def _free_name(current: Location, path: str) -> Location:
    """As Hadoop does, add the time to a name that an earlier deletion has taken."""
    *folders, name = path.strip("/").split("/")
    for folder in folders:
        earlier = (current / folder).find()
        current /= f"{folder}{_milliseconds()}" if earlier and not earlier.is_directory else folder
    return current / (f"{name}{_milliseconds()}" if (current / name).find() else name)


def _milliseconds() -> int:
    return time.time_ns() // 1_000_000
