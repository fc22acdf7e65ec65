"""Named columns, joins and the sinks for tables, where DuckDB has no like feature."""

import io
import math
import warnings
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from resident import WORLD, load, names_in, raises, store

import mpiloc
from mpiloc import COUNT, COUNT_DISTINCT, MAX, MEAN, MIN, SUM, Job, MpilocError, Result, csv, join, parquet
from mpiloc.apps.copy import copy_in_parallel

RANK, RANKS = WORLD.rank, WORLD.size
QUIET = {"progress": False}
DAY = date(2031, 12, 24)


def spread(rows):
    return Result.of(rows[RANK::RANKS])


def rows_of(job, source, **options):
    return job.run(source, **QUIET, **options).gather(everywhere=True)


def stored(location, columns, **options):
    pq.write_table(pa.table(columns), file := io.BytesIO(), **options)
    store(location, file.getvalue())
    return parquet(str(location))


def test_pairs_may_have_nulls_decimals_and_dates(folder):
    tenth, fifth = Decimal("0.10"), Decimal("0.20")
    table = stored(
        folder / "in", {"shop": [1, None, 1, None, 2], "sold": [tenth, fifth, fifth, None, None]}, row_group_size=1
    )
    pairs = spread([(DAY, tenth), (None, fifth), (DAY, Decimal("0.2")), (None, None), (DAY + timedelta(1), None)])
    for source, keys in ((table, [None, 1, 2]), (pairs, [None, DAY, DAY + timedelta(1)])):
        results = {
            SUM: [fifth, Decimal("0.30"), None],
            MIN: [fifth, tenth, None],
            MEAN: [0.2, 0.15, None],
            COUNT: [2, 2, 1],
        }
        for reduce, values in [*results.items(), (lambda key, values: len(list(values)), [2, 2, 1])]:
            expected = list(zip(keys, values, strict=True))
            assert rows_of(Job(reduce=reduce, sort=True), source, split_size=50) == expected
            assert rows_of(Job(reduce=reduce, sort="descending", limit=9), source, split_size=50) == expected[::-1]
    assert rows_of(Job(reduce=MAX), spread([("a", DAY), ("a", date.min)])) == [("a", DAY)]
    assert rows_of(Job(reduce=SUM), spread([("a", 2**63), ("a", 2**63), ("a", -1)])) == [("a", 2**64 - 1)]
    inexact = [("a", Decimal(1) / 4 / 3 * 3), ("a", Fraction(1, 4)), ("b", 10**20)]
    assert rows_of(Job(map=lambda _: inexact, reduce=SUM, sort=True), spread([0])) == [("a", 0.5), ("b", 1e20)]


def test_a_sum_is_a_float_in_every_partition_if_one_value_is(folder):
    pairs = [*((number, 1) for number in range(30_000)), (7, 0.5)]
    values = [value for _, value in rows_of(Job(reduce=SUM, sort=True), spread(pairs), memory="1MiB")]
    assert repr(values) == repr([1.0] * 7 + [1.5] + [1.0] * 29_992)


def test_nan_is_one_group_and_the_greatest_value(folder):
    rows = Result.of(pa.table({"x": [math.nan, -math.nan, 1.0, math.inf], "pause": [timedelta(1)] * 4}))
    assert repr([row["x"] for row in rows_of(Job(by="x", reduce={}, sort=True), rows)]) == "[1.0, inf, nan]"
    (row,) = rows_of(
        Job(reduce={"least": MIN("x"), "most": MAX("x"), "all": SUM("pause"), "mean": MEAN("pause")}), rows
    )
    assert repr(row) == repr({"least": 1.0, "most": math.nan, "all": timedelta(4 * RANKS), "mean": timedelta(1)})


def test_functions_take_and_give_dicts(folder):
    store(folder / "in", b"shop,day,sold\n" + b"a,2031-12-24,\n" * 20 + b"a,2031-12-24,2\nb,2031-12-25,3\n")
    orders = csv(str(folder / "in"))

    def priced(row):
        yield row | {"price": row["sold"] and (Decimal("0.1") if row["shop"] == "a" else Decimal("10.25"))}

    job = Job(map=priced, by="day", reduce={"total": SUM("price"), "shops": COUNT_DISTINCT("shop")}, sort=True)
    totals = [
        {"day": DAY, "total": Decimal("0.1"), "shops": 1},
        {"day": DAY + timedelta(1), "total": Decimal("10.25"), "shops": 1},
    ]
    assert rows_of(job, orders, split_size=30) == totals
    Job(map=priced).run(orders, mpiloc.to_parquet(str(folder / "table")), split_size=30, **QUIET)
    Job(map=lambda row: [row]).run(parquet(str(folder / "table")), mpiloc.jsonl(str(folder / "json")), **QUIET)
    last = rows_of(Job(by="shop", sort="descending", limit=1), mpiloc.json_lines(str(folder / "json")))
    assert last == [{"shop": "b", "day": "2031-12-25", "sold": 3, "price": "10.25"}]

    def spread_of(key, rows):
        return {"rows": len(list(rows)), "key": key}

    job = Job(by=["shop", "day"], reduce=spread_of, partition=lambda key, ranks: (key[0] == "b") * (ranks - 1))
    assert rows_of(job, orders)[0] == {"shop": "a", "day": DAY, "rows": 21, "key": ("a", DAY)}


