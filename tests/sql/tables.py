"""Seeded tables with nulls, NaN, both zeros, decimals, time zones and nested values."""

import math
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from random import Random
from uuid import UUID

import pyarrow as pa

# Floats are sums of few powers of two, so that the order of adding does not matter.
REALS = [0.0, -0.0, 0.5, 1.0, -2.25, 3.0, math.nan, math.inf]
MIDNIGHT = datetime(2031, 3, 30, tzinfo=UTC)
COLUMNS = {
    "small": (pa.int8(), lambda random: random.randint(-2, 3)),
    "big": (pa.int64(), lambda random: random.choice([1, 1, 1, 2, random.randrange(40), 2**40 + random.randrange(3)])),
    "price": (pa.decimal128(12, 2), lambda random: Decimal(random.choice([35, 50, 100, -225, 300])).scaleb(-2)),
    "ratio": (pa.float64(), lambda random: random.choice(REALS)),
    "word": (pa.string(), lambda random: random.choice(["", "a", "A", "é", "it's", 'a,"b"\n', "x" * 40])),
    "born": (pa.date32(), lambda random: date(2031, 3, random.randint(28, 31))),
    "moment": (pa.timestamp("us", "Europe/Berlin"), lambda random: MIDNIGHT + timedelta(hours=random.randint(-3, 3))),
    "flag": (pa.bool_(), lambda random: random.random() < 0.5),
    "items": (pa.list_(pa.int32()), lambda random: random.choices([1, 2, None], k=random.randrange(3))),
    "point": (
        pa.struct({"x": pa.float64(), "tag": pa.string()}),
        lambda random: {"x": random.choice([0.0, -0.0, math.nan, None]), "tag": random.choice(["a", None])},
    ),
    "token": (pa.uuid(), lambda random: UUID(int=random.choice([1, 2**127, 2**128 - 1])).bytes),
}


def random_table(seed, rows):
    """`id` is the row's number."""
    random = Random(seed)
    columns = {"id": pa.array(range(rows), pa.int32())}
    for name, (kind, draw) in COLUMNS.items():
        nulls = random.choice([0, 0.15, 0.15, 0.5])
        columns[name] = pa.array([None if random.random() < nulls else draw(random) for _ in range(rows)], kind)
    return pa.table(columns)
