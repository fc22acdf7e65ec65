"""Writing a file's journal. Its callers hold the `writers_lock`."""

import errno
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mpiloc.errors import ConflictError
from mpiloc.storage.commit import Claim, publish_file
from mpiloc.storage.commit.access import share_journal
from mpiloc.storage.commit.claims import conflict
from mpiloc.storage.drafts.peers import has_live_peer
from mpiloc.storage.drafts.target import Target
from mpiloc.storage.hosts import HostNames
from mpiloc.storage.locations import Location, read_range
from mpiloc.storage.protocol import Entry, StoredFile
from mpiloc.storage.synced import pieces
from mpiloc.storage.synced.access import FILE_PERMISSION
from mpiloc.storage.synced.layout import (
    JOINED,
    MARK,
    RECORDS,
    Record,
    data_file,
    find,
    has_journal,
    is_marked,
    journal_of,
    tail_of,
)
from mpiloc.storage.synced.pieces import BASE, SOURCE, Pieces
from mpiloc.storage.synced.state import SyncedState, encode

# A whole record spares readers those before it. One comes after so many others, or more if it would be long.
RECORDS_BETWEEN_WHOLE = 16
PIECES_PER_RECORD = 256


def begin_journal(target: Target, host: str) -> SyncedState:
    """Give the state that the writer has seen, with a journal for it. Raise ConflictError if the file is another."""
    file, old = target.location, target.old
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
    # An empty base with a journal is what another writer of a new file has made.
    elif not (old and old.version.stamp == base.stamp) and (target.old_size or base.size or not has_journal(fs, base)):
        raise conflict(file, base, existed=old is not None)
    if not has_journal(fs, base):
        base = _marked(target, base, host)
        fs.makedirs(journal_of(base), 0o700)
        fs.flush(file.parent.path)
    return SyncedState.unchanged(fs.locate(base, HostNames([host])), journal_of(base))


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

    def record(self, target: Target, seen: SyncedState, changes: Pieces, *, kept: int, size: int) -> SyncedState:
        """Add what was written since `seen`, of which `kept` bytes were not cut off. Give the file's new state.

        Raise ConflictError if another writer has meanwhile given some of those bytes other values.
        """
        file = target.location
        base = check_base(file, seen)
        now = seen.latest(file.plain_fs)
        # Another tool's chmod drops the mark.
        if not is_marked(base):
            file.plain_fs.set_permission(file.path, base.permission | MARK)
        if not (is_marked(base) and now.records):
            share_journal(file)
        if not len(changes) and kept == size == seen.size:
            return now
        theirs = _written_since(seen, now)
        _refuse_overlap(file, now, pieces.intersection(changes, theirs))
        lower = now.pieces
        if kept < seen.size:
            lower = pieces.overlaid(pieces.within(lower, 0, kept), theirs)
        size = _merged_size(seen, now, theirs, size, is_cut=kept < seen.size)
        self._bytes_since_whole += pieces.total(changes)
        is_whole = (
            kept < seen.size
            or self._bytes_since_whole > 2 * size
            or len(now.records) > max(RECORDS_BETWEEN_WHOLE, len(lower) // PIECES_PER_RECORD)
        )
        record = Record(now.number + 1, size, is_whole)
        listed = pieces.overlaid(lower, changes) if is_whole else changes
        _save(target, now.journal, record, listed)
        state = now.after(record, listed)
        if is_whole:
            self._bytes_since_whole = 0
            with suppress(OSError):  # it goes with the journal at the latest
                _remove_superseded(target, state)
        return state


def _removed(file: Location) -> OSError:
    return FileNotFoundError(errno.ENOENT, "Another program has removed or renamed the file meanwhile", str(file))


def _marked(target: Target, base: Entry, host: str) -> Entry:
    file = target.location
    fs = file.plain_fs
    # A file with the same name, size and time may have left them.
    fs.remove(journal_of(base))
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
        return max(size, int(theirs[:, pieces.END].max(initial=0)))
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


def _save(target: Target, journal: str, record: Record, listed: Pieces) -> None:
    fs, staged = target.location.plain_fs, target.staging / record.name
    with fs.create(staged.path, replication=target.replication or None, prompt=True) as writer:
        writer.write(encode(listed))
    fs.set_permission(staged.path, FILE_PERMISSION)
    fs.flush(staged.path)
    fs.flush(journal)
    fs.rename(staged.path, f"{journal}/{RECORDS}/{record.name}")
    fs.flush(f"{journal}/{RECORDS}")


def _remove_superseded(target: Target, state: SyncedState) -> None:
    fs = target.location.plain_fs
    for entry in fs.listdir(f"{state.journal}/{RECORDS}"):
        if entry.name != state.records[-1].name:
            fs.remove(entry.path)
    # Another writer may be reading its data files, or be about to list new ones.
    if not has_live_peer(target.location, target.staging):
        needed = {data_file(state.journal, source) for source in np.unique(state.pieces[:, SOURCE]).tolist()}
        for entry in fs.listdir(state.journal):
            if not (entry.is_directory or entry.path in needed or entry.name.startswith(JOINED)):
                fs.remove(entry.path)
