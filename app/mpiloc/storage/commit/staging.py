"""Hidden directories for work that is not finished."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from mpiloc import attempts, cleanup
from mpiloc.storage.locations import Location


def hidden_sibling(location: Location, purpose: str) -> Location:
    """A new name in the same directory, which no job takes for input."""
    # WebHDFS cannot concatenate files with a comma in their path.
    stem = location.name[:40].replace(",", "-")
    return location.parent / f".{stem}.{purpose}-{attempts.current()}{os.urandom(6).hex()}"


@dataclass(frozen=True)
class Staging:
    """A directory that only its user can enter. The process that made it removes it if it ends early."""

    directory: Location

    @classmethod
    def beside(cls, target: Location, purpose: str = "staging") -> Self:
        target.fs.makedirs(target.parent.path)
        _remove_earlier_attempts(target.parent)
        staging = cls(hidden_sibling(target, purpose))
        cleanup.register(staging, staging.discard)
        try:
            target.fs.makedirs(staging.directory.path, 0o700)
        except BaseException:
            staging.discard()
            raise
        return staging

    def __truediv__(self, name: str) -> Location:
        return self.directory / name

    def remove(self) -> None:
        """Remove the directory once everybody is done with it."""
        self.directory.fs.remove(self.directory.path)
        cleanup.forget(self)

    def discard(self) -> None:
        """Try to remove the directory, though others may still be adding files to it."""
        with suppress(OSError):
            doomed = hidden_sibling(self.directory, "discarded")
            doomed.fs.rename(self.directory.path, doomed.path)
            doomed.fs.remove(doomed.path)
        cleanup.forget(self)


def _remove_earlier_attempts(directory: Location) -> None:
    """Remove what this job left when it was last started, and was killed."""
    if earlier := attempts.earlier():
        leftover = re.compile(rf"\..*\.(staging|shuffle|discarded)-({'|'.join(earlier)})[0-9a-f]{{12}}", re.DOTALL)
        for entry in directory.fs.listdir(directory.path):
            if leftover.fullmatch(entry.name):
                # Another rank may be at it too.
                with suppress(FileNotFoundError):
                    directory.fs.remove(entry.path)
