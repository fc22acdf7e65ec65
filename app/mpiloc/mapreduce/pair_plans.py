"""Plans a job that only maps, or one whose rows are keys and values."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from mpiloc.engine.batches import Batches, Step, empty_batch, mapped, without_views
from mpiloc.engine.budget import Budget
from mpiloc.engine.copying import is_users
from mpiloc.engine.inputs import Site
from mpiloc.engine.plan import (
    ByFunction,
    ByHash,
    ByRange,
    Distribution,
    Exchange,
    Outcome,
    Output,
    Plan,
    PlanBuilder,
    Received,
    Stage,
)
from mpiloc.engine.result import Result
from mpiloc.engine.schemas import StageSchema
from mpiloc.formats.base import Format
from mpiloc.kernels.packed import Shape, to_python
from mpiloc.mapreduce.accumulators import Accumulator, Aggregate
from mpiloc.mapreduce.aggregates import PartialTable
from mpiloc.mapreduce.grouping import FunctionCombiner, reduce_sorted
from mpiloc.mapreduce.mapping import reduce_in_batches
from mpiloc.mapreduce.operators import Reduce
from mpiloc.mapreduce.pairs import PairChecker
from mpiloc.mapreduce.reducers import Aggregation, Sort
from mpiloc.mapreduce.sources import Sources, map_stage, maps_of
from mpiloc.mapreduce.wide_rows import narrowed
from mpiloc.sql.sources import Source, formats_in

if TYPE_CHECKING:
    from mpiloc.mapreduce.job import Job


class Planner:
    """A job's plan is made anew after each stage of a query, since those depend on how the earlier ones turn out."""

    def __init__(
        self, job: "Job", sources: Sequence[Source], site: Site, *, has_query: bool, has_reducer: bool
    ) -> None:
        self._job = job
        self._site = site
        self._has_query = has_query or not all(isinstance(each, Format | Result) for each in sources)
        self._is_revised = self._has_query
        # A query's last stage runs while the job's reducer fills.
        self._budget = Budget(site.budget.total // 2) if self._has_query and has_reducer else site.budget
        self._sources = Sources(job, sources, site, self._budget)
        self._step = "map" if job.has_map else ""

    def plan(self, outcomes: Sequence[Outcome] = ()) -> Plan:
        """Collective. A mistake that shows at the first call is raised on all the ranks."""
        builder = PlanBuilder(outcomes)
        self._add_stages(builder)
        return Plan(builder.stages, self.plan if self._is_revised else None)

    def _add_stages(self, builder: PlanBuilder) -> None:
        raise NotImplementedError

    def _distribution(
        self, keys: Sequence[str], python_keys: Callable[[pa.RecordBatch], list[Any]], sort: Sort
    ) -> Distribution:
        job = self._job
        if job.partition:
            return ByFunction(job.partition, python_keys)
        return ByRange(keys, sort.is_descending, may_split_keys=not job.reduces) if job.sort else ByHash(keys)

    def _sort(self, *, is_descending: bool, has_final_rows: bool) -> Sort:
        """If it `has_final_rows`, each row that it takes will be one of the job's."""
        job = self._job
        # With a `partition`, the first rows are rank 0's, and need not have the least keys.
        limit = job.limit if has_final_rows and job.sort and not job.partition else None
        return Sort(self._budget, is_descending, limit)

    def _add_reduce(self, builder: PlanBuilder, source: Received, reduce: Step) -> None:
        job = self._job
        operator = Reduce("reduce" if job.reduce_function or job.reduce_batches else "", source, reduce)
        output = Output(job.limit, is_uniform=job.reduce_batches is None)
        builder.add(Stage(inputs=[source], operator=operator, output=output, phase="reduce"))


class PairPlanner(Planner):
    def __init__(self, job: "Job", sources: Sequence[Source], site: Site) -> None:
        super().__init__(job, sources, site, has_query=False, has_reducer=job.shuffles)
        self._has_files = bool(formats_in(sources))

    def _add_stages(self, builder: PlanBuilder) -> None:
        if isinstance(self._job.reduce, Aggregate):
            self._add_aggregation(builder, Accumulator(self._job.reduce))
        elif self._job.shuffles:
            self._add_sort(builder)
        else:
            self._add_map(builder)

    def _add_map(self, builder: PlanBuilder) -> None:
        stage_schema = StageSchema()
        origins = self._sources.origins(builder)
        mappers = self._sources.mappers(Shape.VALUES, lambda batch: _with_like_names(stage_schema, [batch]))
        schema = self._sources.schema_of_rows()
        first_batches = list(mappers[0](empty_batch(schema))) if schema else []
        output = Output(self._job.limit, is_uniform=bool(first_batches) and self._has_files)
        builder.add(map_stage(builder, origins, mappers, self._step, stage_schema, output, first_batches))

    def _add_aggregation(self, builder: PlanBuilder, accumulator: Accumulator) -> None:
        job = self._job
        checker = PairChecker(accumulator, packing=False)

        def partial_rows(pairs: pa.RecordBatch) -> Batches:
            return iter([accumulator.partial(checker.check(pairs))] if len(pairs) else [])

        # The aggregate's table takes each batch in before the next is made.
        lends_rows = bool(job.map_batch) and any(map(is_users, maps_of(job, 1)))
        shape = Shape.PAIRS_WITH_NUMBERS if accumulator.takes_values else Shape.KEYS_OF_PAIRS
        mappers = self._sources.mappers(shape, partial_rows, may_lend=lends_rows)
        sort = self._sort(is_descending=job.sort == "descending", has_final_rows=True)
        # The partitions that are still to come keep their memory.
        own_sort = replace(sort, budget=Budget(self._budget.total // 3)) if job.sort else None
        exchange = Exchange(
            self._distribution(["key"], _first_column, sort), Aggregation(accumulator, self._budget, own_sort)
        )
        stage = map_stage(builder, self._sources.origins(builder), mappers, self._step, checker.stage_schema, exchange)
        combiner = PartialTable(accumulator.states, self._budget)
        self._add_reduce(builder, builder.add(replace(stage, combiner=combiner, lends_rows=lends_rows)), iter)

    def _add_sort(self, builder: PlanBuilder) -> None:
        job = self._job
        checker = PairChecker(None, packing=self._job.combine is not None)
        sort = replace(
            self._sort(is_descending=job.sort == "descending", has_final_rows=not job.reduces), are_narrowed=True
        )
        top_k = sort.top_k()

        def checked(pairs: pa.RecordBatch) -> Batches:
            if not len(pairs):
                return iter(())
            pairs = checker.check(pairs)
            return mapped(narrowed, top_k(iter([pairs if job.limit is None else without_views(pairs)])))

        exchange = Exchange(self._distribution(["key"], _first_column, sort), sort)
        mappers = self._sources.mappers(Shape.PAIRS, checked)
        stage = map_stage(builder, self._sources.origins(builder), mappers, self._step, checker.stage_schema, exchange)
        combiner = FunctionCombiner(job.combine, self._budget) if job.combine else None
        self._add_reduce(builder, builder.add(replace(stage, combiner=combiner)), self._reduce_step())

    def _reduce_step(self) -> Step:
        job = self._job
        if function := job.reduce_batches:
            return lambda rows: _with_like_names(StageSchema(), reduce_in_batches(function, rows))
        return partial(reduce_sorted, job.reduce_function, size=self._budget.batch) if job.reduce_function else iter


def _first_column(pairs: pa.RecordBatch) -> list[Any]:
    return to_python(pairs.column(0))


def _with_like_names(stage_schema: StageSchema, batches: Iterable[pa.RecordBatch]) -> Batches:
    """Fields that changed places from batch to batch would make nonsense of a TSV."""
    for batch in batches:
        stage_schema.include(pa.schema((name, pa.null()) for name in batch.schema.names))
        yield batch
