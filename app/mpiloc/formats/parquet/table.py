"""The one schema of a table's files."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.parquet.partitions import type_of, value_of, values_in


@dataclass(frozen=True)
class Table:
    """`stored` has the files' columns, in the order in which they first appear, and `partitions` those of the paths."""

    stored: pa.Schema
    partitions: pa.Schema
    # The input's own paths.
    bases: Sequence[str]
    # Columns whose types have nothing in common keep each file's own.
    unreconciled: tuple[str, ...] = ()

    @classmethod
    def of(cls, schemas: Iterable[pa.Schema], partitions: pa.Schema, bases: Sequence[str]) -> Self:
        distinct: list[pa.Schema] = []
        for schema in schemas:
            distinct += [] if schema in distinct else [schema]
        fields, unreconciled = list[pa.Field](), list[str]()
        for name in dict.fromkeys(name for schema in distinct for name in schema.names):
            found = [schema.field(at) for schema in distinct if (at := schema.get_field_index(name)) >= 0]
            if (merged := _merged(found)) is None:
                unreconciled.append(name)
            fields.append(
                (merged or found[0]).with_nullable(len(found) < len(distinct) or any(f.nullable for f in found))
            )
        names = {field.name for field in fields}
        metadata = distinct[0].metadata if len(distinct) == 1 else None
        from_paths = pa.schema(field for field in partitions if field.name not in names)
        return cls(pa.schema(fields, metadata), from_paths, bases, tuple(unreconciled))

    @property
    def names(self) -> list[str]:
        return [*self.stored.names, *self.partitions.names]

    def fit(self, batch: pa.RecordBatch, names: Sequence[str], url: str) -> pa.RecordBatch:
        """Give a file's batch these of the table's columns."""
        if not names:
            return batch.select([])
        if batch.schema == self.stored and names == batch.schema.names:
            return batch
        own, from_path = dict(zip(batch.schema.names, batch.columns, strict=True)), values_in(url, self.bases)
        fields, columns = list[pa.Field](), list[pa.Array]()
        for name in names:
            field = (self.stored if self.stored.get_field_index(name) >= 0 else self.partitions).field(name)
            column = own.get(name)
            if column is None:
                text = from_path.get(name)
                column = pa.nulls(len(batch)) if text is None else pa.repeat(text, len(batch))
            elif name in self.unreconciled:
                field = field.with_type(column.type)
            fields.append(field)
            columns.append(column if column.type == field.type else _cast(column, field, url))
        return pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields))


def partition_schema(urls: Iterable[str], bases: Sequence[str]) -> pa.Schema:
    texts: dict[str, set[str | None]] = {}
    for url in urls:
        for name, text in values_in(url, bases).items():
            texts.setdefault(name, set()).add(text)
    return pa.schema((name, type_of(each)) for name, each in texts.items())


def partition_ranges(url: str, table: Table) -> Mapping[str, tuple[Any, Any]]:
    """For a filter: the one value that each partition column has in a file."""
    texts = values_in(url, table.bases)
    return {field.name: (value_of(texts.get(field.name), field.type),) * 2 for field in table.partitions}


def _merged(fields: Sequence[pa.Field]) -> pa.Field | None:
    kinds = [field.type for field in fields if field.type != pa.null()]
    if kinds and all(map(pa.types.is_dictionary, kinds)) and not any(kind.ordered for kind in kinds):
        # Each file may have labels of its own, which together outgrow a narrow index.
        kinds = [pa.dictionary(pa.int32(), kind.value_type) for kind in kinds]
    elif len(set(map(str, kinds))) > 1:
        kinds = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds]
    try:
        schemas = [pa.schema([fields[0].with_type(kind)]) for kind in kinds or [pa.null()]]
        merged = pa.unify_schemas(schemas, promote_options="permissive").field(0)
    except pa.ArrowException:
        return None
    # Arrow would round a decimal into a float without a word.
    return None if any(_decimals_in(kind) > _decimals_in(merged.type) for kind in kinds) else merged


def _decimals_in(kind: pa.DataType) -> int:
    return int(pa.types.is_decimal(kind)) + sum(_decimals_in(kind.field(at).type) for at in range(kind.num_fields))


def _cast(column: pa.Array, field: pa.Field, url: str) -> pa.Array:
    if column.type == pa.null():
        return pa.nulls(len(column), field.type)
    try:
        return column.cast(field.type)
    except pa.ArrowException as error:
        raise MpilocError(
            f"{url}: {field.name} does not fit {field.type}, which the other files need: {error}"
        ) from None
