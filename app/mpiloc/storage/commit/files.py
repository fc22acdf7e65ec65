"""A file that appears whole, in place of the one that its writer saw, or not at all."""

import errno
import os
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from mpiloc import cleanup
from mpiloc.storage.commit.claims import Claim, inherit_access
from mpiloc.storage.commit.staging import Staging, hidden_sibling
from mpiloc.storage.locations import Location
from mpiloc.storage.protocol import Writer


def claim_file(target: Location) -> Claim:
    """Raise OSError now, and not after the writing, if the target is a directory or closed to this user."""
    old = target.find()
    if old and old.is_directory:
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(target))
    if old:
        target.fs.check_access(target.path, write=True)
    return Claim(target, old)


@contextmanager
def writing(claim: Claim, *, replication: int | None = None, block_size: int | None = None) -> Iterator[Writer]:
    """Write a file from its start, and publish it unless the block raises."""
    with cleanup.termination.raising():
        staging = Staging.beside(claim.target)
        try:
            draft = staging / "draft"
            with draft.fs.create(draft.path, replication=replication, block_size=block_size) as file:
                yield file
            publish_file(claim, draft)
        except BaseException:
            staging.discard()
            raise
        staging.remove()


def publish_file(claim: Claim, draft: Location, *, aside: Location | None = None) -> None:
    """Put a draft in the target's place, with its mode. The old file goes, or moves to `aside`."""
    fs, path = draft.fs, claim.target.path
    with claim.held() as now:
        if old := now.old or claim.old:
            inherit_access(draft, fs.stat(draft.path), old.permission, old.owner)
        if now.old is None:
            claim.move_in(draft)
            return
        if aside:
            fs.rename(path, aside.path)
        fs.rename(draft.path, path, replace=True)


def restore_file(aside: Location, target: Location, successor: Hashable) -> None:
    """Undo `publish_file` if it has moved a file aside. One that has since replaced the successor's id stays."""
    if aside.find():
        with Claim.of(target).held() as now:
            if now.old is None or target.fs.file_id(target.path) == successor:
                target.fs.rename(aside.path, target.path, replace=True)
        aside.fs.remove(aside.path)


def extend_file(claim: Claim, tail: Location) -> bool:
    """Move a file's bytes to the target's end in one step. Give False, with nothing changed, if that is refused."""
    # HDFS does it only within a directory.
    fs, beside = tail.fs, hidden_sibling(claim.target, "staging")
    with claim.held() as now:
        if now.old is None:
            raise FileNotFoundError(errno.ENOENT, "Another program has removed the file meanwhile", str(claim.target))
        fs.rename(tail.path, beside.path)
        try:
            return fs.try_concat(claim.target.path, [beside.path])
        finally:
            if beside.find():
                fs.rename(beside.path, tail.path)


def remove_file(claim: Claim) -> None:
    with claim.held() as now:
        if now.old:
            claim.target.fs.remove(claim.target.path)
