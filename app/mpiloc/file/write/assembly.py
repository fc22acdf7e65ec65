"""What the ranks do together at Close: each gap is written by a rank that holds most of its bytes."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

from mpiloc.comm.group import Group
from mpiloc.kernels.store import OwnedRange
from mpiloc.placement.splits import ranks_by_host
from mpiloc.storage import Reader
from mpiloc.storage.staged import Part, StagedWriter, Target, commit, fill_gaps, find_gaps
from mpiloc.storage.synced.peers import has_live_peer, remove_dead_writers, writers_lock

Range = tuple[int, int]


def assemble(
    group: Group,
    hosts: Sequence[str],
    target: Target,
    writer: StagedWriter,
    open_staged: Callable[[], Reader],
    *,
    size: int,
    untouched: int,
) -> bool:
    """Collective. Raises an OSError on all the ranks, or on none.

    Gives False, and changes nothing, if the file has other writers, whose bytes must meet these in its journal.
    """
    with group.sharing_errors():
        own = writer.unchanged_parts()
    everyone = group.gather((own, untouched))
    parts = [part for streamed, _ in everyone for part in streamed]

    def plan() -> list[list[Range]] | None:
        if _is_shared(target):
            return None
        gaps = find_gaps(parts, target.kept_in_place(min(offset for _, offset in everyone)), size)
        if gaps:
            # Before the copying, which a changed file would make vain.
            target.claim.check()
        shares = share_gaps(gaps, target, writer.store.owners(), hosts)
        parts.extend(Part.for_gap(target, *gap) for share in shares for gap in share)
        return shares

    def publish() -> bool:
        with writers_lock(target.location):
            if _is_shared(target):
                return False
            remove_dead_writers(target.location, target.staging)
            commit(target, parts, size, group.host)
        return True

    shares = group.from_root(plan)
    if shares is None:
        return False
    gaps = [Part.for_gap(target, *gap) for gap in shares[group.rank]]
    with group.sharing_errors():
        fill_gaps(target, gaps, open_staged, writer.finish_part)
    return group.from_root(publish)


def _is_shared(target: Target) -> bool:
    if has_live_peer(target.location, target.staging):
        return True
    entry = target.location.find()
    return bool(entry and entry.journal)


def share_gaps(
    gaps: Sequence[Range], target: Target, owners: Sequence[OwnedRange], hosts: Sequence[str]
) -> list[list[Range]]:
    """Give each rank's ranges. A block goes to the rank that wrote the one before, while that has room for it."""
    shares: list[list[Range]] = [[] for _ in hosts]
    loads = [0] * len(hosts)
    ranks_on = ranks_by_host(hosts)
    rank = 0
    even_share = sum(end - start for start, end in gaps) / len(hosts)
    for start, end in (block for gap in gaps for block in _cut_into_blocks(*gap, target)):
        holders = _holders(start, end, target, owners, ranks_on) or range(len(hosts))
        if rank not in holders or loads[rank] + end - start > even_share:
            rank = min(holders, key=loads.__getitem__)
        loads[rank] += end - start
        if shares[rank] and shares[rank][-1][1] == start:
            start = shares[rank].pop()[0]
        shares[rank].append((start, end))
    return shares


def _cut_into_blocks(start: int, end: int, target: Target) -> Iterator[Range]:
    """Where the old file's blocks are to stay, cut as they are cut, so that each has a holder."""
    while start < end:
        stop = min(end, start + target.block_size)
        old = target.old.blocks_within(start, stop) if target.old and target.has_old_layout else None
        if old and len(old) > 1:
            stop = old[1].offset
        yield start, stop
        start = stop


def _holders(
    start: int, end: int, target: Target, owners: Sequence[OwnedRange], ranks_on: dict[str, list[int]]
) -> list[int]:
    held = Counter[int]()
    first = bisect_right(owners, start, key=attrgetter("end"))
    last = bisect_left(owners, end, key=attrgetter("start"))
    for owner in owners[first:last]:
        held[owner.rank] += min(end, owner.end) - max(start, owner.start)
    old = target.old.blocks_within(start, end) if target.old else None
    if old and 2 * held.total() <= end - start:
        longest = max(old, key=lambda block: min(end, block.offset + block.length) - max(start, block.offset))
        return [rank for host in longest.hosts for rank in ranks_on.get(host, ())]
    return [rank for rank, count in held.items() if 2 * count > end - start]
