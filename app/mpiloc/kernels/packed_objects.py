"""Dates, times, decimals, UUIDs and NumPy arrays as tuples of plain values, which as keys sort as the objects do."""

from ast import literal_eval
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

_DECIMAL, _DATE, _DATETIME, _INSTANT, _TIME, _DURATION, _ARRAY, _UUID = range(8)
_MICROSECOND = timedelta(microseconds=1)
_NINES = bytes.maketrans(bytes(range(10)), bytes(range(9, -1, -1)))


def to_items(value: object, is_key: bool) -> tuple[Any, ...]:
    """Raise TypeError for any other object."""
    if getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0):
        raise TypeError(f"{value!r:.80} has nanoseconds, which only map_batch can keep")
    if isinstance(value, Decimal):
        return (_DECIMAL, *_ordered_decimal(value)) if is_key else (_DECIMAL, str(value))
    if isinstance(value, datetime):
        clock = (datetime.combine(value.date(), value.time()) - datetime.min) // _MICROSECOND
        if (offset := value.utcoffset()) is None:
            return _DATETIME, clock
        zone = 0 if is_key else getattr(value.tzinfo, "key", None) or offset // _MICROSECOND
        return _INSTANT, clock - offset // _MICROSECOND, zone
    if isinstance(value, date):
        return _DATE, value.toordinal()
    if isinstance(value, time) and value.tzinfo is None:
        return _TIME, value.hour, value.minute, value.second, value.microsecond
    if isinstance(value, timedelta):
        return _DURATION, value.days, value.seconds, value.microseconds
    if isinstance(value, UUID):
        return _UUID, value.bytes
    if isinstance(value, np.ndarray) and not (is_key or value.dtype.hasobject or isinstance(value, np.ma.MaskedArray)):
        return _ARRAY, repr(np.lib.format.dtype_to_descr(value.dtype)), value.shape, value.tobytes()
    if is_key and isinstance(value, dict | np.ndarray):
        raise TypeError(f"{value!r:.80} cannot be a key: make a tuple of it, or name its columns with by=")
    raise TypeError(
        f"{value!r:.80} cannot be a key or a value: use bytes, text, numbers, decimals, dates, times, UUIDs, "
        "None, NumPy arrays, and tuples, lists or dicts of them"
    )


def from_items(items: tuple[Any, ...]) -> object:
    match items:
        case (kind, *_, str(text)) if kind == _DECIMAL:
            return Decimal(text)
        case (kind, bytes(data)) if kind == _UUID:
            return UUID(bytes=data)
        case (kind, day) if kind == _DATE:
            return date.fromordinal(day)
        case (kind, clock) if kind == _DATETIME:
            return datetime.min + clock * _MICROSECOND
        case (kind, clock, zone) if kind == _INSTANT:
            return _in_zone((datetime.min + clock * _MICROSECOND).replace(tzinfo=UTC), zone)
        case (kind, *parts) if kind in (_TIME, _DURATION):
            return (time if kind == _TIME else timedelta)(*parts)
        case (kind, str(layout), shape, bytes(data)) if kind == _ARRAY:
            return np.frombuffer(bytearray(data), np.lib.format.descr_to_dtype(literal_eval(layout))).reshape(shape)
    raise RuntimeError("a packed value is damaged")


def _in_zone(instant: datetime, zone: str | int) -> datetime:
    from zoneinfo import ZoneInfo

    return instant.astimezone(ZoneInfo(zone) if isinstance(zone, str) else timezone(zone * _MICROSECOND))


def _ordered_decimal(value: Decimal) -> tuple[Any, ...]:
    """0.1 and 0.10 are one key."""
    if not value.is_finite():
        return (3, "NaN") if value.is_nan() else (2 if value > 0 else -2, str(value))
    if not value:
        return 0, "0"
    is_negative, digits, _ = value.as_tuple()
    significant = bytes(digits).rstrip(b"\0")
    text = f"{value:f}"
    text = text.rstrip("0").rstrip(".") if "." in text else text
    if is_negative:
        return -1, -value.adjusted(), significant.translate(_NINES) + b"\xff", text
    return 1, value.adjusted(), significant, text
