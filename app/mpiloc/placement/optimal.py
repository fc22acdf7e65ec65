"""The placement that ends soonest.

A rank's time is its local bytes plus REMOTE_COST times its remote bytes. For a given deadline, a maximum flow
from blocks to their holders tells how much can be read locally; the rest must fit in the time that is left.
The flow's minimum cut gives the slope with which the local share grows, so Newton's method finds the earliest
deadline in a few steps, each of which continues the last one's flow.
"""

import heapq
from collections.abc import Sequence

from mpiloc.kernels.balance import Flow
from mpiloc.placement.splits import Plan, Split, cut_into_runs, ranks_by_host
from mpiloc.sizes import MIB

# Word count through a remote DataNode takes about twice as long as from a local replica.
REMOTE_COST = 2
# The cost above is rough, and connections take time: a local block stays local unless moving it gains this much.
LEAST_GAIN = 0.05
LEAST_GAIN_BYTES = 1 * MIB
# A block that leaves its cache is read from servers that all the ranks share, and then takes room in a second cache.
LEAST_GAIN_IF_CACHED = 0.5


def optimal(
    blocks: Sequence[Split],
    rank_hosts: Sequence[str],
    *,
    busy: Sequence[int] = (),
    least_gain: float = LEAST_GAIN,
    least_gain_bytes: int = LEAST_GAIN_BYTES,
) -> Plan:
    """Give the busiest rank the least possible load, with remote reads only where they shorten the job.

    `busy` is the load that each rank has already.
    """
    loads = list(busy) or [0] * len(rank_hosts)
    hosts = set(rank_hosts)
    work = sum(block.length * (REMOTE_COST if hosts.isdisjoint(block.hosts) else 1) for block in blocks)
    # A rank that would end last even with no split gets none.
    even_load = _level(loads, work, 1)
    ranks = {
        host: free
        for host, members in ranks_by_host(rank_hosts).items()
        if (free := [rank for rank in members if loads[rank] <= even_load])
    }
    problem = _Problem(blocks, {host: [loads[rank] for rank in members] for host, members in ranks.items()})
    soonest = problem.advance_until_all_fits()
    amounts = problem.flow.amounts()
    if problem.unplaced:
        soonest_local = problem.advance_until_all_is_local()
        if soonest_local <= max(soonest, *loads) * (1 + least_gain) + least_gain_bytes:
            amounts = problem.flow.amounts()
    local, remote = problem.pieces(amounts)

    plan: Plan = [[] for _ in rank_hosts]
    for members, pieces in zip(ranks.values(), local, strict=True):
        shares = _level_out([loads[rank] for rank in members], sum(piece.length for piece in pieces), 1)
        for rank, share, run in zip(members, shares, cut_into_runs(pieces, shares), strict=True):
            plan[rank] = run
            loads[rank] += share
    shares = _level_out(loads, sum(piece.length for piece in remote), REMOTE_COST)
    for splits, run in zip(plan, cut_into_runs(remote, shares), strict=True):
        splits += run
    return plan


class _Problem:
    def __init__(self, blocks: Sequence[Split], loads_on: dict[str, list[int]]) -> None:
        node_of = {host: node for node, host in enumerate(loads_on)}
        self._blocks = blocks
        self._ranks = list(map(len, loads_on.values()))
        self._busy = list(map(sum, loads_on.values()))
        self._first_edge = [0]
        self._node_of_edge = []
        self._total = self._held = 0
        for block in blocks:
            holders = [node_of[host] for host in block.hosts if host in node_of]
            self._node_of_edge += holders
            self._first_edge.append(len(self._node_of_edge))
            self._total += block.length
            self._held += block.length if holders else 0
        self.flow = Flow([block.length for block in blocks], self._first_edge, self._node_of_edge, len(node_of))
        self._deadline = 0
        self._placed = 0

    @property
    def unplaced(self) -> int:
        """The bytes that some rank's host holds, but has no time for."""
        return self._held - self._placed

    def advance_until_all_fits(self) -> int:
        ranks = sum(self._ranks)
        busy = sum(self._busy)
        # No plan beats an even share, and starting there lets most blocks go whole to one host.
        self._advance(busy + self._held + REMOTE_COST * (self._total - self._held), ranks)
        while (excess := busy + self._placed + REMOTE_COST * (self._total - self._placed) - self._deadline * ranks) > 0:
            self._advance(excess, ranks + (REMOTE_COST - 1) * self._bottleneck_ranks())
        return self._deadline

    def advance_until_all_is_local(self) -> int:
        while self.unplaced:
            self._advance(self.unplaced, self._bottleneck_ranks())
        return self._deadline

    def _advance(self, work: int, rate: int) -> None:
        self._deadline += -(-work // rate)
        room = (self._deadline * count - busy for count, busy in zip(self._ranks, self._busy, strict=True))
        self._placed = sum(self.flow.fill(room))

    def _bottleneck_ranks(self) -> int:
        return sum(self._ranks[node] for node in self.flow.bottleneck())

    def pieces(self, amounts: Sequence[int]) -> tuple[Plan, list[Split]]:
        """Cut the blocks as the flow has divided them: into each node's pieces, and what is left for remote reads."""
        local: Plan = [[] for _ in self._ranks]
        remote = []
        for block, first, last in zip(self._blocks, self._first_edge, self._first_edge[1:], strict=False):
            taken = 0
            for edge in range(first, last):
                if amount := amounts[edge]:
                    local[self._node_of_edge[edge]].append(
                        block if amount == block.length else block.part(taken, amount)
                    )
                    taken += amount
            if taken < block.length:
                remote.append(block.part(taken, block.length - taken))
        return local, remote


def _level(loads: Sequence[int], size: int, cost: int) -> int:
    """The highest load up to which so many bytes, of this cost each, can fill the ranks that are below it."""
    low = min(loads)
    high = max(loads) + cost * size + cost
    if low == max(loads):
        return low + cost * (size // len(loads)) + cost - 1
    while low < high:
        level = (low + high + 1) // 2
        fits = sum(max(0, level - load) // cost for load in loads) <= size
        low, high = (level, high) if fits else (low, level - 1)
    return low


def _level_out(loads: Sequence[int], size: int, cost: int) -> list[int]:
    """Share bytes among the least loaded ranks, so that those end together."""
    level = _level(loads, size, cost)
    shares = [max(0, level - load) // cost for load in loads]
    for rank in heapq.nsmallest(size - sum(shares), range(len(loads)), key=lambda at: loads[at] + cost * shares[at]):
        shares[rank] += 1
    return shares
