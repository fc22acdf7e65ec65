"""The footer of a state, and the choice of the states that a run takes up."""

from bisect import bisect_left, insort
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import pyarrow as pa

from mpiloc.placement import Split, merged, without


class State(NamedTuple):
    ranges: list[Split]
    rows_files: list[str]
    counters: dict[str, int]
    # The columns of what the map has given.
    stage_schema: pa.Schema | None
    # The fingerprints of the files and variables that the map has read.
    observed: dict[str, str]
    # The numbers below it have been given to splits.
    split_count: int

    @property
    def input_bytes(self) -> int:
        return sum(each.length for each in self.ranges)

    def to_footer(self) -> dict[str, Any]:
        return {
            "ranges": [each[:3] for each in merged(self.ranges)],
            "rows_files": self.rows_files,
            "counters": list(self.counters.items()),
            "layout": self.stage_schema and self.stage_schema.serialize().to_pybytes().hex(),
            "observed": self.observed,
            "split_count": self.split_count,
        }

    @classmethod
    def from_footer(cls, footer: Mapping[str, Any]) -> Self:
        stage_schema = footer["layout"] and pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(footer["layout"])))
        ranges = [Split(file, offset, length, ()) for file, offset, length in footer["ranges"]]
        return cls(
            ranges,
            footer["rows_files"],
            dict(footer["counters"]),
            stage_schema,
            footer["observed"],
            footer["split_count"],
        )


def choose_states(footers: Mapping[str, Mapping[str, Any]]) -> dict[str, State]:
    """Of the intact files' states, give the largest that lack no file and share no byte of the input.

    They overlap where a rank's earlier state is still there, and where two runs have done the same work.
    """
    states = {name: State.from_footer(footer) for name, footer in footers.items() if "ranges" in footer}
    chosen = dict[str, State]()
    covered = list[Split]()
    for name, state in sorted(states.items(), key=lambda item: (-item[1].input_bytes, item[0])):
        if footers.keys() >= set(state.rows_files) and not _overlaps(state.ranges, covered):
            chosen[name] = state
            for each in state.ranges:
                insort(covered, each)
    return chosen


def _overlaps(ranges: list[Split], ordered: list[Split]) -> bool:
    near = (bisect_left(ordered, each) for each in ranges)
    return without(ranges, (other for at in near for other in ordered[max(0, at - 1) : at + 1])) != ranges
