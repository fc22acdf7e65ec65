"""Compares the rows of two Arrow tables, as SQL would."""

import math
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa


def comparable(value):
    """Floats keep nine digits, since sums may be added in any order."""
    if isinstance(value, float):
        return "NaN" if math.isnan(value) else float(f"{value:.9g}") + 0.0 if abs(value) > 1e-12 else 0.0
    if isinstance(value, pa.MonthDayNano):
        value = timedelta(30 * value.months + value.days, microseconds=value.nanoseconds // 1000)
    if isinstance(value, dict | list | tuple):
        return [comparable(item) for item in (value.items() if isinstance(value, dict) else value)]
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC)
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value if value is None or isinstance(value, bool) else str(value)


def rows_of(table, *, is_ordered):
    """As values that JSON has."""
    rows = [comparable(row) for row in zip(*(column.to_pylist() for column in table.columns), strict=True)]
    return rows if is_ordered else sorted(rows, key=repr)
