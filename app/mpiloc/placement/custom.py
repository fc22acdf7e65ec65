"""A researcher's own planner: finding it by name, and checking its plan."""

import sys
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from operator import index
from pathlib import Path
from pkgutil import resolve_name

from mpiloc.errors import MpilocError
from mpiloc.placement.splits import Plan, Split, merged, without

# Takes the input's blocks and each rank's host.
Planner = Callable[[Sequence[Split], Sequence[str]], Plan]


def name_of(placement: str | Planner) -> str:
    if isinstance(placement, str):
        return placement
    return f"{placement.__module__}:{getattr(placement, '__qualname__', type(placement).__qualname__)}"


def load_planner(name: str) -> Planner:
    """Import `module:function`. The module may lie in the working directory."""
    known = len(sys.path)
    folder = str(Path.cwd())
    sys.path.append(folder)
    try:
        planner: Planner = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise MpilocError(f"the placement {name} cannot be loaded: {error}") from None
    finally:
        del sys.path[sys.path.index(folder, known)]
    if not callable(planner):
        raise MpilocError(f"the placement {name} is not a function")
    return planner


def checked_plan(planner: Planner, blocks: Sequence[Split], rank_hosts: Sequence[str]) -> Plan:
    """Run a planner, and cut its splits at the blocks' edges. Raise MpilocError unless it has each byte once."""
    name = name_of(planner)
    answer = planner(list(blocks), list(rank_hosts))
    try:
        ranges = [[(index(split[0]), index(split[1]), index(split[2])) for split in splits] for splits in answer]
    except (TypeError, IndexError):
        raise MpilocError(
            f"the placement {name} must give a list of Splits for each rank, not {answer!r:.80}"
        ) from None
    if len(ranges) != len(rank_hosts):
        raise MpilocError(f"the placement {name} has planned for {len(ranges)} ranks, and there are {len(rank_hosts)}")
    if problem := _fault_in_cover([each for own in ranges for each in own if each[2]], blocks):
        raise MpilocError(f"the placement {name} {problem}")
    ordered = sorted(blocks)
    return [[split for each in own for split in _within_blocks(*each, ordered)] for own in ranges]


def _fault_in_cover(ranges: list[tuple[int, int, int]], blocks: Sequence[Split]) -> str | None:
    """After a checkpoint, the blocks are not all of their files."""
    splits = sorted(Split(*each, ()) for each in ranges)
    known = merged(blocks)
    for split in splits:
        at = bisect_right(known, split[:2], key=lambda block: block[:2]) - 1
        if at < 0 or known[at].file != split.file or not split.offset < split.end <= known[at].end:
            return f"gives {split.length} bytes at {split.offset} of file {split.file}, which are not among its blocks"
    for before, after in pairwise(splits):
        if before.file == after.file and after.offset < before.end:
            return f"gives byte {after.offset} of file {after.file} twice"
    missing = without(known, splits)
    return f"leaves out byte {missing[0].offset} of file {missing[0].file}" if missing else None


def _within_blocks(file: int, offset: int, length: int, ordered: Sequence[Split]) -> Iterator[Split]:
    end = offset + length
    while offset < end:
        block = ordered[bisect_right(ordered, (file, offset), key=lambda block: block[:2]) - 1]
        yield block.part(offset - block.offset, min(end, block.end) - offset)
        offset = block.end
