"""Plans a job that groups or sorts rows by named columns. DuckDB aggregates them, and says which keys are equal.

Rows whose types may yet change, as those of Python's dicts do, first wait on their rank until all are known.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from mpiloc.engine.batches import Batches, Mapper, empty_batch, for_python, is_packed, mapped, unpacked, without_views
from mpiloc.engine.inputs import Site
from mpiloc.engine.plan import Exchange, Keep, Outcome, Output, PlanBuilder, Received, Stage
from mpiloc.engine.result import Result
from mpiloc.engine.schemas import StageSchema, require_columns
from mpiloc.formats.base import Format
from mpiloc.formats.tables.base import known_table
from mpiloc.formats.types import cast_batch
from mpiloc.kernels.packed import Shape
from mpiloc.mapreduce.grouping import keys_of_rows, reduce_rows
from mpiloc.mapreduce.operators import Reduce
from mpiloc.mapreduce.pair_plans import Planner
from mpiloc.mapreduce.sources import Origin, map_stage, one_after_other, unchanged
from mpiloc.mapreduce.wide_rows import narrowed
from mpiloc.sql.compiler import Compiled
from mpiloc.sql.grouping import Grouping, sort_keys
from mpiloc.sql.sources import Source
from mpiloc.sql.tables import Table

if TYPE_CHECKING:
    from mpiloc.mapreduce.job import Job


class ColumnPlanner(Planner):
    def __init__(self, job: "Job", sources: Sequence[Source], site: Site) -> None:
        aggregates = job.aggregates
        has_reducer = aggregates is None or job.partition is not None
        super().__init__(job, sources, site, has_query=aggregates is not None, has_reducer=has_reducer)
        self._is_revised = True
        self._by = job.key_columns or []
        self._direction = "DESC" if job.sort == "descending" else "ASC" if job.sort else ""
        self._owner = "the map's output" if job.has_map else "the input"
        # The one input, if there is no map, and its rows are typed.
        self._input = None if job.has_map or len(sources) > 1 or isinstance(sources[0], Result) else sources[0]
        self._query: Compiled | None = None

    def _add_stages(self, builder: PlanBuilder) -> None:
        job = self._job
        if job.aggregates is None:
            self._add_sorted_rows(builder)
            return
        # With a `partition`, the groups are sorted and cut after they have moved.
        direction, limit = ("", None) if job.partition else (self._direction, job.limit)
        stage = self._aggregating(builder, Grouping(self._by, job.aggregates, direction, limit))
        if stage and self._query and job.partition:
            self._add_sort(builder, [stage], [], self._query.schema)
        elif stage:
            builder.add(stage)

    def _aggregating(self, builder: PlanBuilder, grouping: Grouping) -> Stage | None:
        """Give the stage that makes the groups, or None while that cannot be planned yet."""
        source = self._input
        compiler = self._sources.compiler
        if source is not None and (
            not isinstance(source, Format) or known_table(source, self._site.scan_of(source).survey)
        ):
            self._query = self._query or compiler.compile(source, grouping.of_rows)
            return self._query.last_stage(builder)
        stage_schema = StageSchema(is_open=True)
        mappers = self._sources.mappers(Shape.VALUES, partial(_partial_rows, grouping, stage_schema), may_lend=True)
        origins = self._sources.origins(builder, None if self._job.has_map else grouping.columns)
        step = ", and ".join(filter(None, [self._step, "aggregate each batch"]))
        received = builder.add(map_stage(builder, origins, mappers, step, stage_schema, Exchange(Keep())))
        outcome = self._outcome_or_placeholder(builder, received)
        if outcome is None:
            return None
        if self._query is None:
            rows = outcome.schema or pa.schema(dict.fromkeys(grouping.columns, pa.null()))
            with self._site.group.sharing_errors():
                grouping.check(rows, self._owner)
            table = Table(
                received, grouping.partial_schema(rows), sum(outcome.sizes), sum(outcome.rows), is_counted=True
            )
            self._query = compiler.compile_on(table, partial(grouping.of_partial_rows, rows=rows))
        return self._query.last_stage(builder)

    def _outcome_or_placeholder(self, builder: PlanBuilder, received: Received) -> Outcome | None:
        outcome = builder.outcome_of(received)
        if outcome is None:
            rest = Reduce("the rest, which is planned when the columns' types are known", received, iter)
            builder.add(Stage(inputs=[received], operator=rest, output=Output(), phase="reduce"))
        return outcome

    def _add_sorted_rows(self, builder: PlanBuilder) -> None:
        origins = self._sources.origins(builder)
        if self._input is not None or self._job.map_batch:
            self._add_sort(
                builder, origins, self._sources.mappers(Shape.VALUES, unchanged), self._sources.schema_of_rows()
            )
            return
        stage_schema = StageSchema(is_open=True)
        mappers = self._sources.mappers(Shape.VALUES, partial(_typed_rows, stage_schema, None))
        received = builder.add(map_stage(builder, origins, mappers, self._step, stage_schema, Exchange(Keep())))
        if outcome := self._outcome_or_placeholder(builder, received):
            schema = outcome.schema or pa.schema(dict.fromkeys(self._by, pa.null()))
            self._add_sort(builder, [received], [lambda batch: iter([cast_batch(batch, schema)])], schema)

    def _add_sort(
        self, builder: PlanBuilder, origins: Sequence[Origin], mappers: Sequence[Mapper], schema: pa.Schema | None
    ) -> None:
        """`schema` is that of the mappers' rows, if it is known. With no mappers, the rows are taken as they come."""
        job = self._job
        stage_schema = StageSchema()
        # A `partition` function must see the key's columns.
        sort = self._sort(is_descending=False, has_final_rows=job.reduce is None)
        sort = replace(sort, are_narrowed=job.partition is None, tells_schema=True)
        top_k = sort.top_k()

        def keyed(batch: pa.RecordBatch) -> Batches:
            require_columns(batch.schema, self._by, self._owner)
            rows = without_views(batch)
            columns = [sort_keys(rows, self._by, self._direction), *rows.columns]
            with_keys = pa.RecordBatch.from_arrays(columns, ["key", *rows.schema.names])
            stage_schema.include(with_keys.schema)
            kept = top_k(iter([with_keys] if len(rows) else []))
            return mapped(narrowed, kept) if sort.are_narrowed else kept

        with self._site.group.sharing_errors():
            if schema is not None:
                list(keyed(empty_batch(schema)))
        exchange = Exchange(self._distribution(self._by, partial(keys_of_rows, self._by), sort), sort)
        keying = [partial(one_after_other, mapper, keyed) for mapper in mappers or [unchanged]]
        step = ", and ".join(filter(None, [self._step, f"make a key of {', '.join(self._by) or 'no column'}"]))
        received = builder.add(map_stage(builder, origins, keying, step, stage_schema, exchange))
        if job.reduce_function:
            self._add_reduce(builder, received, partial(reduce_rows, job.reduce_function, self._by, self._budget.batch))
        else:
            self._add_reduce(builder, received, lambda ordered: (batch.remove_column(0) for batch in ordered))


def _typed_rows(stage_schema: StageSchema, wanted: Sequence[str] | None, batch: pa.RecordBatch) -> Batches:
    pieces = for_python([batch]) if is_packed(batch) else [batch]
    for piece in pieces:
        rows = unpacked(piece, wanted)
        if wanted is None:
            stage_schema.include(pa.schema(zip(rows.schema.names, rows.schema.types, strict=True)))
        yield rows


def _partial_rows(grouping: Grouping, stage_schema: StageSchema, batch: pa.RecordBatch) -> Batches:
    """A batch may lack a column, since dicts do. If all lack it, the schema has those that there are instead."""
    wanted = grouping.columns
    for rows in _typed_rows(stage_schema, wanted, batch):
        names = rows.schema.names
        present = [name for name in wanted if name in names]
        require_columns(rows.schema, present, "a batch")
        others = [] if len(present) == len(wanted) else [(name, pa.null()) for name in names if name not in wanted]
        stage_schema.include(pa.schema([*((name, rows[name].type) for name in present), *others]))
        if len(rows):
            schema = pa.schema((name, rows[name].type if name in present else pa.null()) for name in wanted)
            yield grouping.partial_rows(cast_batch(rows, schema))
