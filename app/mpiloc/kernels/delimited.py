"""Columns as lines of text."""

from collections.abc import Sequence
from datetime import timedelta
from enum import IntEnum

import numpy as np
import pyarrow as pa

import _mpiloc_native as native
from mpiloc.kernels.columns import column_with_nulls
from mpiloc.kernels.packed import PACKED, pack, to_python
from mpiloc.kernels.python_values import NANOSECONDS, python_values

_VERBATIM = 0
_CONTENTS = {pa.binary(): _VERBATIM, pa.string(): _VERBATIM, pa.int64(): 1, pa.float64(): 2, PACKED: 3}
# From 1970 to the year 30000.
_MOST_DAYS = 10_237_747


class Clash(IntEnum):
    """What becomes of a field that holds a separator or a line break."""

    REFUSE = 0
    QUOTE = 1
    KEEP = 2


def format_lines(
    columns: Sequence[pa.Array], separator: bytes = b"\t", clash: Clash = Clash.REFUSE, null: bytes = b""
) -> memoryview:
    """The items of a sequence and the values of a dict are fields of their own. A refusal is a ValueError."""

    def joined(fields: Sequence[pa.Array]) -> memoryview:
        described = [(_CONTENTS.get(field.type, _VERBATIM), column_with_nulls(field)) for field in fields]
        return native.format_lines(described, separator, clash, null)

    fields = list(map(_writable, columns))
    try:
        return joined(fields)
    except TypeError:
        return joined([pack(map(_plain, to_python(field))) if field.type == PACKED else field for field in fields])


def _writable(column: pa.Array) -> pa.Array:
    kind = column.type
    if kind in _CONTENTS or pa.types.is_fixed_size_binary(kind):
        return column
    if isinstance(column, pa.DictionaryArray):
        return _writable(column.dictionary_decode())
    if pa.types.is_nested(kind) or kind == pa.uuid():
        return pack(map(_plain, python_values(column)))
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        _refuse_far_dates(column)
    is_bytes = kind in (pa.large_binary(), pa.binary_view())
    return column.cast(pa.binary() if is_bytes else pa.string())


def _refuse_far_dates(column: pa.Array) -> None:
    """Arrow's years have 16 bits. It would write a wrong one, or "<value out of range>"."""
    import pyarrow.compute as pc

    kind = column.type
    units_a_day = 1 if kind == pa.date32() else 86_400 * NANOSECONDS["s"] // NANOSECONDS[getattr(kind, "unit", "ms")]
    if any(each.is_valid and abs(each.value) > _MOST_DAYS * units_a_day for each in pc.min_max(column).values()):
        raise ValueError("a date is infinite, or beyond the year 30000")


def _plain(value: object) -> object:
    if value is None or isinstance(value, str | bytes | int | float):
        return value
    if isinstance(value, dict | list | tuple):
        return [*map(_plain, value.values() if isinstance(value, dict) else value)]
    if isinstance(value, np.ndarray):
        return _plain(value.tolist())
    return value.total_seconds() if isinstance(value, timedelta) else str(value)
