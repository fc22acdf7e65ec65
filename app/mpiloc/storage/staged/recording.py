"""Writing a file's journal. Its callers hold the `writers_lock`."""

import errno
import secrets
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mpiloc.errors import ConflictError
from mpiloc.storage.commit import Claim, publish_file
from mpiloc.storage.commit.access import share_journal
from mpiloc.storage.commit.claims import conflict
from mpiloc.storage.hosts import HostNames
from mpiloc.storage.locations import Location, read_range
from mpiloc.storage.protocol import Entry, StoredFile
from mpiloc.storage.staged.target import Target
from mpiloc.storage.synced import pieces
from mpiloc.storage.synced.access import FILE_PERMISSION
from mpiloc.storage.synced.layout import (
    MARK,
    RECORDS,
    TURN,
    Record,
    data_file,
    find,
    has_journal,
    is_marked,
    journal_of,
    list_records,
    tail_of,
)
from mpiloc.storage.synced.peers import has_live_peer
from mpiloc.storage.synced.pieces import BASE, SOURCE, Pieces
from mpiloc.storage.synced.state import SyncedState, Update, encode

# A whole record spares readers those before it. One comes after so many others, or more if it would be long.
RECORDS_BETWEEN_WHOLE = 16
PIECES_PER_RECORD = 256
# Only a writer that has lost the lock needs a second.
RECORD_TRIES = 3


def begin_journal(target: Target, host: str) -> SyncedState:
    """Give the state that the writer has seen, with a journal for it. Raise ConflictError if the file is another."""
    file = target.location
    old = target.old
    fs = file.plain_fs
    if old and old.synced:
        return old.synced
    base = find(fs, file.path)
    if base is None and not target.old_size:
        empty = target.staging / "base"
        with target.create(empty):
            pass
        publish_file(replace(target.claim, old=None), empty)
        base = fs.stat(file.path)
    elif base is None:
        raise _removed(file)
    else:
        is_as_seen = old is not None and old.version.stamp == base.stamp
        is_new_of_peer = not (target.old_size or base.size) and has_journal(fs, base)
        if not (is_as_seen or is_new_of_peer):
            raise conflict(file, base, existed=old is not None)
    if not has_journal(fs, base):
        base = _marked(target, base, host)
        fs.makedirs(journal_of(base), 0o700)
        fs.flush(file.parent.path)
    return SyncedState.unchanged(fs.locate(base, HostNames([host])), journal_of(base))


def restore_mark(file: Location, base: Entry) -> None:
    """Another tool's chmod drops the mark, and the journal would then be overlooked."""
    if not is_marked(base) and has_journal(file.plain_fs, base):
        file.plain_fs.set_permission(file.path, base.permission | MARK)
        share_journal(file)


def check_base(file: Location, state: SyncedState) -> Entry:
    """Raise OSError unless the journal is still the file's."""
    base = find(file.plain_fs, file.path)
    if base is None:
        raise _removed(file)
    if journal_of(base) != state.journal:
        raise conflict(file, base, existed=True)
    return base


