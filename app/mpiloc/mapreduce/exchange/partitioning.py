"""The ways to divide keys into logical partitions, of which each rank owns PARTITIONS_A_RANK."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from operator import index
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.kernels.columns import binary_column
from mpiloc.kernels.packed import to_python
from mpiloc.kernels.partition import hash_partitions
from mpiloc.kernels.sort import range_partitions
from mpiloc.mapreduce import current
from mpiloc.mapreduce.exchange.sampling import KeySample, Ranges, even_ranges
from mpiloc.mapreduce.operators.reducer import PARTITIONS_A_RANK

if TYPE_CHECKING:
    from mpiloc.comm.group import Group

# Rows are moved again if that takes so much off the busiest rank.
WORTH_MOVING = 1.15

PartitionFunction = Callable[[Any, int], int]


class ByHash:
    is_ordered: ClassVar[bool] = False

    def __init__(self, group: "Group") -> None:
        self._group = group

    def ranks(self, keys: pa.Array) -> pa.Array:
        """Give each key's rank."""
        return hash_partitions(keys, self._group.size)

    def partitions(self, keys: pa.Array) -> pa.Array:
        """Give each key's partition among those of its rank."""
        return hash_partitions(keys, PARTITIONS_A_RANK, salt=1)


class ByFunction(ByHash):
    def __init__(
        self, function: PartitionFunction, group: "Group", python_keys: Callable[[pa.Array], list[Any]]
    ) -> None:
        super().__init__(group)
        self._function, self._python_keys = function, python_keys

    def ranks(self, keys: pa.Array) -> pa.Array:
        with current.recounted():
            return pa.array([self._choose(key) for key in self._python_keys(keys)], pa.int32())

    def _choose(self, key: Any) -> int:
        rank = index(self._function(key, ranks := self._group.size))
        if not 0 <= rank < ranks:
            raise MpilocError(f"the partitioner gave {rank} for the key {key!r:.80}, and there are {ranks} ranks")
        return rank


class ByRange:
    """Rank 0 gets the least `sort_keys`. The ranges come from the first rows, and are checked against all of them."""

    is_ordered: ClassVar[bool] = True

    def __init__(self, group: "Group", sort_keys: Callable[[pa.Array], pa.Array], *, may_split_keys: bool) -> None:
        self._group, self._sort_keys, self._may_split_keys = group, sort_keys, may_split_keys
        self._seen = KeySample(group.rank, group.size)

    def estimate(self, first_rows: Iterable[pa.RecordBatch], input_bytes: int) -> None:
        """Choose the ranges, from rows that stand for so much of the input. Collective, before any other call."""
        sample = KeySample(self._group.rank, self._group.size)
        for batch in first_rows:
            sample.add(self._sort_keys(batch.column(0)))
        self._use(self._agree_on_ranges(sample, input_bytes))

    def correct(self, received_rows: int) -> bool:
        """Choose the ranges anew if the first rows have misled, and tell whether that was so. Collective."""
        loads = [rows for (rows,) in self._group.allgather_ints(received_rows)]
        busiest = max(loads) / max(1, sum(loads))
        if busiest <= WORTH_MOVING / self._group.size:
            return False
        ranges = self._agree_on_ranges(self._seen, self._seen.rows)
        cuts = _between_ranks(ranges.cuts if self._may_split_keys else ranges.cuts_between_keys)
        if busiest <= WORTH_MOVING * max(end - start for start, end in pairwise([0, *cuts, 1])):
            return False
        self._use(ranges)
        return True

    def ranks(self, keys: pa.Array) -> pa.Array:
        keys, rows_before = self._sort_keys(keys), self._seen.rows
        self._seen.add(keys)
        return range_partitions(keys, self._bounds, self._shares, rows_before)

    def partitions(self, keys: pa.Array) -> pa.Array:
        return range_partitions(self._sort_keys(keys), self._own_bounds, [0] * len(self._own_bounds), 0)

    def _agree_on_ranges(self, sample: KeySample, amount: int) -> Ranges:
        samples = self._group.gather((sample.keys(), amount))
        return self._group.broadcast(even_ranges(samples, PARTITIONS_A_RANK * self._group.size))

    def _use(self, ranges: Ranges) -> None:
        first, shares = PARTITIONS_A_RANK * self._group.rank, _between_ranks(ranges.shares)
        self._bounds = binary_column(_between_ranks(to_python(ranges.bounds)))
        self._shares = shares if self._may_split_keys else [float(share > 0.5) for share in shares]
        self._own_bounds = ranges.bounds[first : first + PARTITIONS_A_RANK - 1]


Partitioner = ByHash | ByRange


def _between_ranks(at_each_cut: list[Any]) -> list[Any]:
    return at_each_cut[PARTITIONS_A_RANK - 1 :: PARTITIONS_A_RANK]
