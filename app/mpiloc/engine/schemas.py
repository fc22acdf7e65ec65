"""One schema for the batches of all the ranks."""

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from mpiloc.engine.batches import Batches, empty_batch, for_python, is_packed, require_same_columns, unpacked
from mpiloc.engine.spool import Spool
from mpiloc.errors import MpilocError
from mpiloc.formats.types import cast_batch, common_field, common_schema

if TYPE_CHECKING:
    from mpiloc.comm.group import Group


def schema_of(spool: Spool, group: "Group") -> pa.Schema:
    """Give the schema that fits all the ranks' rows. Collective; an error is raised on all of them."""
    with group.sharing_errors():
        typed = map(unpacked, for_python(filter(is_packed, spool))) if any(map(is_packed, spool.schemas)) else ()
        own = common_schema(
            [*(each for each in spool.schemas if not is_packed(each)), *(batch.schema for batch in typed)]
        )
    everyones = group.allgather(own)
    with group.sharing_errors():
        return pa.schema((field.name, field.type) for field in common_schema(everyones))


def as_table(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Batches:
    """For the batches that `schema_of` has seen, or some of their columns. The first one is empty."""
    yield empty_batch(schema)
    for batch in batches:
        pieces = for_python([batch]) if is_packed(batch) else [batch]
        for piece in pieces:
            yield cast_batch(unpacked(piece), schema)


def require_columns(schema: pa.Schema, names: Iterable[str], owner: str) -> None:
    """Raise MpilocError unless each name is that of one column."""
    for name in names:
        if (count := len(schema.get_all_field_indices(name))) > 1:
            raise MpilocError(f"{owner} has {count} columns named {name!r}")
        if not count:
            advice = "; a row has named columns if it is a dict" * (schema.names == ["value"])
            raise MpilocError(f"{owner} has no column {name!r}, only {schema.names}{advice}")


class StageSchema:
    """The columns that every batch of a stage must have, as far as this rank has seen any.

    Instants may be in any zone. The types of the columns that are `widened` may differ, and `schema` then has their
    common type. If it `is_open`, all may, and a batch may lack some.
    """

    def __init__(self, widened: Collection[str] = (), *, is_open: bool = False) -> None:
        self._widened = widened
        self._is_open = is_open
        self.schema: pa.Schema | None = None

    def include(self, schema: pa.Schema | None) -> None:
        """Raise MpilocError if it differs."""
        if self.schema is None or schema is None or schema == self.schema:
            self.schema = schema if self.schema is None else self.schema
        elif self._is_open:
            self.schema = common_schema([self.schema, schema])
        else:
            widened = self._widened_to(self.schema, schema)
            require_same_columns(widened, self._widened_to(schema, self.schema))
            self.schema = widened

    def unify(self, everyones: Sequence[pa.Schema]) -> None:
        """Take all the ranks' schemas in one order, so that all end with the same."""
        if everyones:
            self.schema = None
        for schema in everyones:
            self.include(schema)

    def _widened_to(self, own: pa.Schema, other: pa.Schema) -> pa.Schema:
        if own.names != other.names:
            return own
        return pa.schema(map(self._widened_field, own, other))

    def _widened_field(self, own: pa.Field, other: pa.Field) -> pa.Field:
        if own.name in self._widened:
            return common_field([own, other])
        if not (pa.types.is_timestamp(own.type) and pa.types.is_timestamp(other.type)):
            return own
        differ_only_in_zone = own.type.tz and other.type.tz and own.type.unit == other.type.unit
        return common_field([own, other]) if differ_only_in_zone else own


def names_of(value: str | Sequence[str], option: str) -> list[str]:
    """Raise MpilocError for anything but a name, or a list of different ones."""
    names = [value] if isinstance(value, str) else value
    if not (
        isinstance(names, Sequence) and all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    ):
        raise MpilocError(f"{option}= takes the name of a column, or a list of different ones, not {value!r:.80}")
    return list(names)