def test_numpy_arrays_are_records_and_values(folder):
    np.save(file := io.BytesIO(), np.arange(12.0).reshape(6, 2))
    store(folder / "points", file.getvalue())
    job = Job(
        map=lambda point: [(point[0] > 5, point)],
        combine=lambda _, points: sum(points),
        reduce=lambda _, points: sum(points),
        sort=True,
    )
    result = job.run(mpiloc.npy(str(folder / "points")), split_size=20, **QUIET)
    assert [(key, point.tolist()) for key, point in result.gather(everywhere=True)] == [
        (False, [6, 9]),
        (True, [24, 27]),
    ]
    assert result.to_arrow(everywhere=True)["value"].to_pylist() == [[6, 9], [24, 27]]


def test_a_result_shows_its_rows(folder):
    result = Job(by="n", sort=True).run(Result.of(pd.DataFrame({"n": range(RANK, 60, RANKS), "text": "x"})), **QUIET)
    assert result.head(25, everywhere=True) == [{"n": number, "text": "x"} for number in range(25)]
    assert (len(result.head()), len(result.to_arrow())) == ((0, 0) if RANK else (10, 60))
    assert result.to_arrow().column_names == ["n", "text"]
    assert repr(Result.of(pa.table({"n": [1]}))) == "<Result with 1 row on this rank (n: int64)\n  {'n': 1}>"
    assert repr(Result.of(range(9))).endswith("\n  4\n  ...>")
    with raises(MpilocError, "the column 'a' is"):
        Result.of([pa.table({"a": [1]}), pa.table({"a": ["x"]})]).to_arrow()


def test_a_limit_spares_the_sort_and_the_read(folder):
    store(folder / "in", b"n\n" + b"".join(b"%d\n" % number for number in range(1_000_000)))
    top = Job(by="n", sort="descending", limit=3).run(csv(str(folder / "in")), **QUIET)
    assert top.gather(everywhere=True) == [{"n": 999_999}, {"n": 999_998}, {"n": 999_997}]
    assert top.report.shuffle_bytes < 50_000
    some = Job(limit=3).run(csv(str(folder / "in")), **QUIET)
    assert some.count() == 3
    assert some.report.local_bytes < 1_000_000


def test_aggregates_are_combined_before_the_shuffle(folder):
    numbers = np.arange(300_000)
    job = Job(by=["a", "b"], reduce={"n": COUNT, "sum": SUM("c"), "kinds": COUNT_DISTINCT("c")})
    result = job.run(
        stored(folder / "in", {"a": numbers % 2, "b": numbers % 3, "c": numbers % 5}, row_group_size=9999), **QUIET
    )
    assert {(row["n"], row["sum"], row["kinds"]) for row in result.gather(everywhere=True)} == {(50_000, 100_000, 5)}
    assert result.report.shuffle_bytes < 30_000


def test_a_small_side_is_broadcast_whichever_it_is(folder):
    numbers = np.arange(400_000)
    large = stored(folder / "large", {"shop": (numbers % 100).astype("i4"), "n": numbers}, row_group_size=9999)
    small = stored(folder / "small", {"id": [5, 5, 999], "name": ["a", "b", "none"]})
    for sides, on, expected in (
        ((large, small), {"shop": "id"}, {"a": 4000, "b": 4000, None: 396_000}),
        ((small, large), {"id": "shop"}, {"a": 4000, "b": 4000, "none": 0}),
    ):
        result = Job(by="name", reduce=COUNT("n")).run(join(*sides, on, how="left"), **QUIET)
        assert {row["name"]: row["count_n"] for row in result.gather(everywhere=True)} == expected
        assert result.report.shuffle_bytes < 10_000
        assert result.report.input_bytes == sum((folder / name).find().size for name in ("large", "small"))


