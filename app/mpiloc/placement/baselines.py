"""The two placements that Rivadeneira et al. compare (HiPC 2020)."""

from collections.abc import Sequence

from mpiloc.placement.splits import Plan, Split, cut_into_runs, even_shares, ranks_by_host


def blind(blocks: Sequence[Split], rank_hosts: Sequence[str]) -> Plan:
    """Give each rank one contiguous range, wherever it lies, as stock Mimir does."""
    return cut_into_runs(blocks, even_shares(sum(block.length for block in blocks), len(rank_hosts)))


def paper(blocks: Sequence[Split], rank_hosts: Sequence[str]) -> Plan:
    """Algorithm 1: each block goes to the holder with the fewest blocks so far, and is divided among its ranks.

    Where no holder has a rank, the block goes to the node with the fewest.
    """
    ranks = ranks_by_host(rank_hosts)
    taken = dict.fromkeys(ranks, 0)
    plan: Plan = [[] for _ in rank_hosts]
    for block in blocks:
        host = min([host for host in block.hosts if host in ranks] or ranks, key=taken.__getitem__)
        taken[host] += 1
        for rank, run in zip(
            ranks[host], cut_into_runs([block], even_shares(block.length, len(ranks[host]))), strict=True
        ):
            plan[rank] += run
    return plan
