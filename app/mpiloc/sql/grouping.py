"""`Job(by=)` in SQL: its aggregates as a query, and its columns as a key that sorts as they do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from mpiloc.engine.schemas import require_columns
from mpiloc.errors import MpilocError
from mpiloc.formats import duck
from mpiloc.formats.types import is_number, plain_type
from mpiloc.sql.views import View


class AggregateCall(Protocol):
    """One of the built-in aggregates."""

    @property
    def name(self) -> str: ...

    @property
    def column(self) -> str | None: ...


@dataclass(frozen=True)
class Grouping:
    """Its methods raise MpilocError for a column that is missing, or whose type an aggregate cannot take.

    `direction` is ASC, DESC or empty.
    """

    by: Sequence[str]
    aggregates: Mapping[str, AggregateCall]
    direction: str
    limit: int | None

    @property
    def columns(self) -> list[str]:
        aggregated = (each.column for each in self.aggregates.values() if each.column is not None)
        return list(dict.fromkeys([*self.by, *aggregated]))

    def of_rows(self, rows: View) -> View:
        rows = rows.with_null_columns(self.columns)
        self.check(rows.schema, "the input")
        values = [_aggregate(each, rows) for each in self.aggregates.values()]
        return self._grouped(rows, list(map(rows.column, self.by)), values, rows.schema)

    def partial_rows(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Aggregate one batch as far as can be. `of_partial_rows` takes what the batches of all the ranks give."""
        rows = View("", pa.schema((name, plain_type(batch[name].type)) for name in self.columns))
        self.check(rows.schema, "")
        keys = list(map(rows.column, self._partial_keys))
        states = [_state(function, rows, column) for function, column in self._states]
        query = f"SELECT {', '.join([*keys, *states])} FROM batch GROUP BY {', '.join(keys) or '()'}"
        with duck.translated_errors():
            columns = duck.evaluate(query, [batch[name] for name in self.columns] or [pa.nulls(len(batch))])
        schema = self.partial_schema(rows.schema)
        typed = [duck.restored(column, field) for column, field in zip(columns, schema, strict=True)]
        return pa.RecordBatch.from_arrays(typed, schema=schema)

    def partial_schema(self, rows: pa.Schema) -> pa.Schema:
        """For rows that have this schema."""
        keys = [(f"key {name}", plain_type(rows.field(name).type)) for name in self._partial_keys]
        states = [
            (f"{function} of {name}", _state_type(function, _type_in(rows, name))) for function, name in self._states
        ]
        return pa.schema([*keys, *states])

    def of_partial_rows(self, partial: View, rows: pa.Schema) -> View:
        def merged(function: str, name: str | None) -> str:
            state = partial.column(f"{function} of {name}")
            return f"coalesce(sum({state}), 0)" if function == "count" else f"{function}({state})"

        def final(call: AggregateCall) -> str:
            if call.name == "count_distinct":
                return f"count(DISTINCT {partial.column(f'key {call.column}')})"
            if call.name == "mean":
                return f"CAST({merged('sum', call.column)} AS DOUBLE) / nullif({merged('count', call.column)}, 0)"
            return merged(call.name, call.column)

        return self._grouped(partial, duck.numbered(len(self.by)), list(map(final, self.aggregates.values())), rows)

    def check(self, schema: pa.Schema, owner: str) -> None:
        require_columns(schema, self.columns, owner)
        for name in self.by:
            _refuse_too_wide(name, schema.field(name).type)
        for call in self.aggregates.values():
            kind = _type_in(schema, call.column)
            can_be_summed = is_number(kind) or pa.types.is_duration(kind) or kind in (pa.bool_(), pa.null())
            if call.name in ("sum", "mean") and not can_be_summed:
                raise MpilocError(f"{call!r} takes numbers, and that column is {kind}")
            if call.name != "count":
                _refuse_too_wide(str(call.column), kind)

    @property
    def _partial_keys(self) -> list[str]:
        counted = (str(each.column) for each in self.aggregates.values() if each.name == "count_distinct")
        return list(dict.fromkeys([*self.by, *counted]))

    @property
    def _states(self) -> list[tuple[str, str | None]]:
        functions = {"mean": ["sum", "count"], "count_distinct": []}
        states = (
            (name, each.column) for each in self.aggregates.values() for name in functions.get(each.name, [each.name])
        )
        return list(dict.fromkeys(states))

    def _grouped(self, source: View, keys: Sequence[str], values: Sequence[str], rows: pa.Schema) -> View:
        types = [_result_type(each, _type_in(rows, each.column)) for each in self.aggregates.values()]
        results = list(map(_as_result, self.aggregates.values(), values, types))
        items = ", ".join(f"{value} AS r{at}" for at, value in enumerate([*keys, *results]))
        sql = f"SELECT {items} FROM ({source.sql}) GROUP BY {', '.join(keys) or '()'}"
        if self.direction and keys:
            sql += " ORDER BY " + ", ".join(f"{key} {self.direction} NULLS LAST" for key in keys)
        if self.limit is not None:
            sql += f" LIMIT {int(self.limit)}"
        fields = [(name, _type_in(rows, name)) for name in self.by]
        return View(sql, pa.schema([*fields, *zip(self.aggregates, types, strict=True)]))


