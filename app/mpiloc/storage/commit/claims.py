"""The file that a writer set out to replace."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from mpiloc.errors import ConflictError
from mpiloc.runtime import cleanup
from mpiloc.storage.commit.locks import lock_beside, locked
from mpiloc.storage.locations import Location
from mpiloc.storage.protocol import Attributes, Entry


@dataclass(frozen=True)
class Claim:
    target: Location
    old: Entry | None
    # The old file's, for a successor that finds it gone.
    attributes: Attributes | None = None

    @classmethod
    def of(cls, target: Location) -> Self:
        return cls(target, target.find())

    def check(self) -> Self:
        """Give the target as it is now. Raise ConflictError if it has changed, unless it is simply gone."""
        now = self.of(self.target)
        if now.old and now.old.stamp != (self.old and self.old.stamp):
            raise conflict(self.target, now.old, existed=self.old is not None)
        return now

    @contextmanager
    def held(self) -> Iterator[Self]:
        """Check the claim, and keep mpiloc's other writers from the target until the block ends."""
        if self.old is None:
            # `move_in` refuses by itself if the name has been taken.
            with cleanup.publishing:
                yield self
        else:
            with locked(lock_beside(self.target)), cleanup.publishing:
                yield self.check()


def move_in(staged: Location, target: Location) -> None:
    """Give a staged file a name that must be free. Raise ConflictError if it is not."""
    try:
        target.fs.rename(staged.path, target.path)
    except OSError:
        if found := target.find():
            raise conflict(target, found, existed=False) from None
        raise


def conflict(target: Location, found: Entry, *, existed: bool) -> ConflictError:
    if found.is_directory:
        problem = "The output exists; another job has written it meanwhile, or a program has changed it"
    else:
        problem = f"Another program has {'changed' if existed else 'created'} the file meanwhile"
    return ConflictError(errno.EBUSY if existed else errno.EEXIST, problem, str(target))
