"""Pure functions from files' blocks and the ranks' hosts to each rank's splits. Nothing here is collective."""

from collections.abc import Sequence

from mpiloc.errors import MpilocError
from mpiloc.placement.baselines import blind, paper
from mpiloc.placement.custom import Planner, checked_plan, load_planner, name_of
from mpiloc.placement.optimal import LEAST_GAIN, LEAST_GAIN_BYTES, LEAST_GAIN_IF_CACHED, optimal
from mpiloc.placement.splits import (
    Plan,
    Split,
    align,
    blocks_and_straddlers,
    blocks_of,
    cut,
    in_records,
    merged,
    without,
)
from mpiloc.placement.whole import as_one, cost_of_whole, place_whole

__all__ = [
    "PLACEMENTS",
    "Plan",
    "Planner",
    "Split",
    "align",
    "as_one",
    "blind",
    "blocks_and_straddlers",
    "blocks_of",
    "cut",
    "in_records",
    "merged",
    "name_of",
    "optimal",
    "paper",
    "place",
    "place_mixed",
    "place_whole",
    "without",
]

PLACEMENTS: dict[str, Planner] = {
    "optimal": optimal,
    "paper": paper,
    "blind": blind,
}


def place(blocks: Sequence[Split], rank_hosts: Sequence[str], placement: str | Planner = "optimal") -> Plan:
    """Give every byte of the blocks to one rank. Raise MpilocError for an unknown name, or a planner's bad plan."""
    if callable(placement):
        return checked_plan(placement, blocks, rank_hosts)
    if placement in PLACEMENTS:
        return PLACEMENTS[placement](blocks, rank_hosts)
    if ":" in str(placement):
        return checked_plan(load_planner(placement), blocks, rank_hosts)
    raise MpilocError(f"{placement!r} is not a placement; choose from {', '.join(PLACEMENTS)}, or give module:function")


def place_mixed(
    whole: Sequence[Split],
    blocks: Sequence[Split],
    rank_hosts: Sequence[str],
    placement: str | Planner,
    *,
    is_cached: bool = False,
    least_gain_bytes: int = LEAST_GAIN_BYTES,
) -> list[tuple[list[Split], list[Split]]]:
    """Give each rank its whole files and its splits. Under `optimal` the splits make up for uneven files."""
    if placement != "optimal":
        undivided = place_whole(whole, rank_hosts, blind=placement == "blind")
        return list(zip(undivided, place(blocks, rank_hosts, placement), strict=True))
    least_gain = LEAST_GAIN_IF_CACHED if is_cached else LEAST_GAIN
    share = sum(file.length for file in whole) / len(rank_hosts)
    keep_up_to = int(share * (1 + least_gain)) if is_cached else 0
    undivided = place_whole(whole, rank_hosts, blind=False, keep_up_to=keep_up_to)
    busy = list(map(cost_of_whole, undivided, rank_hosts))
    divided = optimal(blocks, rank_hosts, busy=busy, least_gain=least_gain, least_gain_bytes=least_gain_bytes)
    return list(zip(undivided, divided, strict=True))
