"""The one schema of a table's files."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import pyarrow as pa

from mpiloc.errors import MpilocError, MpilocWarning
from mpiloc.formats.tables.partitions import type_of, value_of, values_in


class Contents(NamedTuple):
    """What a format has found in its files."""

    schemas: Iterable[pa.Schema]
    # For the format's own use.
    details: Any = None
    # Why some columns are text, although they look like numbers or dates.
    doubts: Mapping[str, str] = MappingProxyType({})
    # The user's, for partition columns too.
    types: Mapping[str, pa.DataType] = MappingProxyType({})


@dataclass(frozen=True)
class Table:
    """`stored` has the files' columns, in the order in which they first appear, and `partitions` those of the paths."""

    stored: pa.Schema
    partitions: pa.Schema
    # The input's own paths.
    bases: Sequence[str]
    # Columns whose types have nothing in common keep each file's own.
    unreconciled: tuple[str, ...]
    details: Any
    doubts: Mapping[str, str]
    # The columns to read, if not all.
    chosen: Sequence[str] | None = None

    @classmethod
    def of(cls, contents: Contents, urls: Sequence[str], bases: Sequence[str]) -> Self:
        """Raise MpilocError if a type is given for a column that is not there."""
        distinct: list[pa.Schema] = []
        for schema in contents.schemas:
            distinct += [] if schema in distinct else [schema]
        fields, unreconciled = list[pa.Field](), list[str]()
        for name in dict.fromkeys(name for schema in distinct for name in schema.names):
            found = [schema.field(at) for schema in distinct if (at := schema.get_field_index(name)) >= 0]
            if (merged := _merged(found)) is None:
                unreconciled.append(name)
            fields.append(
                (merged or found[0]).with_nullable(len(found) < len(distinct) or any(f.nullable for f in found))
            )
        names = {each.name for each in fields}
        metadata = distinct[0].metadata if len(distinct) == 1 else None
        from_paths = {
            name: contents.types.get(name, kind)
            for name, kind in _partition_types(urls, bases).items()
            if name not in names
        }
        table = cls(
            pa.schema(fields, metadata),
            pa.schema(from_paths),
            bases,
            tuple(unreconciled),
            contents.details,
            dict(contents.doubts),
        )
        if strangers := [name for name in contents.types if name not in table.names]:
            raise MpilocError(f"schema= has the column {strangers[0]!r}, but {urls[0]} has only {table.names}")
        return table

    @property
    def names(self) -> list[str]:
        return [*self.stored.names, *self.partitions.names]

    @property
    def schema(self) -> pa.Schema | None:
        """That of every batch, unless some differ."""
        names = self.names if self.chosen is None else self.chosen
        if not self.names or set(names) & set(self.unreconciled):
            return None
        return self.stored if names == self.stored.names else pa.schema(map(self._field, names))

    def only(self, names: Sequence[str]) -> Self:
        return replace(self, chosen=list(names))

    def warn_of_doubts(self) -> None:
        for name in (name for name in self.chosen or self.names if name in self.doubts):
            problem = f"the column {name!r} of {self.bases[0]} is read as text, since {self.doubts[name]}"
            warnings.warn(f"{problem}; schema= sets its type", MpilocWarning, 2)

    def partition_ranges(self, url: str) -> Mapping[str, tuple[Any, Any]]:
        """For a filter: the one value that each partition column has in a file."""
        texts = values_in(url, self.bases)
        known = (each for each in self.partitions if each.type in (pa.string(), type_of([texts.get(each.name)])))
        return {each.name: (value_of(texts.get(each.name), each.type),) * 2 for each in known} | {
            name: (None, None) for name in self.partitions.names if texts.get(name) is None
        }

    def fit(self, batch: pa.RecordBatch, names: Sequence[str], url: str) -> pa.RecordBatch:
        """Give a file's batch these of the table's columns."""
        if not names:
            return batch.select([])
        if batch.schema == self.stored and names == batch.schema.names:
            return batch
        own, from_path = dict(zip(batch.schema.names, batch.columns, strict=True)), values_in(url, self.bases)
        fields, columns = list[pa.Field](), list[pa.Array]()
        for name in names:
            wanted, column = self._field(name), own.get(name)
            if column is None:
                text = from_path.get(name)
                column = pa.nulls(len(batch)) if text is None else pa.repeat(text, len(batch))
            elif name in self.unreconciled:
                wanted = wanted.with_type(column.type)
            fields.append(wanted)
            columns.append(column if column.type == wanted.type else _cast(column, wanted, url))
        return pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields))

    def _field(self, name: str) -> pa.Field:
        return (self.stored if self.stored.get_field_index(name) >= 0 else self.partitions).field(name)


def _partition_types(urls: Iterable[str], bases: Sequence[str]) -> dict[str, pa.DataType]:
    texts: dict[str, set[str | None]] = {}
    for url in urls:
        for name, text in values_in(url, bases).items():
            texts.setdefault(name, set()).add(text)
    return {name: type_of(each) for name, each in texts.items()}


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
