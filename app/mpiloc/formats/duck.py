"""DuckDB as mpiloc opens it, and Arrow's columns as DuckDB takes them. DuckDB is imported at the first call."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any
from uuid import UUID

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.types import cast, plain, plain_type, with_leaves
from mpiloc.kernels.packed import to_python
from mpiloc.kernels.python_values import NANOSECONDS
from mpiloc.runtime.imports import without_collection

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SETTINGS = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    # Its threads for reading ahead would call our files out of turn.
    "async_threads": 0,
    "threads": 1,
    "temp_directory": "",
}


def connect(**settings: Any) -> "DuckDBPyConnection":
    """Open a database in memory that installs and loads no extension, and sees none of Python's variables."""
    with without_collection():
        import duckdb
    connection = duckdb.connect(config=_SETTINGS | settings)
    connection.execute("SET python_enable_replacements = false; SET enable_progress_bar = false")
    return connection


@contextmanager
def translated_errors(prefix: str = "") -> Iterator[None]:
    """Raise DuckDB's errors as MpilocError. The line that they quote is left out, since it is not the user's."""
    import duckdb

    try:
        yield
    except duckdb.Error as error:
        raise MpilocError(prefix + str(error).partition("\n\nLINE")[0].strip()) from None


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: object) -> str:
    from duckdb import ConstantExpression

    return str(ConstantExpression(value))


def numbered(count: int) -> list[str]:
    """Names for columns. Users' names may differ only in case, which SQL cannot tell apart."""
    return [f"c{number}" for number in range(count)]


def is_too_wide(kind: pa.DataType) -> bool:
    """Whether it is a decimal that DuckDB has no type for."""
    return bool(pa.types.is_decimal(kind) and not 0 <= kind.scale <= kind.precision <= 38)


def carrier_type(kind: pa.DataType) -> pa.DataType:
    """Give the type in which a column passes through DuckDB, and can be cast back with no value changed."""
    return with_leaves(plain_type(kind), _carrier_of_leaf)


def _carrier_of_leaf(kind: pa.DataType) -> pa.DataType:
    # DuckDB's intervals end at the microsecond.
    if pa.types.is_duration(kind):
        return pa.int64()
    if is_too_wide(kind):
        return pa.string()
    return pa.float32() if kind == pa.float16() else kind


def carried(column: pa.Array) -> pa.Array:
    column = plain(column)
    kind = carrier_type(column.type)
    return column if kind == column.type else column.cast(kind)


def restored(column: pa.Array, field: pa.Field) -> pa.Array:
    """Undo `carried`, for a column that comes out of DuckDB."""
    if field.type == pa.uuid() and column.type == pa.string():
        return pa.array([text and UUID(text).bytes for text in column.to_pylist()], pa.binary(16)).cast(field.type)
    return cast(column, field.type, f"the column {field.name!r}")


def as_sql_value(column: str, kind: pa.DataType) -> str:
    """Give the expression that makes of a carried column what DuckDB's users know."""
    kind = plain_type(kind)
    if pa.types.is_duration(kind):
        return f"to_microseconds(CAST(CAST({column} AS HUGEINT) * {NANOSECONDS[kind.unit]} // 1000 AS BIGINT))"
    return f"CAST({column} AS DOUBLE)" if is_too_wide(kind) else column


class Stream:
    """Batches that DuckDB can scan any number of times.

    Given one of pyarrow's own objects, DuckDB would let Arrow evaluate its filters, by other rules.
    """

    def __init__(self, schema: pa.Schema, batches: Callable[[], Iterable[pa.RecordBatch]]) -> None:
        self._schema = schema
        self._batches = batches

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._batches()).__arrow_c_stream__()


def evaluate(query: str, columns: Sequence[pa.Array], zone: str = "UTC") -> list[pa.Array]:
    """Run a query on the table `batch`, which has these columns, `carried` and `numbered`. Give its columns."""
    batch = pa.RecordBatch.from_arrays(list(map(carried, columns)), numbered(len(columns)))
    connection = _connection_in(zone)
    connection.register("batch", Stream(batch.schema, lambda: [batch]))
    try:
        result = connection.sql(query).to_arrow_table(max(1, len(batch)))
    finally:
        connection.unregister("batch")
    return [column.combine_chunks() for column in result.columns]


def value_of(expression: str, *parameters: object) -> Any:
    result = _connection_in("UTC").sql(f"SELECT {expression}", params=parameters).to_arrow_table()
    return to_python(result.column(0).chunk(0))[0]


def sql_type(kind: pa.DataType) -> str:
    """Give the type in which DuckDB sees a carried column."""
    (types,) = evaluate("SELECT typeof(c0) FROM batch", [pa.nulls(1, kind)])
    return str(to_python(types)[0])


@cache
def local_time_zone() -> str:
    with connect() as connection:
        return str(connection.execute("SELECT current_setting('TimeZone')").fetchall()[0][0])


@cache
def _connection_in(zone: str) -> "DuckDBPyConnection":
    connection = connect()
    connection.execute("SET TimeZone = ?", [zone])
    connection.execute("SET enable_external_access = false")
    return connection
