"""Which rank loads which blocks into its host's cache."""

from collections.abc import Sequence

from mpiloc.placement.splits import Plan, Split, cut_into_runs, even_shares, in_records, ranks_by_host
from mpiloc.storage.cache.entries import BLOCK_BYTES


def plan_load(sizes: Sequence[int], hosts: Sequence[str], replication: int) -> Plan:
    """Host i of n gets the i-th n-th of the files laid end to end, and for each further copy the n-th before that.

    So a program that reads slabs finds each on one host. The order is that of the hosts' names, and not of the ranks.
    """
    ranks = [members for _, members in sorted(ranks_by_host(hosts).items())]
    files = [Split(number, 0, size, ()) for number, size in enumerate(sizes) if size]
    slabs = cut_into_runs(files, even_shares(sum(sizes), len(ranks)))
    plan: Plan = [[] for _ in hosts]
    for copy in range(replication):
        for place, members in enumerate(ranks):
            slab = slabs[place - copy]
            runs = cut_into_runs(slab, even_shares(sum(split.length for split in slab), len(members)))
            for rank, run in zip(members, runs, strict=True):
                for split in in_records(run, BLOCK_BYTES, 0):
                    plan[rank].append(split.part(0, min(split.end, sizes[split.file]) - split.offset))
    return plan
