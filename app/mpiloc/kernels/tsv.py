"""Tab-separated text."""

from collections.abc import Sequence

import _mpiloc_native as native
import pyarrow as pa

from mpiloc.kernels.columns import Column, as_column
from mpiloc.kernels.packed import PACKED, pack

_CONTENTS = {pa.binary(): 0, pa.string(): 0, pa.int64(): 1, pa.float64(): 2, PACKED: 3}


def format_tsv(columns: Sequence[pa.Array]) -> memoryview:
    """Join columns into lines. A tab or a line break in a field is a ValueError."""
    text: memoryview = native.format_tsv([_field(column) for column in columns])
    return text


def _field(column: pa.Array) -> tuple[int, Column]:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _field(column.dictionary_decode())
    if pa.types.is_nested(kind) or (column.null_count and kind in _CONTENTS):
        column = pack(map(_without_names, column.to_pylist()))
    elif kind not in _CONTENTS:
        is_bytes = pa.types.is_fixed_size_binary(kind) or kind in (pa.large_binary(), pa.binary_view())
        return _field(column.cast(pa.binary() if is_bytes else pa.string()))
    return _CONTENTS[column.type], as_column(column)


def _without_names(value: object) -> object:
    items = value.values() if isinstance(value, dict) else value
    return [*map(_without_names, items)] if isinstance(value, dict | list | tuple) else value  # type: ignore[call-overload]
