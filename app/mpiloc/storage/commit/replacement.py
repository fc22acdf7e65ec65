"""Carries out a journal: moves the old entries aside and the new ones in, and then disposes of the old."""

import posixpath
import warnings
from contextlib import suppress
from dataclasses import dataclass

from mpiloc.errors import MpilocWarning, describe
from mpiloc.storage.commit.access import take_over
from mpiloc.storage.commit.claims import move_in
from mpiloc.storage.commit.contents import Contents
from mpiloc.storage.commit.disposal import dispose_of
from mpiloc.storage.journal import UNFINISHED, Journal, Step
from mpiloc.storage.locations import Location

NEW = "new"
OLD = "old"
# A part has this after its suffix until it is published, since DuckDB's `**/*.parquet` looks into hidden directories.
STAGED = ".staged"


@dataclass(frozen=True)
class Replacement:
    """Its caller holds the output's locks. Each step can be done again, or undone, wherever it was cut short."""

    journal: Journal
    file: Location

    @property
    def _output(self) -> Location:
        return self.file.parent / self.journal.output

    @property
    def _work(self) -> Location:
        return self._output.at(posixpath.normpath((self._output / self.journal.work).path))

    def start(self, staged: Location) -> None:
        """Raise OSError with the old output back in its place, or else with the journal left for a later run."""
        self.journal.save(self.file)
        try:
            # From here on, no clean-up takes it for staged work, since it will hold old data.
            staged.fs.rename(staged.path, self._work.path)
            staged.fs.flush(staged.parent.path)
        except BaseException:
            with suppress(OSError):
                self._remove()
            raise
        self._run(is_resumed=False)

    def resume(self) -> None:
        """Finish the work of a writer that was killed, but leave what others have changed since."""
        if (self._work / NEW).find() or (self._work / OLD).find():
            self._run(is_resumed=True)
        else:
            self._remove()

    def _run(self, *, is_resumed: bool) -> None:
        begun = []
        try:
            self._put_up_warnings()
            self._name_parts()
            for step in self.journal.steps:
                if not is_resumed or self._is_due(step):
                    begun.append(step)
                    self._do(step)
        except BaseException:
            self._undo_all(begun, is_resumed=is_resumed)
            raise
        self._take_down_warnings()
        self._dispose()

    def _places(self, step: Step) -> tuple[Location, Location, Location]:
        return self._output / step.name, self._work / NEW / step.name, self._work / OLD / step.name

    def _is_due(self, step: Step) -> bool:
        target, new, _ = self._places(step)
        self._finish_exchange(step)
        if step.has_new and not new.find():
            return False
        found = target.find()
        return found.stamp == step.old if found else step.has_new

    def _name_parts(self) -> None:
        new = self._work / NEW
        staged = Contents.of(new)
        for folder, entries in staged.folders.items():
            for entry in entries.values():
                if entry.name.endswith(STAGED) and not entry.is_directory:
                    new.fs.rename(entry.path, entry.path.removesuffix(STAGED))
            new.fs.flush((new / folder).path)

    def _do(self, step: Step) -> None:
        target, new, aside = self._places(step)
        fs = target.fs
        if not (step.old and (target.is_link or target.find())):
            if step.has_new:
                move_in(new, target)
            return
        self._make_room_for(step.name)
        if not step.has_new:
            fs.rename(target.path, aside.path)
        elif fs.exchange(new.path, target.path):
            fs.rename(new.path, aside.path)
        else:
            warning = self._warning_in(target.parent)
            is_own_warning = _try_to_create(warning)
            fs.rename(target.path, aside.path)
            move_in(new, target)
            if is_own_warning:
                fs.remove(warning.path)

    def _make_room_for(self, name: str) -> None:
        """Old entries are set aside in directories that are as closed as those that they leave."""
        folder = posixpath.dirname(name)
        mirror = self._work / OLD / folder
        if name and not mirror.find():
            self._make_room_for(folder)
            mirror.fs.makedirs(mirror.path)
            attributes = mirror.fs.attributes((self._output / folder).path)
            take_over(mirror, attributes._replace(permission=attributes.permission | 0o700))

    def _finish_exchange(self, step: Step) -> None:
        """After an exchange, the old entry has the new one's name."""
        _, new, aside = self._places(step)
        found = new.find() if step.old and step.has_new else None
        if found and step.old and found.inode and found.inode == step.old[0]:
            new.fs.rename(new.path, aside.path)

    def _undo_all(self, steps: list[Step], *, is_resumed: bool) -> None:
        try:
            for step in reversed(steps):
                self._undo(step)
            # Or the steps of the killed writer would be left with no record.
            if not is_resumed:
                self._take_down_warnings()
                self._remove()
        except OSError:
            warnings.warn(
                f"{self._output} is partly replaced; the next job that writes it finishes that", MpilocWarning, 2
            )

    def _undo(self, step: Step) -> None:
        target, new, aside = self._places(step)
        self._finish_exchange(step)
        if step.has_new and not new.find():
            target.fs.rename(target.path, new.path)
        if step.old and (aside.is_link or aside.find()):
            target.fs.rename(aside.path, target.path)

    def _warning_in(self, directory: Location) -> Location:
        """An empty file is no Parquet, so other programs fail on it too, and count no row twice or not at all."""
        return directory / f"{UNFINISHED}-{self._work.name[-12:]}{self.journal.suffix}"

    @property
    def _changed_directories(self) -> set[Location]:
        return {(self._output / step.name).parent for step in self.journal.steps}

    def gap(self) -> Location | None:
        """Give a directory that lacks some of its rows, if there is one."""
        return next((at for at in self._changed_directories if self._warning_in(at).find()), None)

    def _put_up_warnings(self) -> None:
        # In the work too, which DuckDB's `**` looks into.
        for directory in [*(self._output / folder for folder in self.journal.in_pieces), self._work]:
            if _try_to_create(self._warning_in(directory)):
                directory.fs.flush(directory.path)

    def _take_down_warnings(self) -> None:
        for directory in self._changed_directories:
            with suppress(FileNotFoundError):
                directory.fs.remove(self._warning_in(directory).path)
                directory.fs.flush(directory.path)

    def _dispose(self) -> None:
        """The new output stands, so nothing fails the job now."""
        try:
            dispose_of(self._work / OLD, self._output, self.journal)
            self._remove()
        except OSError as error:
            # Or each later job would try in vain to finish it.
            with suppress(OSError):
                self.file.fs.remove(self.file.path)
            warnings.warn(f"the old {self._output} stays in {self._work} ({describe(error)})", MpilocWarning, 2)

    def _remove(self) -> None:
        self._work.fs.remove(self._work.path)
        self.file.fs.remove(self.file.path)


def _try_to_create(file: Location) -> bool:
    with suppress(FileExistsError, FileNotFoundError):
        file.create_empty()
        return True
    return False
