"""The first stage of a job: its inputs, each through the user's map. A join or a query brings stages of its own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from mpiloc.engine.batches import Batches, Mapper, is_packed, mapped, unpacked
from mpiloc.engine.budget import Budget
from mpiloc.engine.copying import is_users
from mpiloc.engine.inputs import Site
from mpiloc.engine.plan import Exchange, Held, Input, Keep, Output, PlanBuilder, Stage
from mpiloc.engine.result import Result
from mpiloc.engine.schemas import StageSchema
from mpiloc.formats.base import Format
from mpiloc.formats.tables.base import known_table
from mpiloc.kernels.packed import Shape
from mpiloc.mapreduce.mapping import per_batch, per_record
from mpiloc.mapreduce.operators import Map, MapAfterQuery
from mpiloc.runtime.imports import without_collection
from mpiloc.sql.sources import Source, records_of

if TYPE_CHECKING:
    from mpiloc.mapreduce.job import Job
    from mpiloc.sql.compiler import Compiled, Compiler

# Where a stage's rows come from: an input as it is, or the last stage of a query.
Origin = Input | Stage


def maps_of(job: "Job", count: int) -> Sequence[Any]:
    """Give the map of each of so many inputs, or None."""
    functions = job.map or job.map_batch
    return functions if isinstance(functions, Sequence) else [functions] * count


def unchanged(batch: pa.RecordBatch) -> Batches:
    return iter([batch])


class Sources:
    """All is collective. `budget` is for a query."""

    def __init__(self, job: "Job", sources: Sequence[Source], site: Site, budget: Budget) -> None:
        self._job = job
        self._sources = sources
        self._site = site
        self._budget = budget
        self._queries: dict[int, Compiled] = {}

    @cached_property
    def compiler(self) -> "Compiler":
        """Only a job that needs DuckDB waits for its import."""
        with without_collection():
            from mpiloc.sql.compiler import Compiler
        return Compiler(self._site, self._budget)

    def origins(self, builder: PlanBuilder, columns: Sequence[str] | None = None) -> list[Origin]:
        """Of a table, only the `columns` are read, if it has them."""
        return [self._origin(source, builder, columns) for source in self._sources]

    def schema_of_rows(self) -> pa.Schema | None:
        """Give that of the only input, if there is no map, and that is known."""
        if len(self._sources) > 1 or self._job.has_map:
            return None
        (source,) = self._sources
        if isinstance(source, Result):
            return next((each for each in source.spool.schemas if not is_packed(each)), None)
        if isinstance(source, Format):
            table = known_table(source, self._site.scan_of(source).survey)
            return table.schema if table else None
        return self._compiled(source).schema

    def mappers(self, shape: Shape, then: Mapper, *, may_lend: bool = False) -> list[Mapper]:
        """Give each input's map, followed by another step. If it `may_lend`, a user's batch goes on uncopied."""
        functions = maps_of(self._job, len(self._sources))
        users = [
            self._mapper(function, source, shape, may_lend)
            for function, source in zip(functions, self._sources, strict=True)
        ]
        return [partial(one_after_other, mapper, then) for mapper in users]

    def _origin(self, source: Source, builder: PlanBuilder, columns: Sequence[str] | None) -> Origin:
        if isinstance(source, Result):
            return Held(source.spool)
        if not isinstance(source, Format):
            return self._compiled(source).last_stage(builder)
        scan = self._site.scan_of(source)
        table = known_table(source, scan.survey)
        if table and columns is not None and set(columns) <= set(table.read_names):
            table = table.only(columns)
            scan = replace(scan, survey=table)
        if table and self._site.group.rank == 0 and not builder.outcomes:
            table.warn_of_text_fallbacks()
        return scan

    def _compiled(self, source: Source) -> "Compiled":
        if id(source) not in self._queries:
            self._queries[id(source)] = self.compiler.compile(source)
        return self._queries[id(source)]

    def _mapper(self, function: Callable[..., Any] | None, source: Source, shape: Shape, may_lend: bool) -> Mapper:
        if self._job.map_batch and function:
            prepare = unpacked if isinstance(source, Result) else lambda batch: batch
            return per_batch(function, prepare, copies=is_users(function) and not may_lend)
        if self._job.map or (shape != Shape.VALUES and isinstance(source, Result) and not source.is_table):
            return per_record(function or (lambda record: [record]), partial(records_of, source), shape)
        return unchanged


def one_after_other(first: Mapper, second: Mapper, batch: pa.RecordBatch) -> Batches:
    return mapped(second, first(batch))


def map_stage(
    builder: PlanBuilder,
    origins: Sequence[Origin],
    mappers: Sequence[Mapper],
    step: str,
    stage_schema: StageSchema,
    output: Exchange | Output,
    first_batches: Sequence[pa.RecordBatch] = (),
) -> Stage:
    """A single query's rows are mapped as they are made. Among several inputs, they wait on their ranks."""
    if len(origins) == 1 and isinstance(query := origins[0], Stage):
        operator = MapAfterQuery(step, query.operator, mappers[0], first_batches, stage_schema=stage_schema)
        return replace(query, operator=operator, output=output, phase="map", schema=())
    inputs = [
        builder.add(replace(each, output=Exchange(Keep()))) if isinstance(each, Stage) else each for each in origins
    ]
    return Stage(
        inputs=inputs,
        operator=Map(step, inputs, mappers, first_batches, stage_schema=stage_schema),
        output=output,
        phase="map",
        checkpoint_key="map",
    )
