"""A job's output directory. It appears whole, and of the one that it replaces only a job's files are deleted."""

import errno
import os
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mpiloc.errors import MpilocError, MpilocWarning, describe
from mpiloc.storage.commit.claims import SUCCESS, Claim, inherit_access
from mpiloc.storage.commit.staging import Staging, hidden_sibling
from mpiloc.storage.listing import walk
from mpiloc.storage.locations import Location
from mpiloc.storage.places import holds
from mpiloc.storage.protocol import Entry


@dataclass(frozen=True)
class StagedOutput:
    """One process begins and publishes it, and any may write parts into `directory`."""

    claim: Claim
    staging: Staging
    # The name of a report that the job writes into the output, and so its own too.
    report: str | None

    @classmethod
    def begin(cls, target: Location, *, overwrite: bool, report: str | None = None, suffix: str = "") -> Self:
        if target.path == "/" or (not target.is_hdfs and holds(target, Location.parse(Path.cwd()))):
            raise MpilocError(f"the output {target} would replace the working directory; name a new one inside it")
        claim = Claim.of(target, suffix)
        if claim.old:
            if claim.old.is_directory and not _is_all_output(claim, report) and target.fs.holds_home(target.path):
                raise MpilocError(f"the output {target} would replace a home directory; name a new one inside it")
            if not overwrite:
                advice = "The output exists; --overwrite (overwrite=True in Python) replaces it"
                raise FileExistsError(errno.EEXIST, advice, str(target))
            target.fs.check_access(target.path, write=True)
        output = cls(claim, Staging.beside(target), report)
        try:
            target.fs.makedirs(output.directory.path)
        except BaseException:
            output.staging.discard()
            raise
        return output

    @property
    def directory(self) -> Location:
        return self.staging / "output"

    def publish(self) -> None:
        """Raise ConflictError if another has written the target since `begin`."""
        new, target = self.directory, self.claim.target
        with new.fs.create((new / SUCCESS).path):
            pass
        self._restrict_parts()
        aside = None
        with self.claim.held() as now:
            if now.old is None:
                now.move_in(new)
            else:
                if now.old.is_directory:
                    inherit_access(new, new.fs.stat(new.path), now.old.permission, now.old.owner)
                # Users' files never lie under a hidden name, not even if this process is killed.
                is_disposable = now.old.is_directory and _is_all_output(now, self.report, or_empty=True)
                aside = hidden_sibling(target, "replaced") if is_disposable else _visible_sibling(target)
                _swap(new, now, aside)
        self.staging.remove()
        if aside:
            self._dispose_of(aside, is_hidden=is_disposable)

    def _restrict_parts(self) -> None:
        """New parts are open to nobody whom the old ones were closed to."""
        if old := self.claim.job_files():
            for entry in (entry for entry in walk(self.directory) if not entry.is_directory):
                inherit_access(
                    self.directory.at(entry.path), entry, entry.permission & old[-1].permission, old[-1].owner
                )

    def _dispose_of(self, aside: Location, *, is_hidden: bool) -> None:
        """It is listed once more, since a program that had the directory open may have added to it."""
        target = self.claim.target
        try:
            old = Claim.of(aside, self.claim.suffix)
            if old.old and old.old.is_directory and _is_all_output(old, self.report, or_empty=True):
                aside.fs.remove(aside.path)
                return
            if is_hidden:
                aside.fs.rename(aside.path, (visible := _visible_sibling(target)).path)
                aside, old = visible, Claim.of(visible, self.claim.suffix)
            for entry in _own_files(old, self.report):
                aside.fs.remove(entry.path)
            problem = f"what no job wrote in {target} is kept in {aside}"
        except OSError as error:
            problem = f"the old {target} stays in {aside} ({describe(error)})"
        warnings.warn(problem, MpilocWarning, 2)


def _own_files(claim: Claim, report: str | None) -> list[Entry]:
    path = report and (claim.target / report).path
    return [*claim.job_files(), *(entry for entry in claim.contents if entry.path == path and not entry.is_directory)]


def _is_all_output(claim: Claim, report: str | None, *, or_empty: bool = False) -> bool:
    """A partition is a job's if it holds something, and all of that is."""
    filled = {entry.path.rpartition("/")[0] for entry in claim.contents}
    files = {entry for entry in claim.contents if entry.path not in filled}
    return files == set(_own_files(claim, report)) and (or_empty or bool(claim.contents))


def _visible_sibling(target: Location) -> Location:
    return target.parent / f"{target.name[:48]}.kept-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"


def _swap(new: Location, claim: Claim, aside: Location) -> None:
    """Put `new` in the target's place, and move the old one to `aside`."""
    fs, target = new.fs, claim.target
    if not target.is_hdfs:
        # From `aside`, so that the old directory is never inside the staging, which a failure removes.
        fs.rename(new.path, aside.path)
        if fs.exchange(aside.path, target.path):
            return
        fs.rename(aside.path, new.path)
    try:
        fs.rename(target.path, aside.path)
        claim.move_in(new)
    except BaseException:
        _put_back(aside, target)
        raise


def _put_back(aside: Location, target: Location) -> None:
    try:
        if aside.find():
            target.fs.rename(aside.path, target.path)
    except OSError:
        warnings.warn(f"the old {target} may be in {aside}", MpilocWarning, 2)
