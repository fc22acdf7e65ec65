"""How two types become one: between files, batches and ranks. A value never changes on the way, or that is an error."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain, groupby

import pyarrow as pa

from mpiloc.errors import MpilocError

# A float holds any decimal of so many digits.
_DIGITS_OF_A_FLOAT = 15
_PLAIN = {
    pa.binary_view(): pa.binary(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.large_string(): pa.string(),
}
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Give text one layout, and decimals one width."""
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if pa.types.is_decimal(kind) and kind.precision <= 38:
        return pa.decimal128(kind.precision, kind.scale)
    return _PLAIN.get(kind, kind)


def plain(column: pa.Array) -> pa.Array:
    if isinstance(column, pa.DictionaryArray):
        column = column.dictionary_decode()
    kind = plain_type(column.type)
    return column if kind == column.type else column.cast(kind)


def with_leaves(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """Change a type, or every type within a nested one."""
    fields = [kind.field(at) for at in range(kind.num_fields)]
    changed = [field.with_type(with_leaves(field.type, change)) for field in fields]
    if not fields:
        return change(kind)
    if changed == fields or pa.types.is_union(kind):
        return kind
    if pa.types.is_struct(kind):
        return pa.struct(changed)
    if pa.types.is_map(kind):
        entry = changed[0].type
        return pa.map_(entry.field(0), entry.field(1))
    return pa.list_(changed[0], getattr(kind, "list_size", -1)) if isinstance(kind, _LISTS) else kind


def type_without_views(kind: pa.DataType) -> pa.DataType:
    """A view holds on to all of the text that it points into, and few of Arrow's functions take one."""
    return with_leaves(kind, lambda leaf: _PLAIN[leaf] if leaf in (pa.binary_view(), pa.string_view()) else leaf)


def with_wide_indices(kind: pa.DataType) -> pa.DataType:
    """The labels of batches that are joined may together outgrow a dictionary's narrow index."""
    return pa.dictionary(pa.int32(), kind.value_type, kind.ordered) if pa.types.is_dictionary(kind) else kind


def is_text(kind: pa.DataType) -> bool:
    """Bytes count too."""
    return plain_type(kind) in (pa.string(), pa.binary())


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def is_moment(kind: pa.DataType) -> bool:
    return bool(pa.types.is_date(kind) or pa.types.is_timestamp(kind))


def common_type(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    """Give a type for the values of both, or None if there is none."""
    if other in (one, pa.null()):
        return one
    if one == pa.null():
        return other
    if _label_type(one) is not None and _label_type(one) == _label_type(other):
        return with_wide_indices(one)
    one = plain_type(one)
    other = plain_type(other)
    if one == other:
        return one
    if pa.types.is_nested(one) and pa.types.is_nested(other):
        return _common_nested_type(one, other)
    if is_number(one) and is_number(other):
        return _common_number(one, other)
    if is_moment(one) and is_moment(other):
        return _common_moment(one, other)
    return _promoted(one, other)


def _promoted(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    with suppress(pa.ArrowException):
        schemas = [pa.schema({"": one}), pa.schema({"": other})]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    return None


def _common_number(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    kinds = one, other
    if pa.types.is_floating(one) != pa.types.is_floating(other):
        return pa.float64()
    if pa.uint64() in kinds and any(map(pa.types.is_signed_integer, kinds)):
        return pa.decimal128(20, 0)
    kind = _promoted(one, other)
    if kind is not None and pa.types.is_decimal256(kind) and not any(map(pa.types.is_decimal256, kinds)):
        # Values that need more digits are rare, and their cast says so.
        return pa.decimal128(38, kind.scale)
    return kind


def _common_moment(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    """Instants in two zones meet in UTC. A date or a time without a zone is no instant."""
    if pa.types.is_date(one) and pa.types.is_date(other):
        return _promoted(one, other)
    zones = {getattr(kind, "tz", None) for kind in (one, other)}
    if len(zones) > 1 and None in zones:
        return None
    zone = "UTC" if len(zones) > 1 else zones.pop()
    return _promoted(*(pa.timestamp(getattr(kind, "unit", "s"), zone) for kind in (one, other)))


def _label_type(kind: pa.DataType) -> pa.DataType | None:
    """Give the type of the values in a dictionary that has no order."""
    return kind.value_type if pa.types.is_dictionary(kind) and not kind.ordered else None


def _common_nested_type(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    kind: pa.DataType | None = None
    if pa.types.is_struct(one) and pa.types.is_struct(other):
        with suppress(MpilocError):
            kind = pa.struct(common_schema([pa.schema(one), pa.schema(other)]))
    elif pa.types.is_map(one) and pa.types.is_map(other):
        key = common_type(one.key_type, other.key_type)
        item = common_type(one.item_type, other.item_type)
        kind = None if key is None or item is None else pa.map_(key, item)
    elif isinstance(one, _LISTS) and isinstance(other, _LISTS):
        item = common_type(one.value_type, other.value_type)
        kind = None if item is None else pa.list_(item)
    # Within a nested value, Arrow would round a decimal into a float without a word.
    if kind is None or max(_decimals_in(one), _decimals_in(other)) > _decimals_in(kind):
        return None
    return kind


def _decimals_in(kind: pa.DataType) -> int:
    return int(pa.types.is_decimal(kind)) + sum(_decimals_in(kind.field(at).type) for at in range(kind.num_fields))


def fields_by_name(schemas: Iterable[pa.Schema]) -> dict[str, list[pa.Field]]:
    """Give each column's fields, in the order of first appearance. One that a schema lacks is null there."""
    distinct = dict.fromkeys(tuple(schema) for schema, _ in groupby(schemas))
    by_name: dict[str, list[pa.Field]] = {}
    for field in chain.from_iterable(distinct):
        by_name.setdefault(field.name, []).append(field)
    for name, fields in by_name.items():
        if len(fields) < len(distinct):
            fields.append(pa.field(name, pa.null()))
    return by_name


def common_field(fields: Sequence[pa.Field]) -> pa.Field:
    """Raise MpilocError if their types have nothing in common."""
    common, *others = fields
    for field in others:
        kind = common_type(common.type, field.type)
        if kind is None:
            raise MpilocError(f"the column {field.name!r} is {common.type} in some rows, and {field.type} in others")
        common = common.with_nullable(common.nullable or field.nullable).with_type(kind)
    return common


def common_schema(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Match columns by name. Raise MpilocError for one whose types have nothing in common."""
    return pa.schema(map(common_field, fields_by_name(schemas).values()))


def cast(column: pa.Array, kind: pa.DataType, name: str, *, may_round: bool = False) -> pa.Array:
    """Raise MpilocError, which begins with the name, for a value that would change.

    One that `may_round` is excused on its way to a float.
    """
    if column.type == kind:
        return column
    if pa.null() in (column.type, kind):
        return pa.nulls(len(column), kind)
    try:
        if not pa.types.is_dictionary(kind):
            column = plain(column)
        if pa.types.is_floating(kind) and is_number(column.type) and not pa.types.is_floating(column.type):
            return column.cast(kind, safe=False) if may_round else _exact_floats(column).cast(kind)
        if pa.types.is_integer(column.type) and pa.types.is_decimal(kind):
            column = column.cast(pa.decimal128(20, 0))
        return column.cast(kind)
    except (pa.ArrowException, MpilocError) as error:
        raise MpilocError(f"{name} does not fit {kind}, which other rows need: {error}") from None


def cast_batch(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Give a batch a schema's columns, by name. One that it lacks is null."""
    if batch.schema.equals(schema, check_metadata=True):
        return batch
    if not len(schema):
        return batch.select([])
    own = dict(zip(batch.schema.names, batch.columns, strict=True))
    missing = pa.nulls(len(batch))
    columns = [cast(own.get(field.name, missing), field.type, f"the column {field.name!r}") for field in schema]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def exact_float(number: int | Decimal) -> float:
    """Raise MpilocError unless the float has the number's value, or is written as the number is."""
    nearest = float(number)
    is_written_alike = isinstance(number, Decimal) and number != int(number) and Decimal(repr(nearest)) == number
    if nearest != number and not is_written_alike:
        raise MpilocError(f"{number} would be rounded, since other values are floats; give them all one type")
    return nearest


def _exact_floats(column: pa.Array) -> pa.Array:
    if pa.types.is_integer(column.type):
        # Arrow is quicker, but refuses all beyond 2^53.
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.float64())
    elif pa.types.is_decimal(column.type) and column.type.precision <= _DIGITS_OF_A_FLOAT:
        # Arrow's own cast makes 0.35000000000000003 of 0.35.
        return column.cast(pa.string()).cast(pa.float64())
    return pa.array([None if number is None else exact_float(number) for number in column.to_pylist()], pa.float64())
