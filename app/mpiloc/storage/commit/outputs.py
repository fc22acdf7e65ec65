"""A job's output directory. A replacement changes its rows and nothing else, and deletes only a job's files."""

import posixpath
import warnings
from collections.abc import Callable, Hashable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Protocol, Self

from mpiloc.errors import MpilocError, MpilocWarning
from mpiloc.runtime import cleanup
from mpiloc.storage import journal
from mpiloc.storage.commit import rules
from mpiloc.storage.commit.access import closed_classes, restrict
from mpiloc.storage.commit.appending import Addition, has_load, new_prefix, renew_marker
from mpiloc.storage.commit.claims import conflict, move_in
from mpiloc.storage.commit.contents import KEEP, SUCCESS, Contents, marker_time_above
from mpiloc.storage.commit.locks import lock_beside, lock_inside, locked, locked_if_permitted
from mpiloc.storage.commit.planning import Planner
from mpiloc.storage.commit.receipts import has_receipt, write_receipt
from mpiloc.storage.commit.repairs import repair, resume_if_left
from mpiloc.storage.commit.replacement import NEW, STAGED, Replacement
from mpiloc.storage.commit.rules import OutputSpec
from mpiloc.storage.commit.staging import Staging, hidden_sibling
from mpiloc.storage.commit.successors import stage_output, stage_partition
from mpiloc.storage.journal import Journal, Step, journal_beside, journal_inside
from mpiloc.storage.locations import Location
from mpiloc.storage.partitions import is_partition, partition_key, table_of
from mpiloc.storage.places import holds_working_directory
from mpiloc.storage.protocol import Attributes


class PartReader(Protocol):
    """Looks into the parts of one format."""

    def has_rows(self, part: Location) -> bool: ...

    def check_alike(self, old: Location, new: Location) -> None:
        """Raise MpilocError unless the two could be parts of one table."""