def test_a_limit_invents_no_unmatched_rows(folder):
    store(folder / "orders", b"id,n\n" + b"9,0\n" * 5000 + b"1,1\n" * 5000 + b"2,1\n")
    store(folder / "customers", b"id\n1\n2\n")
    store(folder / "nothing", b"id,n\n")
    customers, orders, nothing = (csv(str(folder / name)) for name in ("customers", "orders", "nothing"))
    assert [row["n"] for row in rows_of(Job(limit=3), join(customers, orders, "id", "left"), split_size=99)] == [1] * 3
    assert rows_of(Job(reduce={"sum": SUM("n"), "rows": COUNT}), join(customers, nothing, "id", "left")) == [
        {"sum": None, "rows": 2}
    ]


def test_two_large_sides_with_hot_keys_pass_a_small_budget(folder):
    # The key 0 is hot on the left, 1 on the right, and 2 on both sides; 3 has no match.
    left_keys = [*[0] * 40_000, 1, *[2] * 30, *[3] * 5, *range(10, 50_000)]
    right_keys = [0, *[1] * 40_000, *[2] * 30, *range(10, 50_000)]
    left, right = (
        stored(
            folder / name,
            {"key": keys, name: [name * (20_000 if key == 2 else 1) for key in keys]},
            row_group_size=5000,
        )
        for name, keys in (("left", left_keys), ("right", right_keys))
    )
    job = Job(by="key", reduce={"left": COUNT("left"), "right": COUNT("right")}, sort=True)
    result = job.run(join(left, right, "key", how="left"), memory="2MiB", **QUIET)
    hot = [(0, 40_000, 40_000), (1, 40_000, 40_000), (2, 900, 900), (3, 5, 0)]
    assert [tuple(row.values()) for row in result.gather(everywhere=True)] == hot + [
        (key, 1, 1) for key in range(10, 50_000)
    ]
    assert result.report.spill_bytes > 0


def test_joins_nest_and_take_any_input(folder):
    store(folder / "words", b"ash\nelm\nash\n")
    store(folder / "trees.csv", b"name,height,kind\nash,30,1\nelm,40,2\n")
    kinds = spread([{"kind": 1, "name": "olive"}, {"kind": 2, "name": None}])
    trees = join(csv(str(folder / "trees.csv")), kinds, "kind", suffix="_of_kind")
    words = join(mpiloc.lines(str(folder / "words")), trees, {"line": "name"})
    job = Job(map=lambda row: [(row["name_of_kind"], row["height"])], reduce=SUM, sort=True)
    for memory in ("1GiB", "1MiB"):
        assert rows_of(job, words, memory=memory) == [(None, 40), ("olive", 60)]
        assert rows_of(job, [words, trees], memory=memory) == [(None, 80), ("olive", 90)]
    assert rows_of(Job(reduce=COUNT("name")), join(Result.of([]), trees, "kind")) == [{"count_name": 0}]


def test_partitioned_output_is_read_by_others_and_replaced_whole(folder):
    regions = ["a/b=c", "süd 1%", None, "a/b=c"]
    table = pa.table({"region": regions, "day": [DAY] * 4, "n": [3, 2, 1, 0], "text": ['"a",\nb', "", None, "x"]})
    source, names = Result.of(table[: 0 if RANK else None]), ["region", "day"]
    for sink, read, sql in ((mpiloc.to_parquet, parquet, "read_parquet"), (mpiloc.to_csv, csv, "read_csv")):
        out = folder / sink.__name__
        Job().run(Result.of(pa.table({"region": ["old"], "n": [9]})), sink(str(out), partition_by="region"), **QUIET)
        with warnings.catch_warnings(action="error"):
            Job(by="n", sort=True).run(source, sink(str(out), partition_by=names), overwrite="all", **QUIET)
        assert names_in(out) == ["_SUCCESS", "region=__HIVE_DEFAULT_PARTITION__", "region=a%2Fb%3Dc", "region=süd 1%25"]
        assert rows_of(Job(by="n", sort="descending"), read(str(out))) == table.to_pylist()
        found = duckdb.sql(f"select region, day, n from {sql}('{out}/**/*.{sql[5:]}') order by n desc").fetchall()
        assert found == list(zip(regions, [DAY] * 4, [3, 2, 1, 0], strict=True))
    assert sorted(pq.read_table(str(folder / "ParquetSink"))["region"].to_pylist(), key=str) == sorted(regions, key=str)
    assert names_in(folder) == ["CsvSink", "ParquetSink"]


