"""A file that appears whole, in place of the one that its writer saw, or not at all."""

import errno
import os
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from mpiloc.runtime import cleanup
from mpiloc.storage.commit.access import take_over
from mpiloc.storage.commit.claims import Claim, move_in
from mpiloc.storage.commit.staging import Staging, hidden_sibling
from mpiloc.storage.locations import Location
from mpiloc.storage.protocol import Writer


def claim_file(target: Location) -> Claim:
    """Raise OSError now, and not after the writing, if the target is a directory or closed to this user."""
    target.check_writable()
    old = target.find()
    if old and old.is_directory:
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(target))
    if old is None:
        return Claim(target, None)
    target.fs.check_access(target.path, write=True)
    old = target.fs.await_stable_stamp(old)
    try:
        return Claim(target, old, target.fs.attributes(target.path))
    except FileNotFoundError:
        return Claim(target, None)


@contextmanager
def writing(claim: Claim, *, replication: int | None = None, block_size: int | None = None) -> Iterator[Writer]:
    """Write a file from its start, and publish it unless the block raises."""
    with cleanup.termination.raising():
        staging = Staging.beside(claim.target)
        try:
            staged = staging / "draft"
            like = claim.target.path if claim.old else None
            with staged.fs.create(staged.path, replication=replication, block_size=block_size, like=like) as file:
                yield file
            publish_file(claim, staged)
        except BaseException:
            staging.discard()
            raise
        staging.remove()


def publish_file(claim: Claim, staged: Location, *, aside: Location | None = None) -> None:
    """Put a staged file in the target's place, with its attributes. The old file goes, or moves to `aside`."""
    fs = staged.fs
    target = claim.target
    fs.flush(staged.path)
    with claim.held() as now:
        if attributes := fs.attributes(target.path) if now.old else claim.attributes:
            take_over(staged, attributes)
        if now.old is None:
            move_in(staged, target)
        else:
            if aside:
                fs.rename(target.path, aside.path)
            fs.rename(staged.path, target.path, replace=True)
    fs.flush(target.parent.path)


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
    fs = tail.fs
    beside = hidden_sibling(claim.target, "staging")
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
