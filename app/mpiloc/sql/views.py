"""Tables, joins and users' queries as one text of SQL. Users' names are quoted, and their values stay parameters."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from mpiloc.engine.schemas import require_columns
from mpiloc.errors import MpilocError
from mpiloc.formats import duck
from mpiloc.formats.types import common_type, is_moment, is_number, is_text
from mpiloc.kernels.python_values import NANOSECONDS
from mpiloc.sql import syntax
from mpiloc.sql.sources import Join, Query, Source
from mpiloc.sql.tables import Table, plain_schema
from mpiloc.sql.wire import to_wire

_HAS_MONTHS = "datepart('year', {0}) <> 0 OR datepart('month', {0}) <> 0"
_NO_LENGTH = "error('an interval of months has no fixed length, and so is no duration; cast it to text')"
# How a query's column is given, where that differs from DuckDB's own way with Arrow.
_EXPORTS = {
    "INTERVAL": (f"CASE WHEN {_HAS_MONTHS} THEN {_NO_LENGTH} ELSE epoch_us({{0}}) END", pa.duration("us")),
    "HUGEINT": ("CAST({} AS DECIMAL(38, 0))", pa.decimal128(38, 0)),
    "UUID": ("{}", pa.uuid()),
}


class View(NamedTuple):
    """A SELECT whose columns are `numbered` and `carried`, with their names and types outside SQL."""

    sql: str
    schema: pa.Schema

    def column(self, name: str) -> str:
        return f"c{self.schema.get_field_index(name)}"

    def with_null_columns(self, names: Sequence[str]) -> "View":
        """An input with no row may not know its columns."""
        if len(self.schema) or not names:
            return self
        nulls = ", ".join(f"NULL AS {name}" for name in duck.numbered(len(names)))
        return View(f"SELECT {nulls} FROM ({self.sql})", pa.schema(dict.fromkeys(names, pa.null())))


def table_name(number: int) -> str:
    return duck.quoted(f"mpiloc table {number}")


class Views:
    """`numbers` has each format's and each Result's place among the tables, by its id.

    The views read the tables by their `table_name`, which `definitions` defines.
    """

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        tables: Sequence[Table],
        numbers: Mapping[int, int],
        definitions: str,
    ) -> None:
        self._connection = connection
        self._tables = tables
        self._numbers = numbers
        self._definitions = definitions
        self.parameters: dict[str, Any] = {}

    def of(self, source: Source) -> View:
        """Raise MpilocError, or one of DuckDB's errors, for a mistake."""
        if isinstance(source, Join):
            return self._of_join(source)
        return self._of_query(source) if isinstance(source, Query) else self.of_table(self._numbers[id(source)])

    def of_table(self, number: int) -> View:
        return View(f"SELECT * FROM {table_name(number)}", self._tables[number].schema)

    def _of_query(self, query: Query) -> View:
        earlier = set(self.parameters)
        text = self._text_of(query)
        own = {name: value for name, value in self.parameters.items() if name not in earlier}
        described = self._connection.execute(f"DESCRIBE {self._definitions} SELECT * FROM ({text})", own).fetchall()
        names = [row[0] for row in described]
        types = [row[1] for row in described]
        nulls = ", ".join(to_wire(f"CAST(NULL AS {kind})", kind) for kind in types)
        exported = self._connection.sql(f"SELECT {nulls} LIMIT 0").to_arrow_table().schema.types
        forms = [_EXPORTS.get(kind, ("{}", own_type)) for kind, own_type in zip(types, exported, strict=True)]
        columns = duck.numbered(len(names))
        items = ", ".join(
            f"{form.format(column)} AS {column}" for column, (form, _) in zip(columns, forms, strict=True)
        )
        schema = pa.schema(zip(names, (kind for _, kind in forms), strict=True))
        return View(f"SELECT {items} FROM ({text}) AS query({', '.join(columns)})", plain_schema(schema))

    def _text_of(self, query: Query) -> str:
        """With its tables defined under the user's names."""
        text = self._with_own_parameters(query)
        tables = [
            f"{duck.quoted(name)} AS NOT MATERIALIZED ({self._named(each)})" for name, each in query.tables.items()
        ]
        return f"{with_clause(tables)} SELECT * FROM (\n{text}\n)"

    def _named(self, source: Source) -> str:
        if isinstance(source, Query):
            return self._text_of(source)
        view = self.of(source).with_null_columns(["value"])
        items = (
            f"{duck.as_sql_value(f'c{at}', field.type)} AS {duck.quoted(field.name or f'column{at}')}"
            for at, field in enumerate(view.schema)
        )
        return f"SELECT {', '.join(items)} FROM ({view.sql})"

    def _with_own_parameters(self, query: Query) -> str:
        """Give its text with no semicolon, and with names for its parameters that no other query has."""
        tree = syntax.parse(self._connection, query.text)
        uses = {node["query_location"]: node for node in syntax.expressions_in(tree) if node["class"] == "PARAMETER"}
        values = _by_identifier(query.parameters)
        used = {node["identifier"].lower() for node in uses.values()}
        if used != values.keys():
            raise MpilocError(f"the query has the parameters {sorted(used)}, and params= has {sorted(values)}")
        names = {identifier: f"p{len(self.parameters) + at}" for at, identifier in enumerate(values)}
        self.parameters.update({names[identifier]: value for identifier, value in values.items()})
        text = query.text.encode()
        semicolons = [
            at for at, kind in duckdb.tokenize(query.text) if kind.name == "operator" and text[at] == ord(";")
        ]
        edits = [(at, 1, " ") for at in semicolons]
        for at, node in uses.items():
            edits.append((at, node["query_location_length"], f" ${names[node['identifier'].lower()]} "))
        for at, length, replacement in sorted(edits, reverse=True):
            text = text[:at] + replacement.encode() + text[at + length :]
        return text.decode()

    def _of_join(self, join: Join) -> View:
        left = self.of(join.left).with_null_columns(list(dict.fromkeys(join.left_keys)))
        right = self.of(join.right).with_null_columns(list(dict.fromkeys(join.right_keys)))
        require_columns(left.schema, [*join.left_keys, *left.schema.names], "the join's left side")
        require_columns(right.schema, [*join.right_keys, *right.schema.names], "the join's right side")
        pairs = list(zip(join.left_keys, join.right_keys, strict=True))
        condition = " AND ".join(_equality(left, one, right, other) for one, other in pairs)
        fields = {field.name: (f"l.{left.column(field.name)}", field.type) for field in left.schema}
        for field in right.schema:
            if (field.name, field.name) in pairs:
                continue
            name = field.name
            while name in fields or (name != field.name and name in right.schema.names):
                name += join.suffix
            fields[name] = f"r.{right.column(field.name)}", field.type
        items = ", ".join(f"{column} AS c{at}" for at, (column, _) in enumerate(fields.values()))
        kind = "LEFT" if join.keeps_left else "INNER"
        sql = f"SELECT {items} FROM ({left.sql}) AS l {kind} JOIN ({right.sql}) AS r ON {condition}"
        return View(sql, pa.schema((name, own_type) for name, (_, own_type) in fields.items()))


