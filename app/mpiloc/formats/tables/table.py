"""The one schema of a table's files."""

import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import pyarrow as pa

from mpiloc.errors import MpilocError, MpilocWarning
from mpiloc.formats.tables.partitions import type_of, values_in, without_note
from mpiloc.formats.tables.spellings import usual_spellings
from mpiloc.formats.types import cast, common_field, fields_by_name, with_wide_indices


class Contents(NamedTuple):
    """What a format has found in its files."""

    schemas: Iterable[pa.Schema]
    # For the format's own use.
    details: Any = None
    # Why some columns are text, although they look like numbers or dates.
    text_fallbacks: Mapping[str, str] = MappingProxyType({})
    # The user's, for partition columns too.
    types: Mapping[str, pa.DataType] = MappingProxyType({})
    # The names that some files spell otherwise, each with the spelling that the schemas have.
    spellings: Mapping[str, str] = MappingProxyType({})
    # The columns that only the user's types put in the schemas, and which may be the paths' instead.
    unseen: Collection[str] = ()
    # The types that the files' writer has noted for the paths' columns.
    noted_types: Mapping[str, pa.DataType] = MappingProxyType({})
    # Whether those columns may be booleans and decimals, as the files' own are inferred to be.
    infers_more: bool = False
    # A shorter split would mostly have no rows of its own.
    least_split: int = 0


@dataclass(frozen=True)
class Table:
    """`stored` has the files' columns, in the order in which they first appear, and `partitions` those of the paths."""

    stored: pa.Schema
    partitions: pa.Schema
    # The input's own paths, in order.
    bases: Mapping[str, None]
    # Columns whose types have nothing in common keep each file's own.
    unreconciled: tuple[str, ...]
    details: Any
    text_fallbacks: Mapping[str, str]
    spellings: Mapping[str, str]
    path_spellings: Mapping[str, str]
    # The columns to read, if not all.
    chosen: Sequence[str] | None = None
    # Rank 0's time zone, in which a filter compares times that have none.
    zone: str = "UTC"

    @classmethod
    def of(cls, contents: Contents, urls: Sequence[str], paths: Sequence[str]) -> Self:
        """Raise MpilocError if a type is given for a column that is not there."""
        bases = dict.fromkeys(path.rstrip("/") for path in paths)
        in_paths = [values_in(url, bases) for url in urls]
        path_spellings = usual_spellings(in_paths, contents.types)
        path_types = _partition_types(in_paths, path_spellings, contents)
        stored, unreconciled = _unified(contents.schemas)
        for name in path_types.keys() & set(contents.unseen):
            stored = stored.remove(stored.get_field_index(name))
        partitions = {
            name: contents.types.get(name, kind)
            for name, kind in path_types.items()
            if stored.get_field_index(name) < 0
        }
        table = cls(
            stored,
            pa.schema(partitions),
            bases,
            unreconciled,
            contents.details,
            dict(contents.text_fallbacks),
            dict(contents.spellings),
            path_spellings,
        )
        if missing := table.missing(contents.types):
            raise MpilocError(f"schema= has the column {missing[0]!r}, but {urls[0]} has only {table.names}")
        return table

    @property
    def names(self) -> list[str]:
        return [*self.stored.names, *self.partitions.names]

    @property
    def read_names(self) -> Sequence[str]:
        return self.names if self.chosen is None else self.chosen

    @property
    def schema(self) -> pa.Schema | None:
        """That of every batch, unless some differ."""
        names = self.read_names
        if not self.names or set(names) & set(self.unreconciled):
            return None
        return self.stored if names == self.stored.names else pa.schema(map(self.field, names))

    def missing(self, names: Iterable[str]) -> list[str]:
        known = set(self.names)
        return [name for name in names if name not in known]

    def only(self, names: Sequence[str]) -> Self:
        return replace(self, chosen=list(names))

    def require_one_type(self, names: Iterable[str]) -> None:
        """Raise MpilocError for a column whose files have no type in common."""
        if mixed := set(names) & set(self.unreconciled):
            problem = f"have no type in common for the column {min(mixed)!r}"
            raise MpilocError(f"the files of {next(iter(self.bases))} {problem}")

    def warn_of_text_fallbacks(self) -> None:
        for name in (name for name in self.read_names if name in self.text_fallbacks):
            problem = (
                f"the column {name!r} of {next(iter(self.bases))} is read as text, since {self.text_fallbacks[name]}"
            )
            warnings.warn(f"{problem}; schema= sets its type", MpilocWarning, 2)

    def names_of(self, stored: pa.Schema) -> list[str]:
        """Give the table's name for each column of a file."""
        return _respelled(stored.names, self.spellings)

    def partition_values(self, names: Sequence[str], urls: Sequence[str]) -> pa.RecordBatch:
        """Give a row for each file, with what its path says of some columns. Raise MpilocError if that does not fit."""
        texts = [self._in_path(url) for url in urls]
        columns = [
            cast(pa.array([each.get(name) for each in texts]), self.field(name).type, f"a directory {name}=")
            for name in names
        ]
        return pa.RecordBatch.from_arrays(columns, list(names))

    def fit(self, batch: pa.RecordBatch, names: Sequence[str], url: str) -> pa.RecordBatch:
        """Give a file's batch these of the table's columns."""
        if not names:
            return batch.select([])
        if batch.schema == self.stored and names == batch.schema.names:
            return batch
        own = dict(zip(self.names_of(batch.schema), batch.columns, strict=True))
        from_path = self._in_path(url)
        fields = list[pa.Field]()
        columns = list[pa.Array]()
        for name in names:
            wanted = self.field(name)
            column = own.get(name)
            if column is None:
                text = from_path.get(name)
                column = pa.nulls(len(batch)) if text is None else pa.repeat(text, len(batch))
            elif name in self.unreconciled:
                wanted = wanted.with_type(column.type)
            fields.append(wanted)
            columns.append(column if column.type == wanted.type else _cast(column, wanted, url))
        return pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields))

    def with_nulls_from_path(self, batch: pa.RecordBatch, url: str) -> pa.RecordBatch:
        """For a format that cannot tell a column that the file lacks from one of nulls."""
        for name, text in self._in_path(url).items():
            at = batch.schema.get_field_index(name)
            if at >= 0 and text is not None and batch[at].null_count and batch[at].type != pa.null():
                field = batch.field(at)
                batch = batch.set_column(at, field, batch[at].fill_null(_cast(pa.repeat(text, 1), field, url)[0]))
        return batch

    def _in_path(self, url: str) -> dict[str, str | None]:
        texts = values_in(url, self.bases)
        return dict(zip(_respelled(texts, self.path_spellings), texts.values(), strict=True))

    def field(self, name: str) -> pa.Field:
        return (self.stored if self.stored.get_field_index(name) >= 0 else self.partitions).field(name)


