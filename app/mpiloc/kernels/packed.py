"""Python values in Arrow columns, without pickle; src/packed.hpp has the encoding."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from enum import IntEnum
from typing import Any

import numpy as np
import pyarrow as pa

import _mpiloc_native as native
from mpiloc.kernels.columns import as_column, binary_array, fixed_width_array
from mpiloc.kernels.packed_objects import from_items, to_items

PACKED = pa.opaque(pa.binary(), "packed", "mpiloc")
_PACKED, _TEXT, _BYTES = range(3)


class Shape(IntEnum):
    """What the items are, and what is kept of them."""

    KEYS_OF_PAIRS = 0
    # The values are int64 or float64, and are packed only in a batch that has others.
    PAIRS_WITH_NUMBERS = 1
    PAIRS = 2
    VALUES = 3
    KEYS = 4


def pack_batches(items: Iterator[Any], shape: Shape, batch_bytes: int) -> Iterator[pa.RecordBatch]:
    """Give batches with the columns `key`, `value` or both. However many items there are, a batch stays small."""
    while True:
        keys, values, numbers, are_real, objects = native.pack_some(items, shape, batch_bytes, to_items)
        columns = {} if shape == Shape.VALUES else {"key": _packed_array(keys)}
        if objects:
            columns["value"] = pack(map(_measurable, objects))
        elif shape == Shape.PAIRS_WITH_NUMBERS:
            columns["value"] = fixed_width_array(pa.float64() if are_real else pa.int64(), numbers)
        elif shape in (Shape.PAIRS, Shape.VALUES):
            columns["value"] = _packed_array(values)
        batch = pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
        if not len(batch):
            return
        yield batch


def pack(items: Iterable[Any], *, as_keys: bool = False) -> pa.Array:
    keys, values, *_ = native.pack_some(iter(items), Shape.KEYS if as_keys else Shape.VALUES, 1 << 62, to_items)
    return _packed_array(keys if as_keys else values)


def to_python(array: pa.Array) -> list[Any]:
    """Give the values of any column, packed or not."""
    quick = {PACKED: _PACKED, pa.string(): _TEXT, pa.binary(): _BYTES}.get(array.type)
    values: list[Any] = (
        array.to_pylist() if quick is None or array.null_count else native.unpack(as_column(array), quick, from_items)
    )
    return values


def decode(array: pa.Array) -> list[str]:
    """Read binary values as UTF-8. Other bytes become surrogates, which packing turns back into those bytes."""
    return native.unpack(as_column(array), _TEXT, from_items)


def _packed_array(buffers: tuple[memoryview, memoryview]) -> pa.Array:
    return pa.ExtensionArray.from_storage(PACKED, binary_array(buffers))


def _measurable(value: Any) -> Any:
    """A decimal with so many places has come from a division, and is no more exact than a float."""
    if isinstance(value, Decimal):
        return value if value.is_finite() and -int(value.as_tuple().exponent) <= 18 else float(value)
    if isinstance(value, int):
        return value if -(2**63) <= value < 2**64 else Decimal(value)
    return float(value) if hasattr(value, "__float__") and not isinstance(value, np.ndarray) else value
