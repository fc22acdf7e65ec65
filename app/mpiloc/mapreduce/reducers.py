"""What is done to pairs as they arrive from the shuffle: they are sorted, or aggregated."""

from dataclasses import dataclass
from functools import partial
from itertools import chain

import pyarrow as pa

from mpiloc.engine.batches import Batches, Step, empty_batch
from mpiloc.engine.budget import Budget
from mpiloc.engine.plan import Partitions
from mpiloc.engine.sorting import DescendingSorter, Sorter
from mpiloc.engine.spool import BatchStore, SpillArea
from mpiloc.kernels.sort import inverted
from mpiloc.mapreduce.accumulators import Accumulator
from mpiloc.mapreduce.aggregates import OverflowingTable
from mpiloc.mapreduce.pairs import in_agreed_zone
from mpiloc.mapreduce.top_k import TopK
from mpiloc.mapreduce.wide_rows import widened


@dataclass(frozen=True)
class Sort:
    """By the first column. If there is a `limit`, no later row is wanted.

    Rows that `are_narrowed` are widened again. If it `tells_schema`, its first batch is empty.
    """

    budget: Budget
    is_descending: bool = False
    limit: int | None = None
    are_narrowed: bool = False
    tells_schema: bool = False

    def __str__(self) -> str:
        return "sort" + " descending" * self.is_descending

    def open(self, area: SpillArea, partitions: Partitions) -> "_Sorting":
        return _Sorting(self, self.sorter(area))

    def sorter(self, area: SpillArea) -> Sorter:
        return (DescendingSorter if self.is_descending else Sorter)(area, self.budget)

    def top_k(self) -> Step:
        """Give a step that drops rows which cannot be among the first."""
        if self.limit is None:
            return iter
        return TopK(self.limit, self.budget.hash_table, inverted if self.is_descending else lambda keys: keys)


class _Sorting:
    work = "sort"

    def __init__(self, sort: Sort, sorter: Sorter) -> None:
        self._sort = sort
        self._sorter = sorter

    def add(self, batch: pa.RecordBatch) -> None:
        self._sorter.add(batch)

    def evict(self) -> Batches:
        return self._sorter.evict()

    def rows(self, schema: pa.Schema | None) -> Batches:
        if schema is None:
            return
        if self._sort.tells_schema:
            yield empty_batch(schema)
        ordered = self._sorter.finish()
        if self._sort.are_narrowed:
            ordered = widened(ordered, schema)
        for batch in ordered:
            yield in_agreed_zone(batch, schema)


@dataclass(frozen=True)
class Aggregation:
    """Gives each key's result, however many keys there are, and perhaps in the order of a `sort`."""

    accumulator: Accumulator
    budget: Budget
    sort: Sort | None

    def __str__(self) -> str:
        return f"aggregate {self.accumulator.aggregate!r}" + (f" and {self.sort}" if self.sort else "")

    def open(self, area: SpillArea, partitions: Partitions) -> "_Aggregating":
        return _Aggregating(self, area, partitions)


class _Aggregating:
    work = "aggregate"

    def __init__(self, aggregation: Aggregation, area: SpillArea, partitions: Partitions) -> None:
        self._accumulator = aggregation.accumulator
        self._sort = aggregation.sort
        self._area = area
        self._is_ordered = partitions.is_ordered
        states = aggregation.accumulator.states
        budget = aggregation.budget
        store = BatchStore(area, budget.held)
        self._new_table = partial(OverflowingTable, states, budget, store, partitions.partitions, depth=1)
        self._table = self._new_table()

    def add(self, batch: pa.RecordBatch) -> None:
        self._table.add(batch)

    def evict(self) -> Batches:
        old = self._table
        self._table = self._new_table()
        return old.drain()

    def rows(self, schema: pa.Schema | None) -> Batches:
        if schema is None:
            return iter(())

        def results(complete: Batches) -> Batches:
            return (in_agreed_zone(self._accumulator.results(batch, schema), schema) for batch in complete)

        partitions = map(results, self._table.by_partition())
        if not self._sort:
            return chain.from_iterable(partitions)
        if self._is_ordered:
            return chain.from_iterable(self._sorted(self._sort, each) for each in partitions)
        return self._sorted(self._sort, chain.from_iterable(partitions))

    def _sorted(self, sort: Sort, batches: Batches) -> Batches:
        sorter = sort.sorter(self._area)
        for batch in sort.top_k()(batches):
            sorter.add(batch)
        yield from sorter.finish()
