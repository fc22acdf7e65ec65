"""What a user writes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, overload

from mpiloc.engine.arguments import FLAG, INTEGER, TEXT, Kind
from mpiloc.engine.report.figures import Report
from mpiloc.engine.result import Result
from mpiloc.engine.schemas import names_of
from mpiloc.engine.sinks.base import FileSink, check_sink
from mpiloc.errors import MpilocError
from mpiloc.mapreduce.accumulators import COUNT, COUNT_DISTINCT, Aggregate
from mpiloc.mapreduce.grouping import ReduceFunction
from mpiloc.mapreduce.mapping import BatchMap, BatchReduce, RecordMap
from mpiloc.runtime.imports import without_collection
from mpiloc.sql.sources import Source

if TYPE_CHECKING:
    from mpiloc.engine.inputs import Request


def _is_function(value: object) -> bool:
    return callable(value) and not isinstance(value, Aggregate)


def _are_maps(value: object) -> bool:
    """In a list, None stands for an input that needs no map."""
    if not isinstance(value, list | tuple):
        return _is_function(value)
    return bool(value) and all(each is None or _is_function(each) for each in value)


_FUNCTION = Kind("a function", _is_function)
_FUNCTIONS = Kind("a function, or a list with one for each input", _are_maps)


@dataclass(frozen=True, kw_only=True)
class Job:
    """Map, and then perhaps reduce or sort. docs/jobs.md and docs/tables.md have the whole story.

    `map` takes a record and yields `(key, value)` pairs; `map_batch` takes an Arrow batch and gives one whose first
    column is the key. Either may be a list, with a function for each input. With neither, the records are the pairs.
    `reduce` is a built-in aggregate, or a function of a key and an iterator over its values; so is `combine`, which
    may run on any of a key's values beforehand. `partition(key, ranks)` gives a key's rank. `sort` orders the output
    by key, across the parts unless `partition` is given, and `limit` keeps its first rows. A job with no `by`, reduce,
    `sort` or `partition` only maps.
    In the place of `reduce`, `reduce_batches` takes an iterator over a rank's pairs, as Arrow batches in the order of
    their keys, and gives batches.

    `code_version` lets a job have a checkpoint although its map uses something in which mpiloc cannot notice a change:
    it vouches that there is none while the string stays the same.

    With `by`, rows have named columns, of which those are the key: `map` yields dicts, and `reduce` may be a dict such
    as `{"total": SUM("amount")}`. Arguments of a wrong type, or that do not go together, raise MpilocError.
    """

    map: RecordMap | Sequence[RecordMap] | None = None
    map_batch: BatchMap | Sequence[BatchMap] | None = None
    by: str | Sequence[str] | None = None
    combine: ReduceFunction | None = None
    reduce: Aggregate | Mapping[str, Aggregate] | ReduceFunction | None = None
    reduce_batches: BatchReduce | None = None
    partition: Callable[[Any, int], int] | None = None
    sort: bool | Literal["ascending", "descending"] = False
    limit: int | None = None
    code_version: str | None = None

    def __post_init__(self) -> None:
        self._check_types()
        if self.map and self.map_batch:
            raise MpilocError("a job takes map or map_batch, not both")
        if not (self.reduce is None or callable(self.reduce) or isinstance(self.reduce, Mapping)):
            raise MpilocError(
                "reduce must be a function, or one of mpiloc's COUNT, SUM, MIN, MAX and MEAN, or a dict of those"
            )
        if self.combine is not None and not (self.reduce_function and self.by is None):
            raise MpilocError(
                "combine is a function, and goes with a reduce function of pairs; aggregates combine by themselves"
            )
        if self.reduce_batches is not None and not (self.reduce is None and self.by is None):
            raise MpilocError("reduce_batches is a function, and goes with neither reduce nor by")
        self._check_columns()

    def _check_types(self) -> None:
        for name in ("map", "map_batch"):
            _FUNCTIONS.or_none().check(name, getattr(self, name))
        for name in ("combine", "reduce_batches", "partition"):
            _FUNCTION.or_none().check(name, getattr(self, name))
        TEXT.or_none().check("code_version", self.code_version)
        is_direction = isinstance(self.sort, str) and self.sort in ("ascending", "descending")
        if not (is_direction or FLAG.or_none().accepts(self.sort)):
            raise MpilocError(
                f'sort is True, "ascending" or "descending", not {self.sort!r:.80}. It orders by the key, whose columns'
                " by= names; to order by an aggregate, give this job's result to a second job"
            )
        if self.limit is not None and not (INTEGER.accepts(self.limit) and self.limit >= 0):
            raise MpilocError(f"limit is a number of rows, not {self.limit!r}")

    def _check_columns(self) -> None:
        if self.key_columns is None and self.reduce == COUNT_DISTINCT:
            raise MpilocError(
                'COUNT_DISTINCT needs named columns, as in Job(by="shop", reduce=COUNT_DISTINCT("buyer"))'
            )
        if self.key_columns == [] and not (self.aggregates or callable(self.reduce)):
            raise MpilocError("by= needs a column, unless the job has an aggregate")
        for name, aggregate in (self.aggregates or {}).items():
            if not (isinstance(name, str) and isinstance(aggregate, Aggregate)):
                raise MpilocError(
                    f'a dict in reduce= is like {{"total": SUM("amount")}}, and not {{{name!r}: {aggregate!r:.80}}}'
                )
            if aggregate.column is None and aggregate != COUNT:
                raise MpilocError(f'with named columns, {aggregate!r} needs one, as in {aggregate!r}("amount")')
            if name in (self.key_columns or ()):
                raise MpilocError(f"{name!r} cannot be both a column in by= and the name of an aggregate")

    @property
    def key_columns(self) -> list[str] | None:
        """Those of `by`, or None for a job whose rows have no named columns."""
        if self.by is not None:
            return names_of(self.by, "by")
        names_columns = isinstance(self.reduce, Mapping) or (
            isinstance(self.reduce, Aggregate) and self.reduce.column is not None
        )
        return [] if names_columns else None

    @property
    def aggregates(self) -> Mapping[str, Aggregate] | None:
        """Those of named columns, by the names of their results."""
        if isinstance(single := self.reduce, Aggregate) and self.key_columns is not None:
            return {single.name if single.column is None else f"{single.name}_{single.column}": single}
        return self.reduce if isinstance(self.reduce, Mapping) else None

    @property
    def reduce_function(self) -> ReduceFunction | None:
        return None if isinstance(self.reduce, Aggregate | Mapping) else self.reduce

    @property
    def has_map(self) -> bool:
        return bool(self.map or self.map_batch)

    @property
    def reduces(self) -> bool:
        return self.reduce is not None or self.reduce_batches is not None

    @property
    def shuffles(self) -> bool:
        return self.reduces or bool(self.sort) or self.by is not None or self.partition is not None

    @overload
    def run(self, source: Source | Sequence[Source], sink: FileSink, **options: Any) -> Report: ...
    @overload
    def run(self, source: Source | Sequence[Source], sink: None = None, **options: Any) -> Result: ...
    def run(self, source: Source | Sequence[Source], sink: FileSink | None = None, **options: Any) -> Report | Result:
        """Run on all the ranks, or on those of the option `comm`. Collective. docs/jobs.md lists the others.

        With a sink it gives the report. Without one the rows stay with the ranks, as a `Result`.
        A mistake that shows before the map is raised on all these ranks: FileNotFoundError for a missing input,
        FileExistsError for an output that exists without `overwrite=True`, and else MpilocError or OSError. A later
        error ends the whole MPI program, unless the job has just one rank, where it is raised.
        """
        with without_collection():
            from mpiloc.engine import driver
        request = self._request(source)
        check_sink(sink)
        return driver.run(request, sink, options)

    def explain(self, source: Source | Sequence[Source], **options: Any) -> str:
        """Give every rank the stages that `run` would begin with, and run none. Collective; it fails as `run` does."""
        from mpiloc.engine import driver

        return driver.explain(self._request(source), options)

    def _request(self, source: Source | Sequence[Source]) -> "Request":
        with without_collection():
            from mpiloc.mapreduce.planner import request_for
        sources: list[Any] = list(source) if isinstance(source, list | tuple) else [source]
        if not sources or not all(isinstance(each, Source) for each in sources):
            raise MpilocError(
                "a job's input is a format such as lines(path), a join, a query, a Result, or a list of those"
            )
        functions = self.map or self.map_batch
        if isinstance(functions, Sequence) and len(functions) != len(sources):
            raise MpilocError(f"the job has {len(functions)} maps, and {len(sources)} inputs")
        return request_for(self, sources)
