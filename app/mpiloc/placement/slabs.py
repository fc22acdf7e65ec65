"""Which host should run each rank of a program whose rank i of n reads the i-th n-th of its input.

It is an assignment problem, solved by shortest augmenting paths. Each host has a price, and every rank sits where its
local bytes less that price are greatest. A new rank may push a chain of others on, as far as a host with a free slot.
"""

import heapq
from collections import Counter
from collections.abc import Sequence

from mpiloc.placement.splits import Split, cut_into_runs, even_shares

# Stands for whatever slot is left over in the end. No host has this name.
_ANYWHERE = ""


def local_bytes_of_slabs(blocks: Sequence[Split], ranks: int) -> list[Counter[str]]:
    """Give, for each rank, how much of its slab each host holds."""
    shares = even_shares(sum(block.length for block in blocks), ranks)
    held = [Counter[str]() for _ in shares]
    for counts, slab in zip(held, cut_into_runs(blocks, shares), strict=True):
        for split in slab:
            counts.update(dict.fromkeys(split.hosts, split.length))
    return held


def hosts_near_slabs(blocks: Sequence[Split], slots: Sequence[str], ranks: int) -> list[str]:
    """Give each rank a slot's host, so that the most bytes are local. `slots` has a host's name once for each."""
    assignment = _Assignment(Counter(slots))
    for held in local_bytes_of_slabs(blocks, ranks):
        assignment.add_rank(held)
    taken = Counter(assignment.hosts)
    free = []
    for host in slots:
        taken[host] -= 1
        if taken[host] < 0:
            free.append(host)
    free.reverse()
    return [free.pop() if host == _ANYWHERE else host for host in assignment.hosts]


class _Assignment:
    def __init__(self, slots: Counter[str]) -> None:
        self.hosts: list[str] = []
        self._slots = slots
        self._local_bytes: list[dict[str, int]] = []
        self._prices = dict.fromkeys([*slots, _ANYWHERE], 0)
        self._ranks_on = {host: set[int]() for host in self._prices}

    def add_rank(self, held: Counter[str]) -> None:
        rank = len(self.hosts)
        self._local_bytes.append({host: size for host, size in held.items() if host in self._slots} | {_ANYWHERE: 0})
        self.hosts.append(_ANYWHERE)
        host, arrivals = self._cheapest_chain(rank)
        while (moved := arrivals[host]) != rank:
            left = self.hosts[moved]
            self._ranks_on[left].remove(moved)
            self._seat(moved, host)
            host = left
        self._seat(rank, host)

    def _cheapest_chain(self, new_rank: int) -> tuple[str, dict[str, int]]:
        """Dijkstra's search. Give the host with room, and the rank that would move to each host on the way."""
        # Of hosts at equal cost, one with room comes first, which ends the search.
        waiting: list[tuple[int, bool, str, int]] = []
        costs: dict[str, int] = {}
        arrivals: dict[str, int] = {}

        def offer(rank: int, base: int) -> None:
            for host in self._local_bytes[rank].keys() - costs.keys():
                heapq.heappush(waiting, (base - self._gain(rank, host), self._is_full(host), host, rank))

        offer(new_rank, 0)
        while True:
            cost, is_full, host, rank = heapq.heappop(waiting)
            if host in costs:
                continue
            costs[host] = cost
            arrivals[host] = rank
            if not is_full:
                break
            for resident in self._ranks_on[host]:
                offer(resident, cost + self._gain(resident, host))
        for passed, its_cost in costs.items():
            self._prices[passed] += cost - its_cost
        return host, arrivals

    def _gain(self, rank: int, host: str) -> int:
        return self._local_bytes[rank][host] - self._prices[host]

    def _is_full(self, host: str) -> bool:
        return host != _ANYWHERE and len(self._ranks_on[host]) == self._slots[host]

    def _seat(self, rank: int, host: str) -> None:
        self.hosts[rank] = host
        self._ranks_on[host].add(rank)
