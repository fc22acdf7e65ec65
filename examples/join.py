"""Joins lines of `id,name` with Parquet rows of customer and amount: mpiexec python join.py CUSTOMERS ORDERS OUT"""

import sys
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from mpiloc import Job, count, lines, parquet, to_parquet


def customer(line: str) -> Iterator[tuple[int, tuple[str, str]]]:
    number, name = line.split(",", 1)
    yield int(number), ("name", name)


def order(row: dict[str, Any]) -> Iterator[tuple[int, tuple[str, float]]]:
    yield row["customer"], ("amount", row["amount"])


def join(number: int, values: Iterator[tuple[str, Any]]) -> Iterator[tuple[str, float]]:
    sides: dict[str, list[Any]] = {"name": [], "amount": []}
    for side, value in values:
        sides[side].append(value)
    if not sides["name"]:
        count("orders of unknown customers", len(sides["amount"]))
    for name in sides["name"]:
        for amount in sides["amount"]:
            yield name, amount


inputs = [lines(sys.argv[1]), parquet(sys.argv[2], columns=["customer", "amount"])]
schema = pa.schema({"name": pa.string(), "amount": pa.float64()})
Job(map=[customer, order], reduce=join).run(inputs, to_parquet(sys.argv[3], schema=schema))
