"""Two-phase collective reads. Each range is read once, by a rank whose host holds it, and sent on to those who want it.

The ranks go in rounds. In each, a rank reads one window of the file. It first learns which of the window's extents each
rank wants, and then sends their bytes straight into that rank's buffer.
"""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from mpiloc.comm.group import Group
from mpiloc.file.read.sieving import WIDEST_GAP, Sieve
from mpiloc.file.views.view import View
from mpiloc.kernels.extents import Extents
from mpiloc.placement import Split, cut, optimal
from mpiloc.sizes import KIB, MIB
from mpiloc.storage import StoredFile

# In a round, every rank may want the whole of a window.
ROUND_BYTES = 256 * MIB
# Reading less, all the ranks together, takes no longer than the exchange.
LEAST_BYTES = 1 * KIB


class Demand(NamedTuple):
    """What a rank's part in a collective read comes to."""

    start: int = 0
    end: int = 0
    # The bytes that it would read by itself, gaps included.
    sieved: int = 0
    is_strided: bool = False
    is_ascending: bool = True

    @classmethod
    def of(cls, view: View, position: int, size: int) -> "Demand":
        if not size:
            return cls()
        start, end = view.span(position, size)
        sieved = min(end - start, size + view.count_extents(position, size) * WIDEST_GAP)
        return cls(start, end, sieved, end - start > size, view.is_ascending)


def interleaved_range(demands: Sequence[Demand]) -> tuple[int, int] | None:
    """Give the range to read in two phases, or None if the ranks would read less by themselves."""
    wanted = [demand for demand in demands if demand.sieved]
    if not (any(demand.is_strided for demand in wanted) and all(demand.is_ascending for demand in wanted)):
        return None
    start = min(demand.start for demand in wanted)
    end = max(demand.end for demand in wanted)
    return (start, end) if sum(demand.sieved for demand in wanted) > max(end - start, LEAST_BYTES) else None


def plan_windows(file: StoredFile, start: int, end: int, hosts: Sequence[str], buffer_size: int) -> list[list[Split]]:
    """Give each rank's windows, in the order of the rounds."""
    blocks = []
    covered = start
    for offset, length, holders in file.blocks_within(start, end) or ():
        blocks.append(Split(0, covered, min(end, offset + length) - covered, holders))
        covered = blocks[-1].end
    blocks += [Split(0, covered, end - covered, ())] * (covered < end)
    # Bytes that are read remotely would cross the network twice, so no gain in balance is worth it.
    plan = optimal(blocks, hosts, least_gain_bytes=end - start)
    return [list(cut(splits, max(4 * KIB, min(buffer_size, ROUND_BYTES // len(hosts))))) for splits in plan]


def read_in_two_phases(
    group: Group, windows: list[list[Split]], sieve: Sieve, view: View, position: int, data: memoryview
) -> None:
    """Collective. A failed read is raised on all the ranks."""
    buffer = memoryview(bytearray(max((window.length for window in windows[group.rank]), default=0)))
    for current in zip_longest(*windows):
        wanted = {}
        destinations = {}
        for reader, window in enumerate(current):
            first, last = (view.position_at(offset) for offset in (window.offset, window.end)) if window else (0, 0)
            first = max(first, position)
            last = min(last, position + len(data))
            if first < last:
                wanted[reader] = _encode(Extents.joined(list(view.extents(first, last - first))))
                destinations[reader] = data[first - position : last - position]
        asked = {rank: _decode(message) for rank, message in group.exchange(wanted).items()}
        with group.sharing_errors():
            outgoing = _read_for(asked, sieve, buffer)
        group.transfer(outgoing, destinations)


def _read_for(asked: dict[int, Extents], sieve: Sieve, buffer: memoryview) -> dict[int, memoryview]:
    if not asked:
        return {}
    start = min(int(extents.offsets[0]) for extents in asked.values())
    sieve.read_range(start, buffer[: max(int(extents.ends[-1]) for extents in asked.values()) - start])
    outgoing = {}
    for rank, extents in asked.items():
        if len(extents.offsets) == 1:
            outgoing[rank] = buffer[extents.offsets[0] - start : extents.ends[0] - start]
        else:
            outgoing[rank] = np.empty(extents.total, np.uint8).data
            extents.moved(-start).gather(buffer, outgoing[rank])
    return outgoing


def _encode(extents: Extents) -> bytes:
    """As runs of one stride and one length: the list for a cyclic distribution would be longer than its bytes."""
    strides = np.diff(extents.offsets, prepend=0)
    lengths = extents.lengths
    firsts = np.flatnonzero(np.r_[True, (strides[1:] != strides[:-1]) | (lengths[1:] != lengths[:-1])])
    return np.stack([strides[firsts], lengths[firsts], np.diff(firsts, append=len(lengths))]).tobytes()


def _decode(message: bytes) -> Extents:
    strides, lengths, counts = np.frombuffer(message, np.int64).reshape(3, -1)
    return Extents(np.repeat(strides, counts).cumsum(), np.repeat(lengths, counts))
