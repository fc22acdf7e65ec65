"""Conditions on columns, as pyarrow and pandas take them: `[("year", ">=", 2020), ("region", "in", [...])]`.

They become SQL, so DuckDB does all the comparing.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats import duck
from mpiloc.formats.types import is_text, plain_type
from mpiloc.kernels.python_values import NANOSECONDS

Conditions = Sequence[tuple[str, str, Any]] | Sequence[Sequence[tuple[str, str, Any]]]

# A longer list is not written value by value, which DuckDB would be slow to parse.
LONGEST_LIST = 100
# For each comparison, what the least and the greatest value must meet if a value between them is to meet it.
_OF_RANGES = {
    "=": "{least} <= {value} AND {value} <= {most}",
    "!=": "{least} != {value} OR {most} != {value}",
    "<": "{least} < {value}",
    "<=": "{least} <= {value}",
    ">": "{most} > {value}",
    ">=": "{most} >= {value}",
}
_OF_LISTS = {"in": ("=", " OR "), "not in": ("!=", " AND ")}
# A column of text is read as what it is compared with.
_TYPES_FOR_TEXT = {
    bool: "BOOLEAN",
    int: "HUGEINT",
    float: "DOUBLE",
    Decimal: "DOUBLE",
    datetime: "TIMESTAMPTZ",
    date: "DATE",
    time: "TIME",
}


class Column(NamedTuple):
    """The expression for a column that DuckDB carries, and its type outside."""

    sql: str
    kind: pa.DataType


class Condition(NamedTuple):
    name: str
    comparison: str
    values: tuple[Any, ...]

    def sql(self, column: Column) -> str:
        if column.kind == pa.null() or (self.comparison == "in" and not self.values):
            return "FALSE"
        if not self.values:
            return f"{column.sql} IS NOT NULL"
        operand = self._operand(column)
        members = _members(self._values_for(column.kind), plain_type(column.kind))
        return f"{operand} {self.comparison} ({members})"

    def sql_of_range(self, least: Column, most: Column) -> str:
        """Give a condition that is false only if no value between these two meets this one."""
        # Text that is read as a number has another order.
        if not 0 < len(self.values) <= LONGEST_LIST or self._operand(least) != least.sql:
            return "TRUE"
        comparison, conjunction = _OF_LISTS.get(self.comparison, (self.comparison, ""))
        values = [_members((value,), plain_type(least.kind)) for value in self._values_for(least.kind)]
        each = (_OF_RANGES[comparison].format(least=least.sql, most=most.sql, value=value) for value in values)
        return f"coalesce({conjunction.join(f'({condition})' for condition in each)}, TRUE)"

    def _operand(self, column: Column) -> str:
        kind = plain_type(column.kind)
        value = self.values[0]
        if pa.types.is_duration(kind) and isinstance(value, timedelta):
            return f"CAST({column.sql} AS HUGEINT) * {NANOSECONDS[kind.unit]}"
        if kind == pa.string() and isinstance(value, bytes):
            return f"encode({column.sql})"
        for python_type, name in _TYPES_FOR_TEXT.items():
            if kind == pa.string() and isinstance(value, python_type):
                return f"CAST({column.sql} AS {name})"
        return duck.as_sql_value(column.sql, kind)

    def _values_for(self, kind: pa.DataType) -> tuple[Any, ...]:
        kind = plain_type(kind)
        if pa.types.is_duration(kind) and isinstance(self.values[0], timedelta):
            return tuple(map(_nanoseconds, self.values))
        if kind == pa.binary() or pa.types.is_fixed_size_binary(kind):
            return tuple(value.encode() if isinstance(value, str) else value for value in self.values)
        return self.values


class Filter:
    """All the conditions of a list must hold, and of a list of lists those of any one. As in SQL, a null meets none.

    Its methods raise MpilocError for a value that cannot be compared with its column.
    """

    def __init__(self, conditions: Conditions) -> None:
        try:
            lists: Any = [conditions] if isinstance(conditions[0][0], str) else conditions
            self._any_of = [[_checked(*condition) for condition in each] for each in lists if each[0]]
        except (TypeError, IndexError, KeyError):
            raise MpilocError(f'filter= takes a list such as [("year", ">=", 2020)], not {conditions!r:.80}') from None

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(condition.name for each in self._any_of for condition in each))

    def sql(self, columns: Mapping[str, Column]) -> str:
        """A condition on any other column counts as met."""
        return self._combined(lambda each: each.sql(columns[each.name]) if each.name in columns else "TRUE")

    def matches(self, batch: pa.RecordBatch, zone: str) -> pa.BooleanArray:
        """Tell which rows meet the conditions on those columns that the batch has, of which there must be some."""
        names = [name for name in self.columns if name in batch.schema.names]
        arrays = [batch[name] for name in names]
        columns = dict(zip(names, _columns_of(arrays), strict=True))
        return cast(pa.BooleanArray, self._evaluate(lambda: self.sql(columns), arrays, zone))

    def may_match(self, ranges: Mapping[str, tuple[pa.Array, pa.Array]], zone: str) -> pa.Array:
        """The same for the least and the greatest values of some columns in each row group. Null is unknown."""
        arrays = [array for ends in ranges.values() for array in ends]
        columns = _columns_of(arrays)
        ends = dict(zip(ranges, zip(columns[::2], columns[1::2], strict=True), strict=True))

        def may_hold(condition: Condition) -> str:
            return condition.sql_of_range(*ends[condition.name]) if condition.name in ends else "TRUE"

        return self._evaluate(lambda: self._combined(may_hold), arrays, zone)

    def _combined(self, sql_of: Callable[[Condition], str]) -> str:
        return " OR ".join(" AND ".join(f"({sql_of(condition)})" for condition in each) for each in self._any_of)

    def _evaluate(self, make_sql: Callable[[], str], columns: Sequence[pa.Array], zone: str) -> pa.Array:
        with duck.translated_errors(f"the filter cannot compare {', '.join(self.columns)} with its values: "):
            return duck.evaluate(f"SELECT coalesce({make_sql()}, FALSE) FROM batch", columns, zone)[0]


def _columns_of(arrays: Sequence[pa.Array]) -> list[Column]:
    return [Column(name, array.type) for name, array in zip(duck.numbered(len(arrays)), arrays, strict=True)]


def _checked(name: str, comparison: str, value: Any) -> Condition:
    comparison = "=" if comparison == "==" else comparison
    if comparison not in _OF_RANGES | _OF_LISTS:
        raise MpilocError(f"a filter compares with {', '.join(_OF_RANGES | _OF_LISTS)}, not with {comparison!r}")
    takes_list = comparison in _OF_LISTS
    if takes_list and isinstance(value, str | bytes):
        raise MpilocError(f"the filter's {comparison!r} takes a list, not {value!r:.80}")
    values = tuple(map(_python_value, value if takes_list else [value]))
    if any(each is None for each in values):
        raise MpilocError(f"the filter compares {name} with None, which no row would meet")
    return Condition(name, comparison, values)


def _python_value(value: Any) -> Any:
    if isinstance(value, pa.Scalar):
        value = value.as_py()
    # As text, a time keeps its nanoseconds.
    if isinstance(value, np.datetime64) or getattr(value, "nanosecond", None):
        return str(value)
    if isinstance(value, np.timedelta64):
        value = value.astype("m8[us]")
    return value.item() if isinstance(value, np.generic) else value


def _nanoseconds(duration: timedelta) -> int:
    beyond: int = getattr(duration, "nanoseconds", 0)
    return duration // timedelta(microseconds=1) * 1000 + beyond


def _members(values: tuple[Any, ...], kind: pa.DataType) -> str:
    """Give the list of an IN. As in SQL, text is read as the column's type, and so is 0.7 beside a float32."""
    is_narrow_float = kind in (pa.float16(), pa.float32())
    if len(values) > LONGEST_LIST:
        takes_type = is_narrow_float or (isinstance(values[0], str) and not is_text(kind))
        return _long_list(values, type(values[0]).__name__, duck.sql_type(kind) if takes_type else None)
    template = "CAST({} AS FLOAT)" if is_narrow_float else "{}"
    return ", ".join(template.format(duck.literal(value)) for value in values)


@lru_cache(8)
def _long_list(values: tuple[Any, ...], _python_type: str, item_type: str | None) -> str:
    """The type of the values is part of the cache's key, since 1 equals True."""
    text = duck.value_of("CAST($1 AS VARCHAR)", list(values))
    list_type = f"{item_type}[]" if item_type else duck.value_of("typeof($1)", list(values))
    return f"SELECT unnest(CAST({duck.literal(text)} AS {list_type}))"