class Recorder:
    """Adds one writer's records."""

    def __init__(self) -> None:
        self._bytes_since_whole = 0
        self._turn = f"{TURN}{secrets.token_hex(8)}"
        # The data files that records have listed. Any other may be about to be.
        self._sources: set[int] = set()

    def record(self, target: Target, seen: SyncedState, changes: Pieces, *, kept: int, size: int) -> list[Update]:
        """Add what was written since `seen`, of which `kept` bytes were not cut off. Give all the records since.

        Raise ConflictError if another writer has meanwhile given some of those bytes other values.
        """
        file = target.location
        restore_mark(file, check_base(file, seen))
        if not seen.records:
            share_journal(file)
        self._sources = self._sources or _sources_in(seen.pieces)
        for _ in range(RECORD_TRIES - 1):
            with suppress(FileNotFoundError):
                return self._record(target, seen, changes, kept, size)
            check_base(file, seen)
        return self._record(target, seen, changes, kept, size)

    def _record(self, target: Target, seen: SyncedState, changes: Pieces, kept: int, size: int) -> list[Update]:
        file = target.location
        is_cut = kept < seen.size
        if not len(changes) and kept == size == seen.size:
            return seen.updates(file.plain_fs)
        turn = self._take_turn(file.at(seen.journal) / RECORDS)
        updates = seen.updates(file.plain_fs)
        now = seen.after(updates)
        theirs = _written_since(seen, now)
        _refuse_overlap(file, now, pieces.intersection(changes, theirs))
        lower = pieces.overlaid(pieces.within(now.pieces, 0, kept), theirs) if is_cut else now.pieces
        size = max(_merged_size(seen, now, theirs, size, is_cut=is_cut), _end_of(changes))
        self._bytes_since_whole += pieces.total(changes)
        is_whole = (
            is_cut
            or self._bytes_since_whole > 2 * size
            or len(now.records) > max(RECORDS_BETWEEN_WHOLE, len(lower) // PIECES_PER_RECORD)
        )
        record = Record(now.number + 1, size, is_whole)
        listed = pieces.overlaid(lower, changes) if is_whole else changes
        _save(target, turn, record, listed)
        updates.append((record, listed))
        self._sources.update(*(_sources_in(listed) for _, listed in updates))
        if is_whole:
            self._bytes_since_whole = 0
            with suppress(OSError):  # it goes with the journal at the latest
                self._remove_superseded(target, now, _sources_in(listed))
        return updates

    def _take_turn(self, records: Location) -> Location:
        """A writer that was stopped may have lost the lock without knowing. Without its turn, it can add no record."""
        fs = records.plain_fs
        turns = {entry.name for entry in fs.listdir(records.path) if entry.name.startswith(TURN)}
        if self._turn not in turns:
            fs.makedirs((records / self._turn).path)
            turns = {entry.name for entry in fs.listdir(records.path) if entry.name.startswith(TURN)}
        for other in turns - {self._turn}:
            # Another user's, in which a killed writer has left a file.
            with suppress(PermissionError):
                fs.remove((records / other).path)
        return records / self._turn

    def _remove_superseded(self, target: Target, before: SyncedState, needed: set[int]) -> None:
        fs = target.location.plain_fs
        for record in list_records(fs, before.journal):
            if record.number <= before.number:
                fs.remove(f"{before.journal}/{RECORDS}/{record.name}")
        unneeded = self._sources - needed - {BASE}
        # Another writer may be reading them.
        if unneeded and not has_live_peer(target.location, target.staging):
            for source in unneeded:
                fs.remove(data_file(before.journal, source))
            self._sources -= unneeded


def _sources_in(listed: Pieces) -> set[int]:
    return set(np.unique(listed[:, SOURCE]).tolist())


def _end_of(listed: Pieces) -> int:
    return int(listed[:, pieces.END].max(initial=0))


def _removed(file: Location) -> OSError:
    return FileNotFoundError(errno.ENOENT, "Another program has removed or renamed the file meanwhile", str(file))


def _marked(target: Target, base: Entry, host: str) -> Entry:
    file = target.location
    fs = file.plain_fs
    if find(fs, journal_of(base)):
        problem = "The file has a journal that is not its owner's: give both one owner, or remove the journal"
        raise OSError(errno.EPERM, problem, str(file.at(journal_of(base))))
    # A file with the same name, size and time may have left it.
    fs.remove(tail_of(journal_of(base)))
    if fs.stat(target.empty.path).owner[0] != base.owner[0]:
        # Only its owner may mark a file, so this user's copy takes its place, as it would at close.
        copy = target.staging / "copy"
        with target.create(copy) as writer:
            for data in target.unwritten(0, base.size, base.size, host):
                writer.write(data)
        publish_file(Claim(file, base), copy)
        base = fs.stat(file.path)
    fs.set_permission(file.path, base.permission | MARK)
    return fs.stat(file.path)


def _written_since(seen: SyncedState, now: SyncedState) -> Pieces:
    if now.number == seen.number:
        return pieces.table()
    return now.pieces[~np.isin(now.pieces[:, SOURCE], np.r_[BASE, seen.pieces[:, SOURCE]])]


def _merged_size(seen: SyncedState, now: SyncedState, theirs: Pieces, size: int, *, is_cut: bool) -> int:
    """A cut drops only what its writer has seen."""
    if is_cut:
        return max(size, _end_of(theirs))
    return max(size, now.size) if size > seen.size else now.size


def _refuse_overlap(file: Location, now: SyncedState, overlap: Pieces) -> None:
    """Nothing tells which of two such writes came last. It does not matter if they agree, as on a header."""
    ours = replace(now, pieces=overlap).as_file()
    for start, end, *_ in overlap.tolist():
        if not _same_bytes(ours, now.as_file(), start, end):
            problem = f"Another program has changed the file meanwhile, in bytes {start} to {end}, which this one wrote"
            raise ConflictError(errno.EBUSY, problem, str(file))


def _same_bytes(one: StoredFile, other: StoredFile, start: int, end: int) -> bool:
    pairs = zip(read_range(one, start, end, ""), read_range(other, start, end, ""), strict=True)
    return all(bytes(mine) == bytes(theirs) for mine, theirs in pairs)


def _save(target: Target, turn: Location, record: Record, listed: Pieces) -> None:
    fs = turn.plain_fs
    staged = turn / record.name
    records = turn.parent
    with fs.create(staged.path, replication=target.replication or None) as writer:
        writer.write(encode(listed))
    fs.set_permission(staged.path, FILE_PERMISSION)
    fs.flush(staged.path)
    fs.flush(records.parent.path)
    fs.rename(staged.path, (records / record.name).path)
    fs.flush(records.path)
