"""Gives all the ranks' rows one schema, before any is written."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TypeGuard

import pyarrow as pa

from mpiloc.engine.batches import ROWS_IN_PYTHON, Batches, in_pieces, is_packed, unpacked, without_views, worthwhile
from mpiloc.engine.sinks.base import Delivery
from mpiloc.errors import MpilocError
from mpiloc.formats.types import cast, common_schema
from mpiloc.kernels.packed import to_python
from mpiloc.sizes import MIB

# For an output with no rows to tell its columns. Parquet's readers refuse a file that has none.
NO_COLUMNS = pa.schema({"value": pa.null()})


def with_one_schema(
    batches: Batches, given: pa.Schema | None, delivery: Delivery, path: str
) -> tuple[pa.Schema, Batches]:
    """Without a schema, rows wait until one is found that fits them all. Collective."""

    def refusal(error: Exception) -> MpilocError:
        return MpilocError(f"the rows of {path} do not fit one schema ({error}); schema= sets one, a field a column")

    def unified(schemas: Sequence[pa.Schema]) -> list[pa.Schema]:
        if all(schema == schemas[0] for schema in schemas):
            return [schemas[0]]
        try:
            return [common_schema(schemas).with_metadata(schemas[0].metadata or {})]
        except MpilocError as error:
            raise refusal(error) from None

    def cast_rows(rows: Iterable[pa.RecordBatch], schema: pa.Schema) -> Batches:
        for batch in filter(len, rows):
            if batch.schema.equals(schema, check_metadata=True):
                yield batch
                continue
            try:
                own = _in_order(batch, schema, given is None)
                if given is None:
                    columns = [
                        cast(column, field.type, repr(field.name)) for column, field in zip(own, schema, strict=True)
                    ]
                else:
                    columns = list(map(_cast, own, schema.types))
            except (pa.ArrowException, ValueError, MpilocError) as error:
                raise refusal(error) from None
            yield pa.RecordBatch.from_arrays(columns, schema=schema)

    pieces = (piece for whole in batches for piece in _small_pieces(whole))
    if given is not None:
        return given, cast_rows(pieces, given)
    schemas: list[pa.Schema] = []
    for piece in pieces:
        delivery.spool.put(batch := without_views(unpacked(piece)))
        schemas = unified([*schemas, batch.schema])
        if delivery.is_uniform and not is_packed(piece):
            break
    everyones = [schema for each in delivery.group.allgather(schemas) for schema in each]
    (schema,) = unified(everyones or [NO_COLUMNS])
    return schema, cast_rows(chain(delivery.spool.drain(), pieces), schema)


def _in_order(rows: pa.RecordBatch, schema: pa.Schema, is_by_name: bool) -> list[pa.Array]:
    """Dicts go by name. Columns of other names than the schema's go by position, and so do the items of tuples."""
    batch = unpacked(rows)
    names = batch.schema.names
    if is_by_name or names != rows.schema.names or sorted(names) == sorted(schema.names):
        if unknown := set(names) - set(schema.names):
            raise ValueError(f"it has no field {min(unknown)!r}")
        present = set(names)
        return [batch[name] if name in present else pa.nulls(len(batch)) for name in schema.names]
    moved = (name for at, name in enumerate(names) if name in schema.names and schema.names.index(name) != at)
    if names not in (["key", "value"], ["value"]) and (name := next(moved, None)):
        raise ValueError(f"its names are not theirs, {names}, so they would go by position, but {name!r} has another")
    columns = batch.columns
    while len(columns) < len(schema) and any(map(_is_tuples, columns)):
        columns = [item for column in columns for item in _items_of(column)]
    if len(columns) != len(schema):
        raise ValueError(f"they have {len(columns)} columns, and it has {len(schema)}")
    return columns


def _small_pieces(whole: pa.RecordBatch) -> Iterable[pa.RecordBatch]:
    """An empty batch stays, for its schema."""
    return in_pieces(whole, worthwhile(4 * MIB, whole.schema), 4 * ROWS_IN_PYTHON) if len(whole) else [whole]


def _items_of(column: pa.Array) -> list[pa.Array]:
    return column.flatten() if _is_tuples(column) else [column]


def _is_tuples(column: pa.Array) -> TypeGuard[pa.StructArray]:
    return pa.types.is_struct(column.type) and column.type.names[:1] == ["0"]


def _cast(column: pa.Array, kind: pa.DataType) -> pa.Array:
    """Tuples have no names, so their items go by position, or make a list."""
    if column.type == kind:
        return column
    if column.type == pa.null():
        return pa.nulls(len(column), kind)
    if _is_tuples(column):
        if pa.types.is_struct(kind):
            fields = [_cast(item, field.type) for item, field in zip(column.flatten(), kind, strict=True)]
            return pa.StructArray.from_arrays(fields, fields=list(kind))
        if column.type.num_fields == 1 and not pa.types.is_nested(kind):
            return _cast(column.field(0), kind)
        return pa.array(list(zip(*map(to_python, column.flatten()), strict=True))).cast(kind)
    if pa.types.is_decimal(column.type) and pa.types.is_floating(kind):
        # Arrow's own cast makes 0.35000000000000003 of 0.35.
        return column.cast(pa.string()).cast(kind)
    return column.cast(kind)
