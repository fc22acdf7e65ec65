"""What will run for a job, decided once: a mapper for each input, and perhaps an exchange with all that goes with it.

inputs -> mappers -> sink
inputs -> mappers -> combiner -> partitioner => shuffle => reducer -> finish -> sink
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import pyarrow as pa

from mpiloc.formats.base import Format
from mpiloc.kernels.packed import Shape
from mpiloc.mapreduce import current
from mpiloc.mapreduce.batches import Batches, unpacked
from mpiloc.mapreduce.budget import Budget
from mpiloc.mapreduce.exchange.partitioning import ByFunction, ByHash, ByRange, Partitioner, PartitionFunction
from mpiloc.mapreduce.operators.aggregates import Aggregate, AggregateReducer, PartialTable
from mpiloc.mapreduce.operators.combining import Combiner
from mpiloc.mapreduce.operators.grouping import FunctionCombiner, ReduceFunction, reduce_sorted
from mpiloc.mapreduce.operators.mapping import Mapper, per_batch, per_record
from mpiloc.mapreduce.operators.pairs import PairChecker
from mpiloc.mapreduce.operators.reducer import Reducer
from mpiloc.mapreduce.operators.sorting import Sorter
from mpiloc.mapreduce.operators.wide_rows import narrowed, widened
from mpiloc.mapreduce.result import Result
from mpiloc.mapreduce.spool import SpillArea

if TYPE_CHECKING:
    from mpiloc.comm.group import Group

Source = Format | Result


class Request(Protocol):
    """What the user asks: a `Job`."""

    @property
    def map(self) -> Any: ...
    @property
    def map_batch(self) -> Any: ...
    @property
    def combine(self) -> ReduceFunction | None: ...
    @property
    def reduce(self) -> Aggregate | ReduceFunction | None: ...
    @property
    def partition(self) -> PartitionFunction | None: ...
    @property
    def sort(self) -> bool: ...
    @property
    def shuffles(self) -> bool: ...


@dataclass(frozen=True)
class Exchange:
    partitioner: Partitioner
    reducer: Reducer
    # Turns what the reducer gives into the job's rows.
    finish: Callable[[Batches], Batches] = iter


@dataclass(frozen=True)
class Plan:
    sources: Sequence[Source]
    mappers: Sequence[Mapper]
    checker: PairChecker
    combiner: Combiner | None = None
    exchange: Exchange | None = None

    @property
    def formats(self) -> dict[int, Format]:
        """The inputs that are files, by their numbers."""
        return {number: source for number, source in enumerate(self.sources) if isinstance(source, Format)}

    @property
    def samples_input(self) -> bool:
        return self.exchange is not None and isinstance(self.exchange.partitioner, ByRange)


def make_plan(job: Request, sources: Sequence[Source], group: "Group", budget: Budget, area: SpillArea) -> Plan:
    """Not collective."""
    if not job.shuffles:
        checker = PairChecker(None, packing=False)
        return Plan(sources, _mappers(job, sources, Shape.VALUES, checker), checker)
    partitioner = _partitioner(job, group)
    if isinstance(aggregate := job.reduce, Aggregate):
        checker = PairChecker(aggregate, packing=False)
        shape = Shape.KEYS_OF_PAIRS if aggregate.operation == "count" else Shape.PAIRS_WITH_NUMBERS
        combiner: Combiner | None = PartialTable(aggregate, budget)
        reducer = AggregateReducer(
            aggregate, area, budget, partitioner, sort=job.sort, is_real=lambda: checker.has_floats
        )
        exchange = Exchange(partitioner, reducer)
    else:
        checker, shape = PairChecker(None, packing=job.combine is not None), Shape.PAIRS
        combiner = FunctionCombiner(job.combine, budget) if job.combine else None
        reduce = partial(reduce_sorted, job.reduce, size=budget.batch) if callable(job.reduce) else iter
        exchange = Exchange(partitioner, Sorter(area, budget), lambda rows: reduce(widened(rows, checker.layout)))
    return Plan(sources, _mappers(job, sources, shape, checker), checker, combiner, exchange)


def _partitioner(job: Request, group: "Group") -> Partitioner:
    if job.partition:
        return ByFunction(job.partition, group)
    return ByRange(group, may_split_keys=job.reduce is None) if job.sort else ByHash(group)


def _mappers(job: Request, sources: Sequence[Source], shape: Shape, checker: PairChecker) -> list[Mapper]:
    functions = job.map or job.map_batch
    functions = functions if isinstance(functions, Sequence) else [functions] * len(sources)

    def checked_mapper(function: Any, source: Source) -> Mapper:
        if job.map_batch:
            mapper = per_batch(function, (lambda batch: batch) if isinstance(source, Format) else unpacked)
        elif job.map or (job.shuffles and not isinstance(source, Format)):
            mapper = per_record(function or (lambda record: [record]), source.records, shape)
        else:
            mapper = per_batch(lambda batch: batch, lambda batch: batch)
        if not job.shuffles:
            return lambda batch: map(checker.check_names, mapper(batch))
        return lambda batch: (
            pairs
            for output in mapper(batch)
            if len(output)
            for pairs in narrowed(checker.check(_without_path_columns(output, batch)))
        )

    return list(map(checked_mapper, functions, sources))


def _without_path_columns(output: pa.RecordBatch, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Where a table's own columns are the key and the value, by their positions, its partition columns are neither."""
    if count := current.path_columns():
        own = batch.num_columns - count
        if output.schema.names[own:] == batch.schema.names[own:]:
            return output.select(range(own))
    return output
