"""Pure functions from files' blocks and the ranks' hosts to each rank's splits. Nothing here is collective."""

from collections.abc import Callable, Sequence

from mpiloc.errors import MpilocError
from mpiloc.placement.baselines import blind, paper
from mpiloc.placement.optimal import optimal
from mpiloc.placement.splits import Plan, Split, align, blocks_of, cut, in_records
from mpiloc.placement.whole import as_one, place_whole

__all__ = [
    "PLACEMENTS",
    "Plan",
    "Split",
    "align",
    "as_one",
    "blind",
    "blocks_of",
    "cut",
    "in_records",
    "optimal",
    "paper",
    "place",
    "place_whole",
]

PLACEMENTS: dict[str, Callable[[Sequence[Split], Sequence[str]], Plan]] = {
    "optimal": optimal,
    "paper": paper,
    "blind": blind,
}


def place(blocks: Sequence[Split], rank_hosts: Sequence[str], placement: str = "optimal") -> Plan:
    """Give every byte of the blocks to one rank, by the placement of that name."""
    if placement not in PLACEMENTS:
        raise MpilocError(f"{placement!r} is not a placement; choose from {', '.join(PLACEMENTS)}")
    return PLACEMENTS[placement](blocks, rank_hosts)