@dataclass(frozen=True)
class StagedOutput:
    """One process begins and publishes it, and any may write parts."""

    target: Location
    spec: OutputSpec
    # The target as it was at the start.
    old: Contents
    staging: Staging
    # The partition columns that are not text, which each process learns before it writes.
    typed_columns: set[str] = field(default_factory=set)
    # What stands in a part's name before its rank.
    prefix: str = ""

    @classmethod
    def begin(cls, target: Location, spec: OutputSpec, has_rows: Callable[[Location], bool]) -> Self:
        """Raise FileExistsError, PermissionError or MpilocError if the target may not be replaced."""
        target.check_writable()
        if target.path == "/" or holds_working_directory(target):
            raise MpilocError(f"the output {target} would replace the working directory; name a new one inside it")
        old = _repaired_contents(target, spec.suffix)
        if not (spec.overwrite or spec.append) and has_receipt(old, spec.report):
            spec = spec._replace(overwrite=True)
        rules.check_at_start(target, old, spec, has_rows)
        parts = [part for folder in old.folders for _, part in old.parts_in(folder)]
        if [target.fs.await_stable_stamp(part) for part in parts] != parts:
            old = _repaired_contents(target, spec.suffix)
        prefix = new_prefix(target, spec.append if isinstance(spec.append, str) else None) if spec.append else ""
        output = cls(target, spec, old, stage_output(target, is_directory=bool(old.folders)), prefix=prefix)
        if table_of(target) in output.staging.directory.lineage() and not output._has_private_rows():
            # pyarrow lists a table's hidden directories too, and fails on one that it cannot.
            target.fs.set_permission(output.staging.directory.path, 0o755)
        return output

    def _has_private_rows(self) -> bool:
        """Tell whether the new parts will be closed to some who can enter the output."""
        top = self.old.top
        model = _most_private(self.old, self.old.folders)
        if top is None or model is None:
            return top is not None and not top.is_directory
        if self.old.closed_classes(model) & ~closed_classes(top.permission):
            return True
        attributes_of = self.target.fs.attributes
        return bool(attributes_of((self.target / model).path).acl) and not attributes_of(self.target.path).acl

    @property
    def directory(self) -> Location:
        return self.staging / NEW

    def part(self, folder: str, name: str) -> Location:
        """Give the place at which to write a file of the output. `folder` is a partition, or empty."""
        own = ""
        for level in filter(None, folder.split("/")):
            own = posixpath.join(own, level)
            own = self._old_spellings.get(partition_key(own, self.typed_columns), own)
            if own in self.old.folders and (self.target / own).find():
                stage_partition(self.target / own, self.directory / own)
        if folder:
            self.target.fs.makedirs((self.directory / own).path)
        return self.directory / own / (name + STAGED if self.spec.suffix else name)

    @cached_property
    def _old_spellings(self) -> dict[Hashable, str]:
        return {partition_key(name, self.typed_columns): name for name in [*self.old.folders, *self.old.partitions]}

    def publish(self) -> None:
        """Raise ConflictError if another has written the target since `begin`, and MpilocError rather than drop a
        partition unasked. The old output is then as it was."""
        target = self.target
        with locked_if_permitted(lock_beside(target)), cleanup.publishing, ExitStack() as inner_lock:
            resume_if_left(journal_beside(target), lock_beside(target))
            if (found := target.find()) and found.is_directory:
                inner_lock.enter_context(locked(lock_inside(target)))
                resume_if_left(journal_inside(target), lock_inside(target))
            now = Contents.of(target, self.spec.suffix, marker_time_above(target))
            new = Contents.of(self.directory)
            if now.top and rules.has_changed(self.old, now, new, self.spec):
                raise conflict(target, now.top, existed=self.old.top is not None)
            rules.check_drops_nothing(target, now, new, self.spec, self.typed_columns)
            if self.spec.keeps_others and now.partitions:
                self._fit_among(now, new)
            new = self._complete(now)
            if now.top is None or has_receipt(now, self.spec.report):
                write_receipt(new)
            if now.top is None and not self.spec.suffix:
                self._move_in(new)
                return
            record = self._plan(now, new)
            if record.output:
                # Or the lock would leave with the old directory.
                inner_lock.close()
            file = journal_beside(target) if record.output else journal_inside(target)
            Replacement(record, file).start(self.staging.directory)
            cleanup.forget(self.staging)

    def append(self, reader: PartReader) -> None:
        """Raise MpilocError, with the table as it was, if the parts do not fit it as it is now."""
        target = self.target
        with locked_if_permitted(lock_beside(target)), cleanup.publishing:
            resume_if_left(journal_beside(target), lock_beside(target))
            target.fs.makedirs(target.path)
            with locked(lock_inside(target)):
                resume_if_left(journal_inside(target), lock_inside(target))
                now = Contents.of(target, self.spec.suffix, marker_time_above(target))
                if has_load(now, self.prefix):
                    warnings.warn(f"{target} has this load already, so nothing is appended", MpilocWarning, 2)
                else:
                    self._add_to(now, reader)
            self.staging.discard()

    def _add_to(self, now: Contents, reader: PartReader) -> None:
        target = self.target
        rules.check_same_table(target, now, self.spec, reader.has_rows)
        new = self._complete(now)
        parts = [(name, new.folders[folder][name]) for folder in new.folders for name in new.rows_in(folder)]
        model = newest_with_rows(target, now, self.spec, reader.has_rows)
        if model and parts:
            reader.check_alike(model, self.directory.at(parts[0][1].path))
        record = Journal(
            output="",
            work=posixpath.relpath(self.staging.directory.path, target.path),
            steps=[Step(name, None, has_new=True) for name, _ in parts],
            in_pieces=sorted({posixpath.dirname(name) for name, _ in parts}),
            suffix=self.spec.suffix,
            report=self.spec.report,
            marker_time=now.marker_time,
            is_append=True,
        )
        # A job with no rows has left these, perhaps with other columns, or beside what are now partitions.
        if parts and (model is None or self.spec.partition_by):
            for name in now.job_files.intersection(now.rows_in("")):
                target.fs.remove((target / name).path)
        Addition(record, journal_inside(target)).start(self.staging.directory)
        renew_marker(target, now)

    def _move_in(self, new: Contents) -> None:
        """One rename needs no journal."""
        fs = self.target.fs
        for folder in new.folders:
            fs.flush((self.directory / folder).path)
        move_in(self.directory, self.target)
        fs.flush(self.target.parent.path)
        self.staging.remove()

    def _fit_among(self, now: Contents, new: Contents) -> None:
        # The one part of a job with no rows would stand beside the table's partitions.
        for name in new.rows_in(""):
            self.target.fs.remove((self.directory / name).path)
        # A newer _SUCCESS would make a job's of the parts that were edited, or that no job wrote.
        for folder in now.folders.keys() - new.folders.keys():
            has_others = any(name not in now.job_files for name, _ in now.parts_in(folder))
            if has_others and not now.find(f"{folder}/{SUCCESS}"):
                # Where this user cannot write, no job of theirs deletes.
                with suppress(FileExistsError, PermissionError):
                    (self.target / folder / KEEP).create_empty()

    def _complete(self, now: Contents) -> Contents:
        """Give the staged parts their access and their _SUCCESS."""
        fs = self.target.fs
        marker = self.directory / SUCCESS
        marker.create_empty()
        fs.flush(marker.path)
        new = Contents.of(self.directory)
        access_of = cache(partial(self._access_of, now))
        # Rows that move to another folder may have been any old one's.
        any_old = None if self.spec.keeps_others else _most_private(now, now.folders)
        if now.top and not now.top.is_directory:
            any_old = ""
        for folder, entries in new.folders.items():
            model = _most_private(now, [folder]) or any_old
            if model is not None and new.rows_in(folder):
                for file in (entry for entry in entries.values() if not entry.is_directory):
                    restrict(
                        self.directory.at(file.path), access_of(model, is_moved=posixpath.dirname(model) != folder)
                    )
        fs.flush(self.staging.directory.path)
        # So that a part which is edited later is newer than the _SUCCESS.
        fs.await_stable_stamp(fs.stat(marker.path))
        return new.without_ending(STAGED)

    def _access_of(self, now: Contents, name: str, *, is_moved: bool) -> Attributes:
        """Rows that have moved no longer lie in the directories that closed them to others."""
        attributes = self.target.fs.attributes((self.target / name).path)
        closed = now.closed_classes(name) if is_moved else 0
        return attributes._replace(permission=attributes.permission & ~closed)

    def _plan(self, now: Contents, new: Contents) -> Journal:
        planner = Planner(now, new, self.spec.keeps_others, self.typed_columns, cache(self._ready_successor))
        steps = planner.steps()
        work = hidden_sibling(self.staging.directory.parent / self.target.name, "publishing")
        return Journal(
            output="" if steps[0].name else self.target.name,
            work=posixpath.relpath(work.path, self.target.path),
            steps=steps,
            in_pieces=planner.folders_in_pieces(steps),
            suffix=self.spec.suffix,
            report=self.spec.report,
            marker_time=now.marker_time,
        )

    def _ready_successor(self, folder: str) -> bool:
        """Give a staged folder the old one's attributes as they are now, and tell whether it has them all."""
        fs = self.target.fs
        old = self.target / folder
        new = self.directory / folder
        # The staging has left the output unless that is pinned.
        must_stay = fs.is_pinned(old.path) if folder else self.staging.directory.parent == old
        attributes = fs.attributes(old.path)
        # This user could no longer empty a folder that is closed to its owner.
        if must_stay or attributes.permission & 0o700 != 0o700:
            return False
        fs.set_attributes(new.path, attributes)
        return fs.attributes(new.path) == attributes


