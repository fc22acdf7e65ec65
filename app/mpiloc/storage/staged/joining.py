"""Puts a synced file together. Concat takes the data files that count whole, and all else is copied.

After a kill at any step, the file still reads as it was synced: the first data file is renamed to `joined-OFFSET`
before concat consumes the others, and a reader that misses one finds its bytes there.
"""

import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Self

from mpiloc.runtime import cleanup
from mpiloc.sizes import MIB
from mpiloc.storage.commit import Claim, publish_file
from mpiloc.storage.commit.access import take_over
from mpiloc.storage.commit.claims import conflict
from mpiloc.storage.hosts import HostNames
from mpiloc.storage.locations import Location, open_reader
from mpiloc.storage.staged.assembly import Part, fill_gaps, find_gaps
from mpiloc.storage.staged.changes import new_data_file
from mpiloc.storage.staged.recording import check_base
from mpiloc.storage.staged.target import Target
from mpiloc.storage.synced import pieces
from mpiloc.storage.synced.access import FILE_PERMISSION
from mpiloc.storage.synced.layout import FINISHING, JOINED, MARK, data_file, find, list_records, tail_of
from mpiloc.storage.synced.peers import writers_lock
from mpiloc.storage.synced.state import SyncedState

# A shorter data file is copied with its neighbours, since it would be a block of its own.
SHORTEST_PART = 1 * MIB


@dataclass(frozen=True)
class Joining:
    state: SyncedState
    # The data files that go into the file as they are.
    parts: list[Part]
    gaps: list[tuple[int, int]]
    # Where the parts and gaps begin: at 0, or behind a base that stays.
    start: int
    # Whether an earlier try has left a joined file, which this one must not disturb.
    is_repeated: bool

    @classmethod
    def plan(cls, target: Target, state: SyncedState, *, may_extend: bool = True) -> Self:
        fs = target.location.plain_fs
        base = state.base
        files = {entry.path: entry for entry in fs.listdir(state.journal)}
        is_repeated = any(entry.name.startswith(JOINED) for entry in files.values())
        is_repeated |= find(fs, tail_of(state.journal)) is not None
        model = fs.stat(target.empty.path)
        layout = model.block_size, model.replication
        lengths = state.pieces[:, pieces.END] - state.pieces[:, pieces.START]
        parts = []
        for start, end, source, _ in state.pieces[lengths >= min(SHORTEST_PART, target.block_size)].tolist():
            entry = files.get(data_file(state.journal, source))
            fits = entry and (entry.block_size, entry.replication) == layout and entry.owner[0] == model.owner[0]
            if entry and fits and entry.size == end - start and not is_repeated:
                parts.append(Part(start, end, target.location.at(entry.path)))
        is_base_intact = state.pieces[:1].tolist() == [[0, base.size, pieces.BASE, 0]]
        extends = may_extend and is_base_intact and not is_repeated and target.has_layout_of(base)
        start = base.size if extends else 0
        return cls(state, parts, find_gaps(parts, start, state.size), start, is_repeated)

    def part_for_gap(self, target: Target, start: int, end: int) -> Part:
        return Part(start, end, new_data_file(target.location.at(self.state.journal))[1])

    def fill(self, target: Target, gaps: Sequence[Part], host: str) -> None:
        fill_gaps(target, gaps, partial(open_reader, self.state.as_file(), host), lambda: None)

    def finish(self, target: Target, gaps: Sequence[Part], host: str) -> None:
        """Join the parts and the filled gaps, and show the file. The caller holds the `writers_lock`."""
        file = target.location
        journal = self.state.journal
        fs = file.plain_fs
        claim = Claim.of(file)
        base = check_base(file, self.state)
        # A process that was stopped may have lost the lock.
        if max((record.number for record in list_records(fs, journal)), default=0) != self.state.number:
            raise conflict(file, base, existed=True)
        parts = sorted([*self.parts, *gaps], key=lambda part: part.start)
        joined = self._concat([part.file for part in parts]) if parts else None
        fs.makedirs(f"{journal}/{FINISHING}")
        if not self.start:
            publish_file(claim, joined or target.empty)
        elif joined and not _extend(claim, joined, file.at(tail_of(journal))):
            # Appending to the base could leave a part of the new bytes in it.
            join_alone(target, self.plan(target, self.state, may_extend=False), host)
        else:
            with suppress(PermissionError):
                fs.set_permission(file.path, base.permission & ~MARK)
            fs.remove(journal)

    def _concat(self, files: Sequence[Location]) -> Location:
        joined = files[0]
        fs = joined.plain_fs
        if not self.is_repeated:
            joined = joined.parent / f"{JOINED}{self.start}"
            fs.set_permission(files[0].path, FILE_PERMISSION)
            fs.rename(files[0].path, joined.path)
        fs.concat(joined.path, [file.path for file in files[1:]])
        return joined


def put_together(file: Location) -> bool:
    """Make a file with a journal an ordinary one, and tell whether it had one. A writer that has it open then fails."""
    host = socket.gethostname()
    with cleanup.termination.raising(), writers_lock(file):
        claim = Claim.of(file)
        if not (claim.old and claim.old.journal):
            return False
        target = Target.prepare(claim, HostNames([host]), None, None)
        try:
            assert target.old
            assert target.old.synced
            join_alone(target, Joining.plan(target, target.old.synced), host)
        finally:
            target.staging.discard()
    return True


def join_alone(target: Target, joining: Joining, host: str) -> None:
    gaps = [joining.part_for_gap(target, *gap) for gap in joining.gaps]
    joining.fill(target, gaps, host)
    joining.finish(target, gaps, host)


def _extend(claim: Claim, joined: Location, tail: Location) -> bool:
    fs = tail.plain_fs
    with claim.held():
        # Outside the journal, its own mode must keep others out.
        take_over(joined, tail.fs.attributes(claim.target.path))
        fs.rename(joined.path, tail.path)
        return fs.try_concat(claim.target.path, [tail.path])
