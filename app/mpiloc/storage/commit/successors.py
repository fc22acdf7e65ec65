"""Makes the directories that are to take the place of others, so that files in them inherit as in the old ones.

Each is made inside the old directory, where the file system gives it all that it passes on, and is then moved out.
That move is refused at the edge of an encryption zone or of a mount, and so tells what must stay where it is.
"""

import os
from contextlib import suppress

from mpiloc.errors import MpilocError, describe
from mpiloc.storage.commit.replacement import NEW
from mpiloc.storage.commit.staging import Staging, hidden_sibling
from mpiloc.storage.locations import Location
from mpiloc.storage.partitions import is_partition


def stage_output(target: Location, *, is_directory: bool) -> Staging:
    """Give a staging that holds the directory NEW. It lies outside the target's table wherever it can."""
    if not is_directory:
        return _outside_the_table(_staging_in(target.parent, target.name), target)
    inside = _staging_in(target, target.name)
    staging = _moved_out(inside)
    try:
        _prepare_like(staging / NEW, target)
        if _policies(staging / NEW) != _policies(target):
            staging.remove()
            return _staging_in(target, target.name)
        return staging if staging == inside else _outside_the_table(staging, target)
    except BaseException:
        staging.discard()
        raise


def stage_partition(old: Location, new: Location) -> None:
    """Make `new`, unless another process has. Raise MpilocError if files cannot be moved from there into `old`."""
    if new.find():
        return
    fs = new.fs
    seed = hidden_sibling(old / old.name, "staging")
    private = new.parent / f".{os.urandom(6).hex()}"
    fs.makedirs(seed.path)
    try:
        fs.rename(seed.path, private.path)
    except OSError as error:
        fs.remove(seed.path)
        advice = "if it is an encryption zone or a mount of its own, name it as the output"
        raise MpilocError(f"{old} cannot be replaced with its table ({describe(error)}); {advice}") from None
    _prepare_like(private, old)
    with suppress(FileExistsError):
        fs.rename(private.path, new.path)
    fs.remove(private.path)


def _staging_in(directory: Location, name: str) -> Staging:
    staging = Staging.beside(directory / name)
    try:
        directory.fs.makedirs((staging / NEW).path)
    except BaseException:
        staging.discard()
        raise
    return staging


def _moved_out(staging: Staging) -> Staging:
    """Give the staging as it is if it cannot leave its directory. A quota must count the new files as they grow."""
    directory = staging.directory.parent
    with suppress(OSError):
        if not directory.fs.is_pinned(directory.path):
            return staging.moved_up()
    return staging


def _outside_the_table(staging: Staging, target: Location) -> Staging:
    """For a staging beside the target. Some readers look into a table's hidden directories too."""
    partition = target
    while is_partition(partition.name):
        table = partition.parent
        if table.fs.holds_home(table.path) or _policies(table) != _policies(table.parent):
            break
        moved = _moved_out(staging)
        if moved == staging:
            break
        staging = moved
        partition = table
    return staging


def _prepare_like(new: Location, old: Location) -> None:
    attributes = old.fs.attributes(old.path)
    # This user must be able to fill it, whoever owns the old one.
    new.fs.set_attributes(new.path, attributes._replace(permission=attributes.permission | 0o700))


def _policies(location: Location) -> tuple[tuple[str, str], ...]:
    return location.fs.attributes(location.path).policies
