"""Finds a table's columns in its files, although they have been renamed, dropped or added since."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Self

import pyarrow as pa

from mpiloc.formats.types import plain_type


class Column(NamedTuple):
    """A column, or a field within one. A file has it under its id or, failing that, under one of its `stored_names`."""

    name: str
    field_id: int | None
    stored_names: Sequence[str]
    children: Sequence["Column"]

    @classmethod
    def of(cls, field: pa.Field, identify: Callable[[pa.Field], tuple[int | None, Sequence[str]]]) -> Self:
        return cls(field.name, *identify(field), [cls.of(child, identify) for child in children_of(field.type)])


def id_of(field: pa.Field) -> int | None:
    text = (field.metadata or {}).get(b"PARQUET:field_id")
    return None if text is None else int(text)


def renamed(stored: Iterable[pa.Field], columns: Sequence[Column]) -> list[pa.Field]:
    """Give a file's fields today's names, at every depth. One that was dropped gets a name that no column has."""
    by_id = {column.field_id: column for column in columns if column.field_id is not None}
    by_name = {name.casefold(): column for column in columns for name in column.stored_names}
    by_name |= {name: column for column in columns for name in column.stored_names}
    fields = []
    for number, field in enumerate(stored):
        field_id = id_of(field)
        if by_id and field_id is not None:
            column = by_id.get(field_id)
        else:
            column = by_name.get(field.name) or by_name.get(field.name.casefold())
        if column is None:
            fields.append(field.with_name(f"\tdropped {number}"))
        else:
            fields.append(_with_inner_names(field, column).with_name(column.name))
    return fields


def _with_inner_names(field: pa.Field, column: Column) -> pa.Field:
    children = children_of(field.type)
    if pa.types.is_struct(field.type):
        children = renamed(children, column.children)
    elif len(children) == len(column.children):
        children = list(map(_with_inner_names, children, column.children))
    return field.with_type(_with_children(field.type, children))


def plain_field(field: pa.Field) -> pa.Field:
    """Give it the types that Parquet's reader gives, and no metadata. A file that lacks a field has nulls there."""
    children = [plain_field(child) for child in children_of(field.type)]
    kind = pa.list_(children[0]) if pa.types.is_large_list(field.type) else _with_children(field.type, children)
    return pa.field(field.name, plain_type(kind))


def children_of(kind: pa.DataType) -> list[pa.Field]:
    if pa.types.is_map(kind):
        return [kind.key_field, kind.item_field]
    return [kind.field(at) for at in range(kind.num_fields)]


def _with_children(kind: pa.DataType, children: Sequence[pa.Field]) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct(children)
    if pa.types.is_map(kind):
        return pa.map_(children[0].with_nullable(False), children[1])
    if pa.types.is_large_list(kind):
        return pa.large_list(children[0])
    return pa.list_(children[0], getattr(kind, "list_size", -1)) if children else kind
