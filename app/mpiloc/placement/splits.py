"""The unit of work, and the ways to cut it that all placements share."""

from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from mpiloc.storage import Block, StoredFile

# An end moves by half a stripe at most, so a share changes by an eighth at most.
STRIPES_IN_SHARE = 8


class Split(NamedTuple):
    """A range within one block of an input file, and the hosts that hold it. `file` numbers the input's files."""

    file: int
    offset: int
    length: int
    hosts: tuple[str, ...]

    @property
    def end(self) -> int:
        return self.offset + self.length

    def part(self, start: int, length: int) -> "Split":
        """Give `length` bytes of it, from `start` bytes into it. The job refuses a plan with a part that is outside."""
        return Split(self.file, self.offset + start, length, self.hosts)


# The splits of each rank.
Plan = list[list[Split]]


def blocks_of(file: StoredFile, number: int = 0) -> list[Split]:
    """One split for each block that has bytes. A file without known blocks is one block that no host holds."""
    blocks = file.placed_blocks or [Block(0, file.size, ())]
    return [Split(number, offset, length, hosts) for offset, length, hosts in blocks if length]


def blocks_and_straddlers(file: StoredFile, number: int, rank_hosts: Container[str]) -> list[Split]:
    """The same, but a `straddling` range is a split of its own where some of these hosts hold all of it."""
    own = list[Split]()
    for start, end in file.straddling:
        crossed = file.blocks_within(start, end)
        # A damaged file may name any ranges, and each byte must still be in one split.
        if not crossed or start < (own[-1].end if own else 0) or end > file.size:
            continue
        holders = (host for host in crossed[0].hosts if all(host in block.hosts for block in crossed))
        if hosts := tuple(host for host in holders if host in rank_hosts):
            own.append(Split(number, start, end - start, hosts))
    return sorted([*without(blocks_of(file, number), own), *own]) if own else blocks_of(file, number)


def cut(splits: Iterable[Split], longest: int) -> Iterator[Split]:
    for split in splits:
        if 0 < split.length <= longest:
            yield split
            continue
        for start in range(0, split.length, longest):
            yield split.part(start, min(longest, split.length - start))


def align(splits: Iterable[Split], files: Sequence[StoredFile], share: int) -> Iterator[Split]:
    """Move the splits' ends to the nearest edge of a stripe, where that hardly changes a `share` of so many bytes.

    Splits that met still meet.
    """
    for split in splits:
        file = files[split.file]
        if not file.stripes:
            yield split
            continue
        start = _nearest_edge(file, split.offset, share // STRIPES_IN_SHARE)
        end = _nearest_edge(file, split.end, share // STRIPES_IN_SHARE)
        if start < end:
            yield Split(split.file, start, end - start, split.hosts)


def _nearest_edge(file: StoredFile, offset: int, widest: int) -> int:
    for start, end, unit in file.stripes:
        if start < offset < min(end, file.size) and unit <= widest:
            nearest = (offset + unit // 2) // unit * unit
            return min(max(start, nearest), end, file.size)
    return offset


def in_records(splits: Iterable[Split], record_size: int, header: int) -> Iterator[Split]:
    """Give each split the records that begin in it. They follow a header, which goes to nobody."""
    for split in splits:
        start, end = (header + -(-max(0, at - header) // record_size) * record_size for at in (split.offset, split.end))
        if start < end:
            yield Split(split.file, start, end - start, split.hosts)


def merged(splits: Iterable[Split]) -> list[Split]:
    """Give the splits in order, with those that meet or overlap joined, and without their hosts."""
    joined: list[Split] = []
    for split in sorted(splits):
        if joined and (last := joined[-1]).file == split.file and split.offset <= last.end:
            joined[-1] = last.part(0, max(last.end, split.end) - last.offset)
        else:
            joined.append(split._replace(hosts=()))
    return joined


def without(splits: Iterable[Split], holes: Iterable[Split]) -> list[Split]:
    """Give what is left of the splits outside the holes."""
    ordered = merged(holes)
    left = list[Split]()
    if not ordered:
        return [split for split in splits if split.length]
    for split in splits:
        start = split.offset
        at = bisect_right(ordered, (split.file, start), key=lambda hole: (hole.file, hole.end))
        while at < len(ordered) and (hole := ordered[at]).file == split.file and hole.offset < split.end:
            if start < hole.offset:
                left.append(split.part(start - split.offset, hole.offset - start))
            start = hole.end
            at = at + 1
        if start < split.end:
            left.append(split.part(start - split.offset, split.end - start))
    return left


def even_shares(total: int, count: int) -> list[int]:
    return [total * (share + 1) // count - total * share // count for share in range(count)]


def cut_into_runs(splits: Iterable[Split], shares: Iterable[int]) -> Plan:
    """Lay the splits end to end, and cut that line into runs of the given lengths."""
    waiting = iter(splits)
    rest: Split | None = None
    runs: Plan = []
    for share in shares:
        run = []
        while share:
            split = rest or next(waiting)
            rest = None
            if split.length > share:
                rest = split.part(share, split.length - share)
                split = split.part(0, share)
            run.append(split)
            share -= split.length
        runs.append(run)
    return runs


def ranks_by_host(rank_hosts: Sequence[str]) -> dict[str, list[int]]:
    ranks: dict[str, list[int]] = {}
    for rank, host in enumerate(rank_hosts):
        ranks.setdefault(host, []).append(rank)
    return ranks
