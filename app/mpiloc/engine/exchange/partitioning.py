"""Chooses each row's rank, as a plan's distribution says."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from operator import index
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa

from mpiloc.engine import current
from mpiloc.engine.batches import joined
from mpiloc.engine.exchange.sampling import KeySample, Ranges, even_ranges
from mpiloc.engine.plan import PARTITIONS_A_RANK, Broadcast, ByFunction, ByHash, ByRange, Distribution, Gather
from mpiloc.errors import MpilocError
from mpiloc.kernels.columns import binary_column
from mpiloc.kernels.packed import to_python
from mpiloc.kernels.partition import divide, hash_partitions
from mpiloc.kernels.sort import inverted, range_partitions

if TYPE_CHECKING:
    from mpiloc.comm.group import Group

# Rows are moved again if that takes so much off the busiest rank.
WORTH_MOVING = 1.15

Parts = Iterator[tuple[int, pa.RecordBatch]]


class Partitioner:
    """This one sends all the rows to each of some ranks."""

    is_ordered: ClassVar[bool] = False

    def __init__(self, ranks: Sequence[int]) -> None:
        self._ranks = ranks

    def divide(self, batches: Sequence[pa.RecordBatch]) -> Parts:
        """Give each rank's rows."""
        whole = joined(batches)
        return ((rank, whole) for rank in self._ranks)

    def partitions(self, keys: pa.Array) -> pa.Array:
        """Give each key's partition among those of its rank."""
        return hash_partitions(keys, PARTITIONS_A_RANK, salt=1)


class HashPartitioner(Partitioner):
    def __init__(self, distribution: ByHash, ranks: int) -> None:
        self._sends_first_column = distribution.sends_first_column
        self._count = ranks

    def divide(self, batches: Sequence[pa.RecordBatch]) -> Parts:
        choices = [hash_partitions(batch.column(0), self._count) for batch in batches]
        if not self._sends_first_column:
            batches = [batch.remove_column(0) for batch in batches]
        return divide(batches, choices, self._count)


class FunctionPartitioner(Partitioner):
    def __init__(self, distribution: ByFunction, ranks: int) -> None:
        self._distribution = distribution
        self._count = ranks

    def divide(self, batches: Sequence[pa.RecordBatch]) -> Parts:
        keys = map(self._distribution.python_keys, batches)
        with current.recounted():
            choices = [pa.array(list(map(self._choose, each)), pa.int32()) for each in keys]
        return divide(batches, choices, self._count)

    def _choose(self, key: Any) -> int:
        rank = index(self._distribution.function(key, self._count))
        if not 0 <= rank < self._count:
            raise MpilocError(f"the partitioner gave {rank} for the key {key!r:.80}, and there are {self._count} ranks")
        return rank


class RangePartitioner(Partitioner):
    """The ranges come from the first rows, and are checked against all of them."""

    is_ordered: ClassVar[bool] = True

    def __init__(self, distribution: ByRange, group: "Group") -> None:
        self._group = group
        self._is_descending = distribution.is_descending
        self._may_split_keys = distribution.may_split_keys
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

    def divide(self, batches: Sequence[pa.RecordBatch]) -> Parts:
        return divide(batches, [self._ranks_of(batch.column(0)) for batch in batches], self._group.size)

    def partitions(self, keys: pa.Array) -> pa.Array:
        return range_partitions(self._sort_keys(keys), self._own_bounds, [0] * len(self._own_bounds), 0)

    def _sort_keys(self, keys: pa.Array) -> pa.Array:
        return inverted(keys) if self._is_descending else keys

    def _ranks_of(self, keys: pa.Array) -> pa.Array:
        keys = self._sort_keys(keys)
        rows_before = self._seen.rows
        self._seen.add(keys)
        return range_partitions(keys, self._bounds, self._shares, rows_before)

    def _agree_on_ranges(self, sample: KeySample, amount: int) -> Ranges:
        samples = self._group.gather((sample.keys(), amount))
        return self._group.broadcast(even_ranges(samples, PARTITIONS_A_RANK * self._group.size))

    def _use(self, ranges: Ranges) -> None:
        first = PARTITIONS_A_RANK * self._group.rank
        shares = _between_ranks(ranges.shares)
        self._bounds = binary_column(_between_ranks(to_python(ranges.bounds)))
        self._shares = shares if self._may_split_keys else [float(share > 0.5) for share in shares]
        self._own_bounds = ranges.bounds[first : first + PARTITIONS_A_RANK - 1]


def partitioner_for(distribution: Distribution, group: "Group") -> Partitioner:
    match distribution:
        case ByHash():
            return HashPartitioner(distribution, group.size)
        case ByRange():
            return RangePartitioner(distribution, group)
        case ByFunction():
            return FunctionPartitioner(distribution, group.size)
        case Broadcast():
            # Each rank begins with its next neighbour, so that they do not all crowd one link.
            return Partitioner([*range(group.rank + 1, group.size), *range(group.rank + 1)])
        case Gather():
            return Partitioner([0])
    return Partitioner([group.rank])


def _between_ranks(at_each_cut: list[Any]) -> list[Any]:
    return at_each_cut[PARTITIONS_A_RANK - 1 :: PARTITIONS_A_RANK]
