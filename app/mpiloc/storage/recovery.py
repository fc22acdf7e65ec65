"""`mpiloc recover`: finishes or removes what killed writers have left."""

import errno
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from mpiloc.errors import MpilocError
from mpiloc.storage.commit import Staging
from mpiloc.storage.commit.locks import locked
from mpiloc.storage.commit.repairs import repair
from mpiloc.storage.commit.staging import is_bookkeeping, maker_has_ended
from mpiloc.storage.journal import ENDING
from mpiloc.storage.locations import Location
from mpiloc.storage.protocol import Entry
from mpiloc.storage.staged.joining import put_together
from mpiloc.storage.staged.recording import restore_mark
from mpiloc.storage.synced.layout import (
    FINISHING,
    JOURNAL_NAME,
    MARK,
    digest,
    find,
    has_journal,
    hidden_for,
    hidden_stem,
    is_marked,
    journal_of,
    list_records,
    tail_of,
)
from mpiloc.storage.synced.peers import WRITERS_NAME, Liveness, has_writers, liveness, writers_lock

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
        strays = Strays()
        beside = list(self._steps_in(location.parent, strays, location.name)) if location.name else []
        yield from beside
        entry = location.find()
        if entry is None and not (beside or strays.journals):
            raise FileNotFoundError(errno.ENOENT, "No such file, and nothing is left of its writers", str(location))
        waiting = [location] if entry and entry.is_directory else []
        while waiting:
            directory = waiting.pop()
            yield from self._steps_in(directory, strays)
            for child in directory.fs.listdir(directory.path):
                below = directory.at(child.path)
                if child.is_directory and not below.is_link and not is_bookkeeping(child.name):
                    waiting.append(below)
        for journal, base in strays.matched():
            if base:
                yield partial(self._put_together, location.at(base.path), base, journal)
            else:
                yield partial(self._remove_if_spent, location.at(journal.path))

    def _steps_in(self, directory: Location, strays: "Strays", only: str = "") -> Iterator[Step]:
        """With `only`, those of the file of that name."""
        entries = directory.plain_fs.listdir(directory.path)
        wanted = [directory.at(entry.path) for entry in entries if not only or _belongs_to(only, entry.name)]
        for at in wanted:
            if at.name.endswith(ENDING) and at.name.startswith("."):
                yield partial(self._repair, at)
            elif WRITERS_NAME.fullmatch(at.name):
                yield partial(self._remove_dead_writers, at)
            elif _WORK_NAME.fullmatch(at.name):
                yield partial(self._remove_work, at)
            elif _LOCK_NAME.fullmatch(at.name):
                yield partial(_break_if_stale, at)
        journals = {entry.path: entry for entry in entries if _is_journal(entry)}
        for base in (entry for entry in entries if not entry.is_directory and (journals or is_marked(entry))):
            if journal := journals.pop(journal_of(base), None):
                if only in ("", base.name):
                    yield partial(self._put_together, directory.at(base.path), base, journal)
            elif is_marked(base):
                strays.files.append(base)
        # A file that was renamed is asked for by its new name.
        stamps = {digest(base.stamp) for base in strays.files if base.name == only}
        for journal in journals.values():
            if not only or _belongs_to(only, journal.name) or journal.name.rpartition("-")[2] in stamps:
                strays.journals.append(journal)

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
            if journal.owner[0] != base.owner[0]:
                raise MpilocError(f"{file} and its journal, {journal.name}, have two owners: give both the same")
            # Another tool may have moved the file.
            if journal.path != journal_of(base):
                if find(fs, tail_of(journal.path)):
                    fs.rename(tail_of(journal.path), tail_of(journal_of(base)))
                fs.rename(journal.path, journal_of(base))
            restore_mark(file, base)
            if put_together(file):
                self._say(f"put {file} together")

    def _remove_if_spent(self, journal: Location) -> None:
        fs = journal.plain_fs
        # A long listing is no snapshot, and may have missed a new file.
        entries = fs.listdir(journal.parent.path)
        if journal.path in map(journal_of, entries):
            return
        start = journal.path.rpartition("-")[0]
        successor = next((entry for entry in entries if hidden_for(entry.path, "synced") == start), None)
        is_finished = successor and find(fs, f"{journal.path}/{FINISHING}")
        if list_records(fs, journal.path) and not is_finished:
            raise MpilocError(
                f"{journal} holds synced bytes of a file that another tool has moved, touched, copied or removed. "
                "Put that file back as it was, or else delete the journal with `mpiloc rm -r`"
            )
        if successor and is_finished and is_marked(successor) and not has_journal(fs, successor):
            fs.set_permission(successor.path, successor.permission & ~MARK)
        fs.remove(tail_of(journal.path))
        fs.remove(journal.path)
        self._say(f"removed {journal}, which nothing needs")


@dataclass
class Strays:
    """The journals without a file, and the marked files without a journal."""

    journals: list[Entry] = field(default_factory=list)
    files: list[Entry] = field(default_factory=list)

    def matched(self) -> Iterator[tuple[Entry, Entry | None]]:
        """Give each journal with its file: the only one that has its size and time, or also its name."""
        by_key: dict[str, list[Entry]] = {}
        for file in self.files:
            for key in _keys(digest(file.name), digest(file.stamp)):
                by_key.setdefault(key, []).append(file)
        keys = [_keys(*journal.name.rsplit("-", 2)[1:]) for journal in self.journals]
        claims = Counter(key for own in keys for key in own)
        for journal, own in zip(self.journals, keys, strict=True):
            unique = (key for key in own if claims[key] == len(by_key.get(key, ())) == 1)
            yield journal, next((by_key[key][0] for key in unique), None)


def _keys(name: str, stamp: str) -> tuple[str, str]:
    return f"{name}-{stamp}", stamp


def _is_journal(entry: Entry) -> bool:
    return entry.is_directory and bool(JOURNAL_NAME.fullmatch(entry.name))


def _belongs_to(name: str, hidden: str) -> bool:
    """Tell the hidden siblings of `out` from those of `out.h5`."""
    stem = hidden_stem(name)
    hidden = hidden.replace(",", "-")
    is_sibling = hidden.startswith(stem) and "." not in hidden.removeprefix(stem).removesuffix(".mpiloc-lock")
    return is_sibling or hidden == f".{name[:50]}{ENDING}".replace(",", "-")


def _break_if_stale(lock: Location) -> None:
    with locked(lock):
        pass
