"""What a writer set out to replace, and the lock under which it makes sure of that."""

import errno
import re
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Self

from mpiloc import cleanup
from mpiloc.errors import ConflictError
from mpiloc.storage.locations import Location
from mpiloc.storage.protocol import Entry
from mpiloc.timeouts import Timeout

SUCCESS = "_SUCCESS"
_PART = re.compile(r"part-[0-9]{5,}(.*)", re.DOTALL)
# Any other, as in `part-00000.gz`, may be a file that the user has made of a part.
_SUFFIXES = ("", ".csv", ".parquet", ".txt")


@dataclass(frozen=True)
class Claim:
    target: Location
    old: Entry | None
    # What lies directly in a directory and, if it has a _SUCCESS, in its partitions, which are named `column=value`.
    contents: tuple[Entry, ...] = ()
    # That of the parts that are to replace it.
    suffix: str = ""

    @classmethod
    def of(cls, target: Location, suffix: str = "") -> Self:
        old = target.find()
        contents = target.fs.listdir(target.path) if old and old.is_directory else []
        for entry in contents if any(each.name == SUCCESS for each in contents) else ():
            # What lies behind a link is never the job's.
            if _is_partition(entry) and target.at(entry.path).canonical().path == entry.path:
                contents += target.fs.listdir(entry.path)
        return cls(target, old, tuple(contents), suffix)

    def job_files(self) -> list[Entry]:
        """Give what a job wrote in the directory: an empty _SUCCESS first, and the parts that are no newer."""
        files = [entry for entry in self.contents if not entry.is_directory]
        marker = next((entry for entry in files if entry.path == (self.target / SUCCESS).path and not entry.size), None)
        if marker is None:
            return []
        parts = (at for at in files if (name := _PART.fullmatch(at.name)) and name[1] in (*_SUFFIXES, self.suffix))
        return [marker, *(at for at in parts if at.modified <= marker.modified)]

    def check(self) -> Self:
        """Give the target as it is now. Raise ConflictError if it has changed, unless it is simply gone."""
        now = self.of(self.target, self.suffix)
        if now.old and now._state() != self._state():
            raise now.conflict(existed=self.old is not None)
        return now

    @contextmanager
    def held(self) -> Iterator[Self]:
        """Check the claim, and keep mpiloc's other writers from the target until the block ends."""
        if self.old is None:
            # `move_in` refuses by itself if the name has been taken.
            with cleanup.publishing:
                yield self
        else:
            with _locked(self.target), cleanup.publishing:
                yield self.check()

    def move_in(self, draft: Location) -> None:
        """Give a draft the target's name, which must be free."""
        try:
            self.target.fs.rename(draft.path, self.target.path)
        except OSError:
            if (now := self.of(self.target)).old:
                raise now.conflict(existed=False) from None
            raise

    def conflict(self, *, existed: bool) -> ConflictError:
        if self.old and self.old.is_directory:
            problem = "The output exists; another job has written it meanwhile, or a program has changed it"
        else:
            problem = f"Another program has {'changed' if existed else 'created'} the file meanwhile"
        return ConflictError(errno.EBUSY if existed else errno.EEXIST, problem, str(self.target))

    def _state(self) -> Hashable:
        if self.old is None or not self.old.is_directory:
            return self.old and self.old.stamp
        # Other files are kept whatever they hold by then, so a log may grow in there.
        stamps = frozenset((entry.path, entry.stamp) for entry in self.job_files())
        return self.old.inode, frozenset(entry.path for entry in self.contents), stamps


def _is_partition(entry: Entry) -> bool:
    return entry.is_directory and "=" in entry.name[1:]


def inherit_access(draft: Location, now: Entry, permission: int, owner: tuple[str, str]) -> None:
    """Give a draft a permission, and an owner and a group as far as this user may."""
    if now.permission != permission:
        draft.fs.set_permission(draft.path, permission)
    for user, group in ((None, owner[1]), (owner[0], None)) if now.owner != owner else ():
        with suppress(OSError):
            draft.fs.set_owner(draft.path, user, group)


@contextmanager
def _locked(target: Location) -> Iterator[None]:
    """The lock is held for a few renames, so one that stays as it is for long is a killed writer's."""
    lock, fs = target.parent / f".{target.name[:40]}.mpiloc-lock", target.fs
    holder, deadline = None, 0.0
    while True:
        with suppress(FileExistsError), fs.create(lock.path):
            break
        if (found := lock.find()) != holder:
            holder, deadline = found, time.monotonic() + Timeout.LOCK.seconds
        elif holder and time.monotonic() > deadline:
            fs.remove(lock.path)
        time.sleep(0.02)
    try:
        yield
    finally:
        with suppress(OSError):
            fs.remove(lock.path)