def _respelled(names: Iterable[str], spellings: Mapping[str, str]) -> list[str]:
    return [spellings.get(name, name) for name in names]


def _unified(schemas: Iterable[pa.Schema]) -> tuple[pa.Schema, tuple[str, ...]]:
    """Give one schema for all, and the columns whose types have nothing in common."""
    distinct = [schema for schema, _ in groupby(schemas)]
    fields = []
    unreconciled = []
    for name, found in fields_by_name(distinct).items():
        try:
            field = common_field(found)
        except MpilocError:
            unreconciled.append(name)
            field = found[0].with_nullable(True)
        is_unordered = pa.types.is_dictionary(field.type) and not field.type.ordered
        fields.append(field.with_type(with_wide_indices(field.type)) if is_unordered else field)
    metadata = without_note(distinct[0].metadata) if len(distinct) == 1 else None
    return pa.schema(fields, metadata), tuple(unreconciled)


def _partition_types(
    in_paths: Iterable[Mapping[str, str | None]], spellings: Mapping[str, str], contents: Contents
) -> dict[str, pa.DataType]:
    texts: dict[str, set[str | None]] = {}
    for values in in_paths:
        for name, text in values.items():
            texts.setdefault(spellings.get(name, name), set()).add(text)
    types = {name: type_of(each, infers_more=contents.infers_more) for name, each in texts.items()}
    for name in types.keys() & contents.noted_types.keys():
        noted = contents.noted_types[name]
        # Another writer may have added partitions of another type.
        with suppress(pa.ArrowException):
            types[name] = pa.array(texts[name], pa.string()).cast(noted).type
    return types


def _cast(column: pa.Array, field: pa.Field, url: str) -> pa.Array:
    return cast(column, field.type, f"{url}: {field.name}")
