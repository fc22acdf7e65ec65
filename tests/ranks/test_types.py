"""Values of different types meet in filters, joins, keys and files, as they do in DuckDB."""

import io
import math
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from resident import WORLD, load, names_in, raises, store

from mpiloc import COUNT, MIN, Job, MpilocError, Result, csv, join, parquet, to_csv, to_parquet

QUIET = {"progress": False}
NOON = datetime(2031, 1, 2, 12, tzinfo=UTC)


def stored(location, **columns):
    pq.write_table(pa.table(columns), file := io.BytesIO(), row_group_size=2)
    store(location, file.getvalue())
    return str(location)


def table_of(source, job=None):
    return (job or Job()).run(source, **QUIET).to_arrow(everywhere=True)


def count_of(source):
    return Job().run(source, **QUIET).count()


def test_decimals_equal_the_same_numbers_in_csv(folder):
    prices = [Decimal(cents).scaleb(-2) for cents in range(1, 101)]
    path = stored(folder / "exact", price=prices)
    store(folder / "text", "".join(f"{value}\n" for value in ["price", *prices]).encode())
    assert count_of(join(parquet(path), csv(str(folder / "text")), "price")) == 100
    assert count_of(parquet(path, filter=[("price", "=", 0.35)])) == 1
    assert count_of(csv(str(folder / "text"), filter=[("price", "=", Decimal("0.35"))])) == 1


def test_the_operators_of_a_filter_agree(folder):
    cases = [
        (pa.array([0.7, 0.1, 0.2], pa.float32()), 0.7),
        (pa.array([-0.0, -1.0, -2.0]), 0.0),
        (pa.array([1.0, math.inf, math.nan]), math.nan),
        (pa.array([date(2031, 1, 2), date(2031, 1, 1), None]), datetime(2031, 1, 2)),
        (pa.array(["c", "a", "b"], pa.string_view()), "c"),
        (pa.array([2**63, 2**63 - 1, 0], pa.uint64()), 2**63),
    ]
    for number, (column, greatest) in enumerate(cases):
        path = stored(folder / str(number), x=column)
        for operator, value in (("=", greatest), (">=", greatest), ("in", [greatest])):
            assert count_of(parquet(path, filter=[("x", operator, value)])) == 1, (column, operator)
        assert count_of(parquet(path, filter=[("x", ">", greatest)])) == 0, column


def test_a_partition_is_found_by_its_number_or_its_text(folder):
    for directory in ("month=01/dt=2031-01-02", "month=02/dt=2031-02-02"):
        WORLD.from_root(lambda: folder.fs.makedirs((folder / directory).path))  # noqa: B023
        stored(folder / directory / "part", x=[1])
    for condition in (("month", "=", 1), ("month", "=", "01"), ("dt", "=", "2031-01-02")):
        assert count_of(parquet(str(folder), filter=[condition])) == 1, condition


def test_one_instant_is_one_key_in_any_zone(folder):
    utc, berlin = (
        stored(folder / str(number), at=pa.array([NOON], pa.timestamp("us", zone)))
        for number, zone in enumerate(["UTC", "Europe/Berlin"])
    )
    assert count_of(join(parquet(utc), parquet(berlin), "at")) == 1
    assert table_of(parquet(utc, berlin), Job(by="at", reduce={"n": COUNT})).to_pylist() == [{"at": NOON, "n": 2}]


def test_a_date_joins_its_midnight(folder):
    days = stored(folder / "days", at=[date(2031, 1, 2)])
    times = stored(folder / "times", at=[datetime(2031, 1, 2), datetime(2031, 1, 2, 1)])
    assert count_of(join(parquet(days), parquet(times), "at")) == 1


def test_a_uuid_is_a_key_and_has_a_text(folder):
    name = UUID(int=2**127 + 5)
    source = parquet(stored(folder / "in", id=pa.array([name.bytes] * 3, pa.uuid())))
    assert table_of(source, Job(by="id", reduce={"n": COUNT})).to_pylist() == [{"id": name, "n": 3}]
    assert count_of(join(source, source, "id")) == 9
    Job().run(source, to_csv(str(folder / "out")), **QUIET)
    parts = [load(folder / "out" / part) for part in names_in(folder / "out") if part.startswith("part")]
    assert b"".join(parts).count(str(name).encode()) == 3


def test_a_decimal_beside_floats_is_not_rounded(folder):
    floats = stored(folder / "floats", x=[0.5])
    short = stored(folder / "short", x=[Decimal("0.35")])
    assert sorted(table_of(parquet(floats, short))["x"].to_pylist()) == [0.35, 0.5]
    long = stored(folder / "long", x=[Decimal("12345678901234567890.01")])
    if WORLD.size == 1:
        with raises(MpilocError, "would be rounded"):
            table_of(parquet(floats, long))


def test_partitions_come_back_with_their_types(folder):
    columns = {
        "flag": [False, True],
        "price": [Decimal("9.50"), Decimal("10.50")],
        "serial": [2**63 - 2, 2**63 - 1],
        "postcode": ["10115", "10117"],
    }
    for name, values in columns.items():
        source, out = parquet(stored(folder / f"{name}.parquet", x=[1, 2], **{name: values})), str(folder / name)
        Job().run(source, to_parquet(out, partition_by=name), **QUIET)
        assert repr(table_of(parquet(out)).sort_by("x")[name].to_pylist()) == repr(values)
        assert table_of(parquet(out, filter=[(name, ">", values[0])]))["x"].to_pylist() == [2]


@pytest.mark.local
def test_a_reduce_function_keeps_a_decimals_type(folder):
    for day, price in enumerate(["1.25", "12345.25"]):
        source = stored(folder / f"{day}.in", shop=[1], price=pa.array([Decimal(price)], pa.decimal128(15, 2)))
        job = Job(by="shop", reduce=lambda _, rows: next(iter(rows)))
        job.run(parquet(source), to_parquet(str(folder / str(day))), **QUIET)
    found = duckdb.sql("select price from read_parquet(?) order by 1", params=[f"{folder.path}/*/part-*"])
    assert (str(found.types[0]), found.fetchall()) == ("DECIMAL(15,2)", [(Decimal("1.25"),), (Decimal("12345.25"),)])


def test_the_least_of_nan_and_a_number_is_the_number(folder):
    for values in ([math.nan, 1.0], [1.0, math.nan]):
        pairs = Result.of([("a", value) for value in values])
        assert Job(reduce=MIN).run(pairs, **QUIET).gather(everywhere=True) == [("a", 1.0)]
        assert table_of(Result.of(pa.table({"x": values})), Job(reduce={"x": MIN("x")}))["x"].to_pylist() == [1.0]
