"""Turns a job's description into the stages that its batches pass, and shares the memory budget among them.

The combiner or the reducer takes half the budget, the spool before the shuffle a quarter, and the rest is for the
batches under way.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from mpiloc.formats.base import Format
from mpiloc.kernels.packed import Shape
from mpiloc.mapreduce.aggregates import Aggregate, AggregateReducer, PartialTable
from mpiloc.mapreduce.batches import coalesce, unpacked
from mpiloc.mapreduce.combining import combined
from mpiloc.mapreduce.grouping import FunctionCombiner, reduce_sorted
from mpiloc.mapreduce.job import Job, Source
from mpiloc.mapreduce.mapping import Mapper, per_batch, per_record
from mpiloc.mapreduce.options import Options
from mpiloc.mapreduce.pairs import PairChecker, without_views
from mpiloc.mapreduce.sorting import Sorter
from mpiloc.mapreduce.spool import SpillArea
from mpiloc.sizes import MIB

# Sorting more at once for a combiner gains little, and leaves the cache.
COMBINER_BYTES = 64 * MIB

Batches = Iterator[pa.RecordBatch]


class Stages:
    def __init__(self, job: Job, options: Options, area: SpillArea) -> None:
        self._job, self._area = job, area
        self._half, self._batch_bytes = options.memory_bytes // 2, options.batch_bytes
        self._aggregate = job.reduce if isinstance(job.reduce, Aggregate) else None
        self.checker = PairChecker(self._aggregate, packing=job.combine is not None)

    def mapper(self, number: int, source: Source) -> Mapper:
        job = self._job
        functions: Any = job.map or job.map_batch
        function = functions[number] if isinstance(functions, Sequence) else functions
        if job.map_batch:
            mapper = per_batch(function, (lambda batch: batch) if isinstance(source, Format) else unpacked)
        elif job.map or (job.shuffles and not isinstance(source, Format)):
            mapper = per_record(function or (lambda record: [record]), source.records, self._shape())
        else:
            mapper = per_batch(lambda batch: batch, lambda batch: batch)
        if not job.shuffles:
            return lambda batch: map(self.checker.check_names, mapper(batch))
        return lambda batch: map(self.checker.check, filter(len, mapper(batch)))

    def combine(self, pairs: Batches) -> Batches:
        if self._aggregate:
            pairs = combined(pairs, PartialTable(self._aggregate, self._half, self._batch_bytes))
        elif self._job.combine:
            budget = min(self._half, COMBINER_BYTES)
            pairs = combined(pairs, FunctionCombiner(self._job.combine, budget, self._batch_bytes))
        return coalesce(without_views(pairs), self._batch_bytes)

    def reduce(self, received: Iterable[pa.RecordBatch]) -> Batches:
        """Take all that the shuffle brings at once, and give the job's rows lazily."""
        job = self._job
        if not self._aggregate:
            ordered = self._sorted(received, self._half)
            return reduce_sorted(job.reduce, ordered, self._batch_bytes) if callable(job.reduce) else ordered
        aggregate, budget = self._aggregate, self._half // (2 if job.sort else 1)
        reducer = AggregateReducer(aggregate, self._area, budget, self._batch_bytes)
        for pairs in received:
            reducer.add(pairs)
        rows = (aggregate.finish(partial, real=self.checker.has_floats) for partial in reducer.finish())
        return self._sorted(rows, budget) if job.sort else rows

    def _sorted(self, batches: Iterable[pa.RecordBatch], budget: int) -> Batches:
        sorter = Sorter(self._area, budget)
        for batch in batches:
            sorter.add(batch)
        return sorter.finish()

    def _shape(self) -> Shape:
        if self._aggregate:
            return Shape.KEYS_OF_PAIRS if self._aggregate.operation == "count" else Shape.PAIRS_WITH_NUMBERS
        return Shape.PAIRS if self._job.shuffles else Shape.VALUES
