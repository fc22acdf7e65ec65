"""Gives the rows that are appended to Parquet the columns of its table."""

from collections.abc import Sequence

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.types import common_type, plain_type, with_leaves, with_wide_indices


def appended_schema(own: pa.Schema, table: pa.Schema, partition_by: Sequence[str], path: str) -> pa.Schema:
    """Raise MpilocError if the rows have other columns, or types that the table's cannot hold.

    The table's schema may lack its partition columns.
    """
    names, wanted = ([name for name in schema.names if name not in partition_by] for schema in (own, table))
    if sorted(names) != sorted(wanted):
        raise MpilocError(f"{path} has the columns {wanted}, and the rows to append have {names}")
    types = {}
    for name in [*wanted, *(name for name in own.names if name in partition_by)]:
        kind = own.field(name).type
        appended = _type_for(table.field(name).type, kind) if name in table.names else kind
        if appended is None:
            problem = f"{path} has {name!r} as {table.field(name).type}, and the rows to append as {kind}"
            raise MpilocError(f"{problem}; schema= sets the types of an input, or of a sink")
        types[name] = appended
    return pa.schema(types)


def _type_for(stored: pa.DataType, own: pa.DataType) -> pa.DataType | None:
    common = common_type(stored, own)
    if common is None:
        return None
    # Among these, the cast itself refuses a value that does not fit.
    if plain_type(common) == plain_type(stored) or with_leaves(stored, _widest) == with_leaves(own, _widest):
        return with_wide_indices(stored)
    # A column that has only had nulls has no type yet.
    return common if _lacks_a_type(stored) else None


def _widest(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_timestamp(kind):
        return pa.timestamp("ns", kind.tz and "UTC")
    if pa.types.is_decimal(kind):
        return pa.decimal128(38)
    return pa.int64() if pa.types.is_integer(kind) else kind


def _lacks_a_type(kind: pa.DataType) -> bool:
    return bool(kind == pa.null() or any(_lacks_a_type(kind.field(at).type) for at in range(kind.num_fields)))
