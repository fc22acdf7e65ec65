"""The placement of files that cannot be split, such as compressed ones."""

import heapq
from collections.abc import Sequence

from mpiloc.placement.optimal import REMOTE_COST
from mpiloc.placement.splits import Plan, Split, ranks_by_host

# Most such files are compressed: a byte of them stands for several, and inflating them takes time too.
WHOLE_COST = 4


def as_one(blocks: Sequence[Split]) -> Split:
    """Join a file's blocks. Its hosts are those that hold at least half of it."""
    size = sum(block.length for block in blocks)
    held = dict[str, int]()
    for block in blocks:
        for host in block.hosts:
            held[host] = held.get(host, 0) + block.length
    return Split(blocks[0].file, 0, size, tuple(host for host, length in held.items() if 2 * length >= size))


def place_whole(files: Sequence[Split], rank_hosts: Sequence[str], *, blind: bool, keep_up_to: int = 0) -> Plan:
    """Give each file, the longest first, to the rank that would finish it soonest.

    Before that, each goes to a rank on a host that holds it, where that leaves a load of `keep_up_to` at most.
    """
    ranks = ranks_by_host(rank_hosts)
    plan: Plan = [[] for _ in rank_hosts]
    loads = [0] * len(rank_hosts)
    others = []
    for file in sorted(files, key=lambda file: -file.length):
        holders = [rank for host in file.hosts for rank in ranks.get(host, ())] if keep_up_to else []
        rank = min(holders, key=loads.__getitem__, default=-1)
        if holders and loads[rank] + file.length <= keep_up_to:
            plan[rank].append(file)
            loads[rank] += file.length
        else:
            others.append(file)
    idlest = sorted((load, rank) for rank, load in enumerate(loads))
    for file in others:
        while idlest[0][0] != loads[idlest[0][1]]:
            heapq.heappop(idlest)
        holders = [] if blind else [rank for host in file.hosts for rank in ranks.get(host, ())]
        offers = [(loads[rank] + file.length, rank) for rank in holders]
        load, rank = min([*offers, (idlest[0][0] + file.length * (REMOTE_COST if holders else 1), idlest[0][1])])
        plan[rank].append(file)
        loads[rank] = load
        heapq.heappush(idlest, (load, rank))
    return plan


def cost_of_whole(files: Sequence[Split], host: str) -> int:
    """The time that a rank on this host needs for them, in the unit of a local byte that can be split."""
    return sum(WHOLE_COST * file.length * (1 if host in file.hosts else REMOTE_COST) for file in files)