def with_clause(definitions: Sequence[str]) -> str:
    return f"WITH {', '.join(definitions)}" if definitions else ""


def _by_identifier(parameters: Sequence[Any] | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(parameters, Mapping):
        return {str(name).lower(): value for name, value in parameters.items()}
    return {str(number): value for number, value in enumerate(parameters, 1)}


def _equality(left: View, left_name: str, right: View, right_name: str) -> str:
    """DuckDB would also try text against numbers, and fail at the first word."""
    types = [left.schema.field(left_name).type, right.schema.field(right_name).type]
    columns = [f"l.{left.column(left_name)}", f"r.{right.column(right_name)}"]
    if pa.null() in types:
        return "FALSE"
    are_alike = any(all(map(is_kind, types)) for is_kind in (is_number, is_moment, is_text))
    if not (are_alike or common_type(*types) is not None) or any(map(duck.is_too_wide, types)):
        raise MpilocError(
            f"the join cannot compare {left_name!r}, which is {types[0]}, with {right_name!r}, which is {types[1]}; "
            "csv and json_lines take schema="
        )
    if types[0] != types[1]:
        columns = list(map(_comparable, columns, types, reversed(types)))
    return " = ".join(columns)


def _comparable(column: str, kind: pa.DataType, other: pa.DataType) -> str:
    if pa.types.is_duration(kind):
        return f"CAST({column} AS HUGEINT) * {NANOSECONDS[kind.unit]}"
    return f"encode({column})" if kind == pa.string() and other != pa.string() else column