def newest_with_rows(
    table: Location, contents: Contents, spec: OutputSpec, has_rows: Callable[[Location], bool]
) -> Location | None:
    """Give the part that an append must be like, or None for a table with no rows."""
    names = (name for folder in contents.folders for name in contents.rows_in(folder) if name != spec.report)
    entries = {name: entry for name in names if (entry := contents.find(name))}
    files = [(entry.modified, name) for name, entry in entries.items() if entry.size and not entry.is_directory]
    return next(filter(has_rows, (table / name for _, name in sorted(files, reverse=True))), None)


def _most_private(contents: Contents, folders: Iterable[str]) -> str | None:
    """Give the file of these folders' rows that the fewest can read."""
    names = [name for folder in folders for name in contents.rows_in(folder)]
    files = [name for name in names if (entry := contents.find(name)) and not entry.is_directory]
    return max(files, key=lambda name: (contents.closed_classes(name), name in contents.job_files), default=None)


def _repaired_contents(target: Location, suffix: str) -> Contents:
    """First finish what killed jobs have left of the target, of the table that it lies in, and of its partitions."""
    above = target
    repair(above)
    while is_partition(above.name):
        above = above.parent
        repair(above)
    list_target = partial(Contents.of, target, suffix, marker_time_above(target))
    contents = list_target()
    files = [name for entries in contents.folders.values() for name in entries if name.endswith(journal.ENDING)]
    for file in (target / name for name in files):
        if record := Journal.load(file):
            repair(file.parent / record.output)
    return list_target() if files else contents
