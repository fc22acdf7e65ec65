"""Gives a file's blocks the hosts whose caches hold them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from heapq import heappop, heappush

from mpiloc.runtime.threads import collector_paused
from mpiloc.sizes import MIB
from mpiloc.storage.cache.entries import BLOCK_BYTES, Key
from mpiloc.storage.cache.local import Run
from mpiloc.storage.protocol import Block, StoredFile

# A reader of some of a table's columns leaves gaps, of up to a row group each.
WIDEST_BRIDGE = 256 * MIB

# A start, an end and a host.
_Range = tuple[int, int, str]


def keys_of(files: Sequence[StoredFile]) -> list[Key | None]:
    """For the process that has located them."""
    await_trust(files)
    return list(map(Key.of, files))


def await_trust(files: Sequence[StoredFile]) -> None:
    """Wait until no write could leave one of these files with the same key."""
    wait = max((file.version.trusted_from for file in files), default=0) - time.time_ns()
    if wait > 0:
        time.sleep(wait / 1e9)


# It may make millions of tuples, none of them garbage.
@collector_paused
def with_holders(files: Sequence[StoredFile], runs_by_host: Mapping[str, Sequence[Run]]) -> list[StoredFile]:
    ranges: dict[int, list[_Range]] = {}
    for host, runs in runs_by_host.items():
        for place, first, stop in runs:
            ranges.setdefault(place, []).append((first * BLOCK_BYTES, stop * BLOCK_BYTES, host))
    return [
        replace(file, cached_blocks=_as_blocks(file, ranges[place])) if place in ranges else file
        for place, file in enumerate(files)
    ]


def bridged(file: StoredFile) -> StoredFile:
    """For a planner: a gap that nobody holds goes to the hosts on both its sides, whose reader has skipped it."""
    blocks = file.cached_blocks
    if blocks is None:
        return file
    filled = list(blocks)
    for index in range(1, len(blocks) - 1):
        gap = blocks[index]
        if not gap.hosts and gap.length <= WIDEST_BRIDGE:
            after = blocks[index + 1].hosts
            filled[index] = gap._replace(hosts=tuple(host for host in blocks[index - 1].hosts if host in after))
    return replace(file, cached_blocks=filled)


def _as_blocks(file: StoredFile, ranges: list[_Range]) -> list[Block]:
    """Cut the file wherever a host's range, or a replica, begins or ends."""
    for offset, length, hosts in file.blocks or ():
        ranges += ((offset, offset + length, host) for host in hosts)
    ranges.sort()
    ranges.append((file.size, file.size, ""))
    blocks = []
    position = 0
    # The ends and the hosts of the ranges that hold `position`, as a heap.
    holding: list[tuple[int, str]] = []
    for start, end, host in ranges:
        while position < start and position < file.size:
            stop = min(start, holding[0][0], file.size) if holding else min(start, file.size)
            hosts = (holding[0][1],) if len(holding) == 1 else tuple(sorted({holder for _, holder in holding}))
            blocks.append(Block(position, stop - position, hosts))
            position = stop
            while holding and holding[0][0] <= position:
                heappop(holding)
        heappush(holding, (end, host))
    return blocks
