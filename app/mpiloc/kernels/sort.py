"""The order of keys. Binary keys sort by unsigned bytes, text by code point, and numbers by value."""

from array import array
from collections.abc import Sequence

import pyarrow as pa

import _mpiloc_native as native
from mpiloc.kernels.columns import as_column, fixed_width_array, fixed_width_bytes, spread_column
from mpiloc.kernels.partition import nulls_first
from mpiloc.kernels.rows import RowCodec

# While it sorts, for each row: two entries and a place in the order.
SORT_BYTES_A_ROW = 36


def comparable(keys: pa.Array) -> pa.Array:
    """Give each key as bytes that sort as it does. Numbers must be decimals or have 64 bits, and no key be null."""
    kind = keys.type
    if isinstance(keys, pa.ExtensionArray):
        return keys.storage
    if kind == pa.string():
        return keys.view(pa.binary())
    if pa.types.is_decimal(kind):
        return RowCodec([kind]).encode([keys])
    if kind == pa.binary() or pa.types.is_fixed_size_binary(kind):
        return keys
    if kind.bit_width == 32:  # a date or a time of day
        keys = keys.view(pa.int32()).cast(pa.int64())
    letter = {pa.float64(): "f", pa.uint64(): "u"}.get(kind, "i")
    return fixed_width_array(
        pa.binary(8), native.ordered_numbers(fixed_width_bytes(keys) if len(keys) else b"", letter)
    )


def inverted(keys: pa.Array) -> pa.Array:
    """Give each key as bytes that sort the other way round, with nulls last."""
    keys = keys.storage if isinstance(keys, pa.ExtensionArray) else keys
    return RowCodec([keys.type], descending=True).encode([keys])


def sort_order(*parts: pa.Array) -> pa.Array:
    """Give the rows' numbers in the order of their keys, as if the parts were joined. Equal keys keep their order."""
    return fixed_width_array(pa.int32(), native.sort_order(spread_column(list(map(comparable, parts)))))


def group_starts(keys: pa.Array) -> list[int]:
    """Give the first row of each run of equal keys."""
    return [0, *native.find_steps(as_column(keys), False).cast("i")] if len(keys) else []


def first_descent(keys: pa.Array) -> int | None:
    """Give the first row whose key is less than the one before."""
    return next(iter(native.find_steps(as_column(comparable(keys)), True).cast("i")), None)


def range_partitions(keys: pa.Array, bounds: pa.Array, shares: Sequence[float], rows_before: int) -> pa.Array:
    """Count the bounds up to each key. Of the keys equal to a bound, its share does not count it."""
    settings = as_column(bounds), array("d", shares), rows_before % 2**32
    return nulls_first(keys, lambda values: native.range_partitions(as_column(comparable(values)), *settings))
