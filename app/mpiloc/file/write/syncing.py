"""What the ranks do together for a file's journal: add a record at Sync, and put the file together at Close."""

from collections.abc import Sequence

from mpiloc.comm.group import Group
from mpiloc.file.write.assembly import share_gaps
from mpiloc.kernels.store import OwnedRange
from mpiloc.storage.staged import Part, StagedWriter, Target
from mpiloc.storage.staged.changes import store_changes
from mpiloc.storage.staged.joining import Joining, join_alone
from mpiloc.storage.staged.recording import Recorder, begin_journal, check_base
from mpiloc.storage.synced import pieces
from mpiloc.storage.synced.peers import has_live_peer, other_writers, remove_dead_writers, writers_lock
from mpiloc.storage.synced.state import SyncedState, Update


class Syncing:
    """The public methods are collective, and raise an OSError on all the ranks or on none."""

    def __init__(self, group: Group, hosts: Sequence[str]) -> None:
        self._group = group
        self._hosts = hosts
        self._recorder = Recorder()

    def record(
        self, target: Target, writer: StagedWriter, owners: Sequence[OwnedRange], *, kept: int, size: int
    ) -> Target:
        """Make the staged file's changes durable. Give the target with the synced state for its old file."""
        group = self._group
        seen = (target.old and target.old.synced) or group.from_root(lambda: self._begin(target))
        with group.sharing_errors():
            try:
                own = store_changes(target, writer, owners, target.location.at(seen.journal))
            except OSError:
                # The journal goes with its file, which is the cause to name.
                check_base(target.location, seen)
                raise
        changes = pieces.merged(group.gather(own))

        def record() -> list[Update]:
            with writers_lock(target.location):
                return self._recorder.record(target, seen, changes, kept=kept, size=size)

        return target.with_old(seen.after(group.from_root(record)).as_file())

    def put_together(self, target: Target) -> None:
        """Leave the file's writers. The last of them makes it an ordinary file."""
        group = self._group
        plan = group.from_root(lambda: self._plan(target))
        if plan is None:
            return
        joining, shares = plan
        with group.sharing_errors():
            joining.fill(target, shares[group.rank], group.host)
        group.from_root(lambda: self._join(target, joining, [gap for share in shares for gap in share]))

    def _begin(self, target: Target) -> SyncedState:
        with writers_lock(target.location):
            return begin_journal(target, self._group.host)

    def _plan(self, target: Target) -> tuple[Joining, list[list[Part]]] | None:
        with writers_lock(target.location):
            state = _state_if_last(target)
            if state is None:
                return None
            joining = Joining.plan(target, state)
        shares = share_gaps(joining.gaps, target.with_old(state.base), [], self._hosts)
        return joining, [[joining.part_for_gap(target, *gap) for gap in share] for share in shares]

    def _join(self, target: Target, joining: Joining, gaps: Sequence[Part]) -> None:
        with writers_lock(target.location):
            # Another writer may have opened the file meanwhile, and even closed it.
            state = _state_if_last(target)
            if state is None:
                return
            if state.number == joining.state.number:
                joining.finish(target, gaps, self._group.host)
            else:
                join_alone(target, Joining.plan(target, state), self._group.host)
            remove_dead_writers(target.location, target.staging)
            target.staging.remove()


def leave_if_in_use(target: Target) -> bool:
    """A handle that has changed nothing must not disturb even a writer that it cannot reach. Tell whether it left."""
    with writers_lock(target.location):
        remove_dead_writers(target.location, target.staging)
        is_in_use = bool(other_writers(target.location, target.staging))
        if is_in_use:
            target.staging.remove()
    return is_in_use


def _state_if_last(target: Target) -> SyncedState | None:
    """Give the state to put together. If that is not for this writer to do, it leaves."""
    file = target.location
    entry = file.find()
    if entry and entry.journal and not has_live_peer(file, target.staging):
        seen = target.old.synced if target.old else None
        if seen and seen.journal == entry.journal:
            return seen.latest(file.plain_fs)
        if state := file.fs.locate(entry, None).synced:
            return state
    target.staging.remove()
    return None
