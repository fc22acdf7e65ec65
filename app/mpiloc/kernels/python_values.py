"""Arrow's values as Python's. Its own conversion needs pandas for nanoseconds, and drops those of a time of day."""

import copyreg
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Any, SupportsIndex

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.kernels.packed import to_python

# In each of Arrow's units of time.
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def _interval(*parts: int) -> pa.MonthDayNano:
    return pa.MonthDayNano(parts)


# Pickle cannot find this class by its name.
copyreg.pickle(pa.MonthDayNano, lambda interval: (_interval, tuple(interval)))


class _PickledWithAttributes:
    """The classes of `datetime` leave them out."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return *super().__reduce_ex__(protocol)[:2], vars(self)


# Like pandas's values, these have the digits beyond the microsecond in an attribute.
class NanoDatetime(_PickledWithAttributes, datetime):
    nanosecond = 0

    def __str__(self) -> str:
        text = self.isoformat(" ", "microseconds")
        end = text.index(".") + 7
        return f"{text[:end]}{self.nanosecond:03}{text[end:]}"


class NanoTime(_PickledWithAttributes, time):
    nanosecond = 0

    def __str__(self) -> str:
        return f"{self.isoformat('microseconds')}{self.nanosecond:03}"


class NanoTimedelta(_PickledWithAttributes, timedelta):
    nanoseconds = 0

    def __str__(self) -> str:
        whole = timedelta(self.days, self.seconds)
        return f"{whole}.{self.microseconds:06}{self.nanoseconds:03}"

    def total_seconds(self) -> float:
        return super().total_seconds() + self.nanoseconds / 1e9


def python_values(column: pa.Array) -> list[Any]:
    if not _has_nanosecond_time_of_day(column.type):
        with suppress(ValueError, OverflowError):
            return to_python(column)
    return list(map(_value, column))


def python_dicts(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    """Give a dict for each row."""
    if not any(map(_has_nanosecond_time_of_day, batch.schema.types)):
        with suppress(ValueError, OverflowError):
            return list(batch.to_pylist())
    names = batch.schema.names
    return [dict(zip(names, row, strict=True)) for row in zip(*map(python_values, batch.columns), strict=True)]


def _has_nanosecond_time_of_day(kind: pa.DataType) -> bool:
    if kind.num_fields:
        return any(_has_nanosecond_time_of_day(kind.field(at).type) for at in range(kind.num_fields))
    return bool(pa.types.is_time64(kind) and kind.unit == "ns")


def _value(scalar: pa.Scalar) -> Any:
    if not scalar.is_valid:
        return None
    if isinstance(scalar, pa.StructScalar):
        return {name: _value(each) for name, each in scalar.items()}
    if isinstance(scalar, pa.MapScalar):
        return [tuple(_value(entry).values()) for entry in scalar.values]
    if isinstance(scalar, pa.ListScalar):
        return list(map(_value, scalar.values))
    if isinstance(scalar, pa.DictionaryScalar):
        return _value(scalar.value)
    try:
        return _with_nanoseconds(scalar) if getattr(scalar.type, "unit", "") == "ns" else scalar.as_py()
    except OverflowError:
        return _infinity(scalar)


def _infinity(scalar: pa.Scalar) -> date:
    """DuckDB stores an infinite date or time as the greatest integer, and gives Python its last or first one."""
    if abs(scalar.value) != 2 ** (scalar.type.bit_width - 1) - 1 or pa.types.is_duration(scalar.type):
        raise MpilocError(
            f"the {scalar.type} {scalar.value} is beyond Python's range; cast it to text, or use to_arrow"
        )
    kind = date if pa.types.is_date(scalar.type) else datetime
    return kind.max if scalar.value > 0 else kind.min


def _with_nanoseconds(scalar: pa.Scalar) -> datetime | time | timedelta:
    microseconds, nanoseconds = divmod(scalar.value, 1000)
    if pa.types.is_duration(scalar.type):
        duration = NanoTimedelta(microseconds=microseconds)
        duration.nanoseconds = nanoseconds
        return duration
    moment: NanoDatetime | NanoTime
    if pa.types.is_timestamp(scalar.type):
        whole = pa.scalar(microseconds, pa.timestamp("us", scalar.type.tz)).as_py()
        moment = NanoDatetime.combine(whole.date(), whole.timetz())
    else:
        clock = pa.scalar(microseconds, pa.time64("us")).as_py()
        moment = NanoTime(clock.hour, clock.minute, clock.second, clock.microsecond)
    moment.nanosecond = nanoseconds
    return moment
