"""`mpiloc exec --near`: the hosts of the ranks, in their order."""

import sys
from itertools import cycle, islice

from mpiloc.cli.caches import ask_hosts
from mpiloc.cli.hosts import slot_list
from mpiloc.placement import blocks_of
from mpiloc.placement.slabs import hosts_near_slabs
from mpiloc.storage import HostNames, Location
from mpiloc.storage.cache.settings import CacheSettings
from mpiloc.storage.listing import locate_all


def hosts_near(path: str, hostfile: str, ranks: int | None) -> list[str]:
    """Several files count as one, in the order of their names. Raise OSError or MpilocError if there is none."""
    slots = slot_list(hostfile)
    ranks = ranks or len(slots)
    # With more ranks than slots, a launcher goes round the hostfile again.
    slots = list(islice(cycle(slots), max(ranks, len(slots))))
    location = Location.parse(path)
    location.readable.log_in()
    names = HostNames(slots)
    files = locate_all(location, names)[1]
    if cache := CacheSettings.of():
        files = ask_hosts(slots, cache, files)
    blocks = [block for file in files for block in blocks_of(file)]
    if set(slots).isdisjoint(host for block in blocks for host in block.hosts):
        print(f"mpiloc: warning: no host of the ranks is known to hold a block of {path}", file=sys.stderr)
    return hosts_near_slabs(blocks, slots, ranks)