def test_a_copy_mixes_no_partitions(folder):
    for name in ("old", "new"):
        rows = Result.of(pa.table({"a": [name], "b": [2]}))
        Job().run(rows, mpiloc.to_parquet(str(folder / name), partition_by="a"), **QUIET)
    with raises(MpilocError, "another job's output (a=old)"):
        copy_in_parallel(str(folder / "new"), str(folder / "old"))
    assert names_in(folder / "old") == ["_SUCCESS", "a=old"]


def test_a_users_file_in_a_partition_is_kept(folder):
    sink = mpiloc.to_parquet(str(folder / "out"), partition_by="a")
    job, source = Job(), Result.of(pa.table({"a": [1], "b": [2]}))
    job.run(source, sink, **QUIET)
    store(folder / "out/a=1/notes", b"mine")
    store(folder / "elsewhere/part-00000.parquet", b"mine too")
    WORLD.from_root(lambda: Path(folder.path, "out/a=2").symlink_to("../elsewhere"))
    WORLD.from_root(lambda: Path(folder.path, "out/_SUCCESS").touch())
    with warnings.catch_warnings(record=True, action="always") as warned:
        job.run(source, sink, overwrite="all", **QUIET)
    (kept,) = (name for name in names_in(folder) if name.startswith("_out.kept-"))
    assert (names_in(folder / kept / "a=1"), len(warned)) == (["notes"], int(RANK == 0))
    assert names_in(folder / "elsewhere") == ["part-00000.parquet"]


def test_csv_text_and_suffixes(folder):
    rows = [("EU", 'a "b",\n', 1.0), ("", None, 0.1)]
    schema = pa.schema({"region": pa.string(), "text": pa.string(), "share": pa.float64()})
    source = Result.of([] if RANK else rows)
    Job().run(source, mpiloc.to_parquet(str(folder / "table"), schema=schema), **QUIET)
    assert pd.read_parquet(str(folder / "table")).shape == (2, 3)
    Job().run(parquet(str(folder / "table")), mpiloc.to_csv(str(folder / "csv")), **QUIET)
    parts = [load(folder / f"csv/part-{rank:05}.csv") for rank in range(RANKS)]
    assert b"".join(part.removeprefix(b"region,text,share\n") for part in parts) == b'EU,"a ""b"",\n",1.0\n"",,0.1\n'
    assert sum(len(pd.read_csv(io.BytesIO(part))) for part in parts) == 2
    assert [tuple(row.values()) for row in rows_of(Job(by="share", sort=True), csv(str(folder / "csv")))] == rows[::-1]
    Job().run(Result.of(["a\tb", ("c", 1)]), mpiloc.to_text(str(folder / "text")), **QUIET)
    assert load(folder / "text/part-00000.txt") == b"a\tb\nc\t1\n"


def test_an_empty_table_keeps_its_columns(folder):
    stored(folder / "in/year=1/part", {"a": ["x"], "b": [1.5]})
    nothing = parquet(str(folder / "in"), filter=[("year", ">", 1)])
    Job(by="a", reduce=SUM("b")).run(nothing, mpiloc.to_parquet(str(folder / "out"), partition_by="a"), **QUIET)
    assert pq.read_table(str(folder / "out")).schema == pa.schema({"a": pa.string(), "sum_b": pa.float64()})
    Job().run(nothing, mpiloc.to_csv(str(folder / "csv")), **QUIET)
    assert load(folder / "csv/part-00000.csv") == b"a,b,year\n"


def test_mistakes_in_columns_raise_on_every_rank(folder):
    table = stored(folder / "in", {"shop": ["a"], "sold": [1], "tags": [["x"]]})
    out = mpiloc.to_csv(str(folder / "out"))
    for job, source, phrase in (
        (Job(by="shpo", reduce=COUNT), table, "no column 'shpo', only ['shop', 'sold', 'tags']"),
        (Job(by="sold", reduce=SUM("shop")), table, "SUM('shop') takes numbers, and that column is string"),
        (Job(by="tag", sort=True), table, "no column 'tag', only"),
        (Job(), join(table, table, {"shop": "sold"}), "cannot compare 'shop', which is string, with 'sold'"),
        (Job(), join(table, table, {"shop": "id"}), "right side has no column 'id'"),
    ):
        with raises(MpilocError, phrase):
            job.run(source, out)
    with raises(MpilocError, "would replace"):
        Job().run(join(Result.of([{"shop": "a"}]), table, "shop"), mpiloc.to_csv(str(folder)), overwrite=True)
    for settings in (
        {"by": "a", "reduce": SUM},
        {"reduce": COUNT_DISTINCT},
        {"by": ["a", "a"]},
        {"sort": "a"},
        {"limit": -1},
    ):
        with raises(MpilocError):
            Job(**settings)
    assert names_in(folder) == ["in"]