def sort_keys(batch: pa.RecordBatch, names: Sequence[str], direction: str) -> pa.Array:
    """Give bytes for each row that sort as DuckDB sorts these columns, and are equal where those are."""
    arguments = []
    for column, name in zip(duck.numbered(len(names)), names, strict=True):
        _refuse_too_wide(name, batch[name].type)
        value = f"normalized_interval({column})" if pa.types.is_interval(batch[name].type) else column
        arguments.append(f"{value}, '{direction or 'ASC'} NULLS LAST'")
    key = f"create_sort_key({', '.join(arguments)})" if names else "CAST('' AS BLOB)"
    with duck.translated_errors():
        return duck.evaluate(f"SELECT {key} FROM batch", [batch[name] for name in names] or [pa.nulls(len(batch))])[0]


def _refuse_too_wide(name: str, kind: pa.DataType) -> None:
    if duck.is_too_wide(kind):
        raise MpilocError(f"the column {name!r} is {kind}, and a key or an aggregate takes at most 38 digits")


def _type_in(schema: pa.Schema, name: str | None) -> pa.DataType:
    return pa.null() if name is None else plain_type(schema.field(name).type)


def _summand(rows: View, name: str) -> str:
    kind = rows.schema.field(name).type
    column = rows.column(name)
    if pa.types.is_floating(kind):
        return f"CAST({column} AS DOUBLE)"
    return f"CAST({column} AS BIGINT)" if kind in (pa.bool_(), pa.null()) else column


def _aggregate(call: AggregateCall, rows: View) -> str:
    if call.column is None:
        return "count(*)"
    if call.name in ("sum", "mean"):
        return f"{'avg' if call.name == 'mean' else 'sum'}({_summand(rows, call.column)})"
    column = rows.column(call.column)
    return f"count(DISTINCT {column})" if call.name == "count_distinct" else f"{call.name}({column})"


def _state(function: str, rows: View, name: str | None) -> str:
    if name is None:
        return "count(*)"
    return f"{function}({_summand(rows, name) if function == 'sum' else rows.column(name)})"


def _state_type(function: str, kind: pa.DataType) -> pa.DataType:
    if function == "count":
        return pa.int64()
    if function != "sum":
        return kind
    return pa.float64() if pa.types.is_floating(kind) else pa.decimal128(38, getattr(kind, "scale", 0))


def _result_type(call: AggregateCall, kind: pa.DataType) -> pa.DataType:
    if call.name.startswith("count"):
        return pa.int64()
    if call.name in ("min", "max") or pa.types.is_duration(kind):
        return kind
    if call.name == "mean":
        return pa.float64()
    is_wide = pa.types.is_floating(kind) or pa.types.is_decimal(kind) or kind == pa.uint64()
    return _state_type("sum", kind) if is_wide else pa.int64()


def _as_result(call: AggregateCall, value: str, kind: pa.DataType) -> str:
    if call.name in ("min", "max") or kind == pa.float64():
        return value
    if call.name != "sum":
        return f"CAST({value} AS BIGINT)"
    if pa.types.is_decimal(kind):
        digits = "9" * (38 - kind.scale) + "." + "9" * kind.scale
        name = f"DECIMAL(38, {kind.scale})"
        least = f"-{digits}"
        most = digits
        problem = "has more than 38 digits"
    else:
        name = "BIGINT"
        least = str(-(2**63))
        most = str(2**63 - 1)
        problem = "does not fit in 64 bits; give it floats or decimals"
    bounds = f"CAST('{least}' AS {name}) AND CAST('{most}' AS {name})"
    message = duck.literal(f"{call!r}: a sum {problem}")
    return f"CASE WHEN {value} NOT BETWEEN {bounds} THEN error({message}) ELSE CAST({value} AS {name}) END"
