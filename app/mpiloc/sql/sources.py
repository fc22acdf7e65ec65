"""A job's or a query's inputs, as the user names them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, overload

import pyarrow as pa

from mpiloc.engine.report.figures import Report
from mpiloc.engine.result import Result
from mpiloc.engine.schemas import names_of
from mpiloc.engine.sinks.base import FileSink, check_sink
from mpiloc.errors import MpilocError
from mpiloc.formats.base import Format
from mpiloc.formats.tables.base import TableFormat
from mpiloc.kernels.python_values import python_dicts
from mpiloc.runtime.imports import without_collection

if TYPE_CHECKING:
    from mpiloc.engine.inputs import Request

Parameters = Sequence[Any] | Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Query:
    """What `sql` gives. It can be run, and can be the input of a job, a join or another query."""

    text: str
    tables: Mapping[str, "Source"]
    parameters: Parameters

    @overload
    def run(self, sink: FileSink, **options: Any) -> Report: ...
    @overload
    def run(self, sink: None = None, **options: Any) -> Result: ...
    def run(self, sink: FileSink | None = None, **options: Any) -> Report | Result:
        """Run it, with the options and the results of `Job.run`, and failing as that does. Collective.

        A mistake in the query, such as a column that is not there, is raised on all the ranks as MpilocError.
        """
        with without_collection():
            from mpiloc.engine import driver
        check_sink(sink)
        return driver.run(self._request(), sink, options)

    def explain(self, **options: Any) -> str:
        """Give every rank the stages that `run` would begin with, and run none. Collective; it fails as `run` does.

        A join may turn out otherwise once the size of a side is known. The report has the stages that ran.
        """
        from mpiloc.engine import driver

        return driver.explain(self._request(), options)

    def _request(self) -> "Request":
        with without_collection():
            from mpiloc.sql.compiler import request_for
        return request_for(self)


@dataclass(frozen=True, eq=False)
class Join:
    """What `join` gives."""

    left: "Source"
    right: "Source"
    left_keys: Sequence[str]
    right_keys: Sequence[str]
    keeps_left: bool
    suffix: str


Source = Format | Result | Query | Join


def sql(query: str, /, params: Parameters = (), **tables: Source) -> Query:
    """Give a `Query` for one SELECT in DuckDB's dialect. Each table is an input, a `Result` or another query.

    `params` has the values for `?` as a list, or those for `$name` as a dict. Not collective. Raise MpilocError for
    arguments of other types.
    """
    if not isinstance(query, str):
        raise MpilocError(f"a query is a string of SQL, not {query!r:.80}")
    if "\0" in query:
        raise MpilocError("a query's text cannot hold a NUL; write chr(0), or pass the value in params=")
    if isinstance(params, str | bytes) or not isinstance(params, Sequence | Mapping):
        raise MpilocError(f"params= takes a list for ?, or a dict for $name, not {params!r:.80}")
    for name, table in tables.items():
        if not isinstance(table, Source):
            advice = "Result.of(frame) makes one of each rank's own rows, and values go into params="
            raise MpilocError(f"the table {name} must be an input such as parquet(path), a Result or a query; {advice}")
    named = {name: table for name, table in tables.items() if _may_name(query, name)}
    return Query(query, named, params)


def _may_name(query: str, table: str) -> bool:
    """The files of the other tables need not be looked at."""
    return not table.isidentifier() or bool(re.search(rf"\b{table}\b", query, re.IGNORECASE))


def join(
    left: Source,
    right: Source,
    on: str | Sequence[str] | Mapping[str, str],
    how: Literal["inner", "left"] = "inner",
    suffix: str = "_right",
) -> Join:
    """Give an input whose rows pair those of two others that are equal `on` some columns. A null equals nothing.

    `on` may map the left side's names to the right's. The rows have the left side's columns and then the right's, less
    its keys of the same name; a name that is taken gets the `suffix`. `how="left"` also keeps the left rows that have
    no match, with nulls. Not collective. The job raises MpilocError for a key that is missing or cannot be compared.
    """
    if not (isinstance(left, Source) and isinstance(right, Source)):
        raise MpilocError("each side of a join is a format such as csv(path), a Result, a query or another join")
    if how not in ("inner", "left"):
        raise MpilocError(f'how= is "inner" or "left", not {how!r}; for a right join, let the sides trade places')
    left_keys = names_of(list(on) if isinstance(on, Mapping) else on, "on")
    if not (left_keys and suffix and isinstance(suffix, str)):
        raise MpilocError("a join needs at least one column in on=, and a suffix that is not empty")
    right_keys = list(on.values()) if isinstance(on, Mapping) else left_keys
    if not all(isinstance(name, str) for name in right_keys):
        raise MpilocError(f"a dict in on= pairs one left name with one right name, unlike {on!r:.80}")
    return Join(left, right, left_keys, right_keys, how == "left", suffix)


def is_table(source: Source) -> bool:
    return source.is_table if isinstance(source, Result) else isinstance(source, Query | Join | TableFormat)


def records_of(source: Source, batch: pa.RecordBatch) -> list[Any]:
    """Give a batch's rows as a per-record map gets them."""
    return python_dicts(batch) if isinstance(source, Query | Join) else source.records(batch)


def all_within(sources: Iterable[Source]) -> Iterator[Source]:
    """Give each source, and after a join or a query all that is within it."""
    for source in sources:
        yield source
        if isinstance(source, Join):
            yield from all_within([source.left, source.right])
        elif isinstance(source, Query):
            yield from all_within(source.tables.values())


def formats_in(sources: Iterable[Source]) -> list[Format]:
    return [source for source in all_within(sources) if isinstance(source, Format)]


def definition_of(sources: Iterable[Source]) -> list[object]:
    """Give what tells them from others, beside their formats."""

    def own(source: Source) -> object:
        if isinstance(source, Join):
            return source.left_keys, source.right_keys, source.keeps_left, source.suffix
        if isinstance(source, Query):
            return source.text, list(source.tables), source.parameters
        return isinstance(source, Result)

    return list(map(own, all_within(sources)))
