"""`mpiloc recover`: finishes or removes what killed writers have left."""

import errno
import re
import time
from collections.abc import Callable, Iterator
from functools import partial

from mpiloc.errors import MpilocError
from mpiloc.storage.commit import Staging
from mpiloc.storage.commit.access import share_journal
from mpiloc.storage.commit.locks import locked
from mpiloc.storage.commit.names import delete
from mpiloc.storage.commit.replacement import repair
from mpiloc.storage.commit.staging import is_bookkeeping, maker_has_ended
from mpiloc.storage.drafts.joining import put_together
from mpiloc.storage.drafts.peers import WRITERS_NAME, Liveness, has_writers, liveness, writers_lock
from mpiloc.storage.journal import ENDING
from mpiloc.storage.locations import Location
from mpiloc.storage.protocol import Entry
from mpiloc.storage.synced.layout import JOURNAL_NAME, MARK, is_marked, journal_of, tail_of

# HDFS's soft limit on a lease is a minute.
LEASE_SECONDS = 70
POLL_SECONDS = 2

_WORK_NAME = re.compile(r"\..*\.(staging|shuffle|checkpoint|discarded)-\w{12,}", re.DOTALL)
_LOCK_NAME = re.compile(r"\.(.*\.)?mpiloc-lock(-break)*", re.DOTALL)

Step = Callable[[], None]


class Recovery:
    """`say` is told what is done. A step raises OSError or MpilocError, and the later ones can still be taken."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._deadline: float | None = None

    def steps(self, location: Location) -> Iterator[Step]:
        """Give them for a file or a tree, or for a name that a killed writer was to create."""
        stem = f".{location.name[:40]}.".replace(",", "-")

        def is_its_own(name: str) -> bool:
            return name in (location.name, f".{location.name[:50]}{ENDING}") or name.replace(",", "-").startswith(stem)

        beside = list(self._steps_in(location.parent, is_its_own)) if location.name else []
        yield from beside
        entry = location.find()
        if entry is None and not beside:
            raise FileNotFoundError(errno.ENOENT, "No such file, and nothing is left of its writers", str(location))
        waiting = [location] if entry and entry.is_directory else []
        while waiting:
            directory = waiting.pop()
            yield from self._steps_in(directory, lambda _: True)
            for child in directory.fs.listdir(directory.path):
                below = directory.at(child.path)
                if child.is_directory and not below.is_link and not is_bookkeeping(child.name):
                    waiting.append(below)

    def _steps_in(self, directory: Location, is_wanted: Callable[[str], bool]) -> Iterator[Step]:
        entries = directory.plain_fs.listdir(directory.path)
        wanted = [directory.at(entry.path) for entry in entries if is_wanted(entry.name)]
        for at in wanted:
            if at.name.endswith(ENDING) and at.name.startswith("."):
                yield partial(self._repair, at)
            elif WRITERS_NAME.fullmatch(at.name):
                yield partial(self._remove_dead_writers, at)
            elif _WORK_NAME.fullmatch(at.name):
                yield partial(self._remove_work, at)
            elif _LOCK_NAME.fullmatch(at.name):
                yield partial(_break_if_stale, at)
        journals = {entry.path: entry for entry in entries if JOURNAL_NAME.fullmatch(entry.name)}
        if not journals:
            return
        # A file's own journal must not be taken for that of a copy which was renamed.
        for base in sorted(entries, key=lambda entry: journal_of(entry) not in journals):
            journal = _journal_among(journals, base)
            if journal:
                del journals[journal.path]
                journals.pop(tail_of(journal.path), None)
            if journal and (is_wanted(base.name) or is_wanted(journal.name)):
                yield partial(self._put_together, directory.at(base.path), base, journal)
        for orphan in journals.values():
            if is_wanted(orphan.name):
                yield partial(self._remove_orphan, directory.at(orphan.path))

    def _repair(self, journal: Location) -> None:
        repair(journal.parent / journal.name.removesuffix(ENDING).removeprefix("."))
        if not journal.find():
            self._say(f"finished the replacement that {journal} recorded")

    def _remove_dead_writers(self, shared: Location) -> None:
        stagings = [shared.at(entry.path) for entry in shared.fs.listdir(shared.path)]
        for staging in stagings:
            if self._await_death(staging):
                Staging(staging, shares_parent=True).discard()
                self._say(f"removed {staging}, whose writer is dead")
            else:
                self._say(f"kept {staging}, whose writer lives")
        if not stagings:
            shared.fs.remove_empty(shared.path)

    def _await_death(self, staging: Location) -> bool:
        while (state := liveness(staging)) is Liveness.SILENT:
            if self._deadline is None:
                self._deadline = time.monotonic() + LEASE_SECONDS
                self._say("a writer does not answer; waiting up to a minute for its lease to run out")
            if time.monotonic() > self._deadline:
                break
            time.sleep(POLL_SECONDS)
        return state is Liveness.DEAD

    def _remove_work(self, work: Location) -> None:
        if maker_has_ended(work.name):
            work.fs.remove(work.path)
            self._say(f"removed {work}, whose writer is dead")
        elif work.find():
            self._say(f"kept {work}: its writer lives, or ran on another host")

    def _put_together(self, file: Location, base: Entry, journal: Entry) -> None:
        fs = file.plain_fs
        with writers_lock(file):
            if has_writers(file):
                raise MpilocError(f"{file} is open for writing, and is put together when it is closed")
            if fs.stat(file.path).stamp != base.stamp:
                return
            # Another tool may have renamed the file, or changed its mode.
            if journal.path != journal_of(base):
                fs.rename(journal.path, journal_of(base))
            if not is_marked(base):
                fs.set_permission(file.path, base.permission | MARK)
                share_journal(file)
            if put_together(file):
                self._say(f"put {file} together")

    def _remove_orphan(self, journal: Location) -> None:
        # A long listing is no snapshot, and may have missed a new file.
        entries = journal.plain_fs.listdir(journal.parent.path)
        if journal.path.removesuffix(".tail") not in map(journal_of, entries):
            kept = delete(journal)
            self._say(f"{f'moved to {kept}' if kept else 'removed'} {journal}, whose file is gone")


def _journal_among(journals: dict[str, Entry], base: Entry) -> Entry | None:
    found = journals.get(journal_of(base))
    if found is None and is_marked(base):
        found = next((each for each in journals.values() if _was_named_for(each, base)), None)
    return found if found and not base.is_directory and found.owner[0] == base.owner[0] else None


def _was_named_for(journal: Entry, base: Entry) -> bool:
    """Tell whether it is the journal of this file under an earlier name."""
    earlier = journal.path.removesuffix(journal.name) + journal.name[1:].rpartition(".synced-")[0]
    return journal_of(base._replace(path=earlier)) == journal.path


def _break_if_stale(lock: Location) -> None:
    with locked(lock):
        pass
