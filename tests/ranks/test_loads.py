"""A nightly load, with its bad rows, its appends and its parts."""

import gzip
import json
import warnings
from datetime import date

import numpy as np
import pyarrow as pa
import pytest
from resident import WORLD, load, names_in, raises, store

from mpiloc import (
    Job,
    MpilocError,
    Result,
    csv,
    files,
    json_lines,
    jsonl,
    lines,
    parquet,
    sql,
    to_csv,
    to_parquet,
    to_text,
    tsv,
)
from mpiloc.storage.listing import find_files

QUIET = {"progress": False}


def own(columns):
    """A Result with this rank's part of the rows."""
    table = pa.table(columns)
    start, end = (len(table) * rank // WORLD.size for rank in (WORLD.rank, WORLD.rank + 1))
    return Result.of(table[start:end])


def write(columns, sink, **options):
    return Job().run(own(columns), sink, **QUIET, **options)


def rows_of(source, query="from t order by all"):
    return [tuple(row.values()) for row in sql(query, t=source).run(**QUIET).gather(everywhere=True)]


def test_appends_add_rows_in_the_tables_types(folder):
    path = str(folder / "t")
    write({"a": pa.array([1], pa.int32()), "b": ["x"]}, to_parquet(path), append=True)
    write({"b": [None, None], "a": [2, 3]}, to_parquet(path), append=True)
    write({"a": pa.array([], pa.int32()), "b": pa.array([], pa.string())}, to_parquet(path), append=True)
    assert rows_of(parquet(path)) == [(1, "x"), (2, None), (3, None)]
    assert rows_of(parquet(path), "select distinct typeof(a) from t") == [("INTEGER",)]
    assert len(find_files(folder / "t")) == 1 + min(2, WORLD.size)
    with warnings.catch_warnings():
        # It would warn if it kept appended parts, as files that no job wrote.
        warnings.simplefilter("error")
        write({"a": [9]}, to_parquet(path), overwrite=True)
    WORLD.barrier()
    assert names_in(folder) == ["t"]


@pytest.mark.local
def test_an_append_changes_no_value(folder):
    first = {
        "none": [None],
        "items": pa.array([[1]], pa.list_(pa.int32())),
        "label": pa.DictionaryArray.from_arrays(pa.array([0], pa.int8()), ["a"]),
    }
    later = {"none": [5] * 300, "items": [[2]] * 300, "label": list(map(str, range(300)))}
    for columns in (first, later, later):
        write(columns, to_parquet(str(folder / "t")), append=True)
    totals = "select sum(none), sum(items[1]), count(distinct label) from t"
    assert rows_of(parquet(str(folder / "t")), totals) == [(3000, 1201, 301)]
    for shop in ("007", 7):
        write({"shop": [shop], "n": [1]}, to_csv(str(folder / "shops"), partition_by="shop"), append=True)
    assert rows_of(csv(str(folder / "shops"))) == [(1, "007"), (1, "7")]


def test_a_named_load_is_appended_once(folder):
    sink = to_csv(str(folder / "t"), partition_by="day")
    write({"day": pa.array([], pa.string()), "n": pa.array([], pa.int64())}, sink)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        for name, day in (("first", "mon"), ("second", "mon"), ("first", "mon"), ("third", "tue")):
            write({"day": [day], "n": [len(name)]}, sink, append=name)
    assert ["already" in str(each.message) for each in warned] == [True] * (WORLD.rank == 0)
    assert rows_of(csv(str(folder / "t"))) == [(5, "mon"), (5, "tue"), (6, "mon")]
    assert names_in(folder / "t") == ["_SUCCESS", "day=mon", "day=tue"]


def test_an_append_that_does_not_fit_changes_nothing(folder):
    table, text = str(folder / "t"), str(folder / "text")
    write({"day": [1], "n": [1]}, to_parquet(table, partition_by="day"))
    write({"a": [1], "b": [2]}, to_csv(text))
    before = find_files(folder)
    for columns, sink, phrase in (
        ({"day": [1], "n": [1]}, to_parquet(table), "without partitions"),
        ({"day": [1], "n": [1]}, to_parquet(table, partition_by="n"), "not partitioned"),
        ({"day": [1], "n": [1]}, to_csv(table, partition_by="day"), "another format"),
        ({"b": [1], "a": [2]}, to_csv(text), "header"),
        ({"a": [1], "b": [2], "c": [3]}, to_csv(text, header=False), "2 fields"),
        ({"a": [1], "b": [2]}, jsonl(text), "another format"),
    ):
        with raises(MpilocError, phrase):
            write(columns, sink, append=True)
    if WORLD.size == 1:
        for column, phrase in (
            ({"n": ["1"]}, "as string"),
            ({"n": [0.5]}, "as double"),
            ({"m": [1]}, "columns"),
            ({"day": ["x"], "n": [1]}, "'day' as int64"),
        ):
            with raises(MpilocError, phrase):
                write({"day": [2], **column}, to_parquet(table, partition_by="day"), append=True)
        with raises(MpilocError, "have a header"):
            write({"a": [1], "b": [2]}, to_csv(text, header=False), append=True)
    with raises(MpilocError, "either"):
        write({"a": [1]}, to_csv(text), append=True, overwrite=True)
    WORLD.barrier()
    assert (find_files(folder), names_in(folder)) == (before, ["t", "text"])


@pytest.mark.local
def test_text_sinks_compress_and_append(folder):
    for sink, suffix, line in (
        (tsv, ".tsv.gz", b"1\tx"),
        (to_text, ".gz", b"1\tx"),
        (jsonl, ".jsonl.gz", b'{"a": 1, "b": "x"}'),
    ):
        path = folder / sink.__name__
        for _ in range(2):
            write({"a": [1], "b": ["x"]}, sink(str(path), suffix=suffix), append=True)
        assert [gzip.decompress(load(path.at(part.path))) for part in find_files(path)] == [line + b"\n"] * 2
        assert Job().run(lines(str(path)), **QUIET).gather(everywhere=True) == [line] * 2


@pytest.mark.local
def test_parts_have_about_their_size_and_keep_the_order(folder):
    numbers = np.random.default_rng(1).integers(10**17, 10**18, 300_000)
    for sink, read in ((to_parquet, parquet), (to_csv, csv)):
        path = folder / sink.__name__
        write({"n": numbers}, sink(str(path), part_size="256KiB"))
        sizes = sorted(part.size / (256 << 10) for part in find_files(path))
        assert 1 <= sizes[WORLD.size] <= sizes[-1] < 1.5, sizes
        assert Job().run(read(str(path)), placement="blind", **QUIET).count() == len(numbers)
        assert rows_of(read(str(path)), "select list(n) from t") == [(numbers.tolist(),)]


def test_a_partition_is_gathered_unless_it_is_large(folder):
    numbers = np.arange(120_000)
    days = np.where(numbers % 100, 0, 1 + numbers // 100 % 6)
    for name, part_size in (("small", None), ("large", "128KiB")):
        sink = to_parquet(str(folder / name), partition_by="day", part_size=part_size)
        write({"day": days, "n": numbers}, sink, memory="2MiB")
        parts = [names_in(folder / name / f"day={day}") for day in range(7)]
        writers = {part[:10] for part in parts[0]}
        assert (len(writers), list(map(len, parts[1:]))) == (WORLD.size if part_size else 1, [1] * 6), parts
        assert len({part[:10] for own in parts for part in own}) == WORLD.size
        found = rows_of(parquet(str(folder / name)), "select day, list(n) from t group by day order by day")
        assert found == [(day, numbers[days == day].tolist()) for day in range(7)]


def bad_rows_in(file):
    WORLD.barrier()
    return [(row["line"], row["text"]) for row in map(json.loads, load(file).splitlines())]


def test_bad_rows_are_set_aside_with_their_lines(folder):
    good = [f'{number},"a\nb"' for number in range(300)]
    rows = ["n,text", *good[:100], "x,y", "", *good[100:], "1,2,3", '7,"c",']
    store(folder / "in.csv", "\r\n".join(rows).encode())
    source = csv(str(folder / "in.csv"), schema={"n": "int64"}, bad_rows=str(folder / "bad"))
    expected = [(202, "x,y"), (604, "1,2,3"), (605, '7,"c",')]
    for split_size in (300, 1 << 20):
        result = Job().run(source, split_size=split_size, **QUIET)
        assert (result.count(), result.report.counters) == (300, {"bad rows": 3})
        assert bad_rows_in(folder / "bad") == expected
    assert "'x' in the column 'n' does not fit int64" in json.loads(load(folder / "bad").splitlines()[0])["cause"]
    twice = "select count(*) from t a join t b on a.n = b.n + 1"
    assert (rows_of(source, twice), bad_rows_in(folder / "bad")) == ([(299,)], expected)


@pytest.mark.local
def test_a_bad_first_row_and_too_many_bad_rows(folder):
    store(folder / "in", b"1\n2,x\n3,y\n")
    for options in ({"header": False}, {"names": ["a", "b"]}):
        assert rows_of(csv(str(folder / "in"), bad_rows=str(folder / "bad"), **options)) == [(2, "x"), (3, "y")]
        assert bad_rows_in(folder / "bad") == [(1, "1")]
    store(folder / "all", b"[]\n" * 1001)
    with raises(MpilocError, "something else"):
        rows_of(csv(str(folder / "in"), bad_rows=str(folder / "all")))
    if WORLD.size == 1:
        with raises(MpilocError, "1,000 in a row"):
            rows_of(json_lines(str(folder / "all"), schema={"n": "int64"}, bad_rows=str(folder / "bad")))


@pytest.mark.local
def test_bad_json_and_bad_places_for_it(folder):
    store(folder / "in/a.jsonl.gz", gzip.compress(b'{"n": 1}\n{"n": \n[]\n{"n": "\xff"}\n{"n": 2}'))
    source = json_lines(str(folder / "in"), schema={"n": "int64"}, bad_rows=str(folder / "bad"))
    assert rows_of(source) == [(1,), (2,)]
    assert bad_rows_in(folder / "bad") == [(2, '{"n": '), (3, "[]"), (4, '{"n": "\udcff"}')]
    for place, phrase in (("in/bad", "inside the input"), ("in/a.jsonl.gz", "input"), ("out/bad", "inside the output")):
        with raises(MpilocError, phrase):
            Job().run(json_lines(str(folder / "in"), bad_rows=str(folder / place)), jsonl(str(folder / "out")), **QUIET)


def test_each_file_is_a_row(folder):
    contents = {
        "day=2031-01-01/a.gz": gzip.compress(b"x", mtime=0),
        "day=2031-01-01/empty": b"",
        "day=2031-01-02/b": b"\0\xff",
    }
    for name, content in contents.items():
        store(folder / name, content)
    expected = [(str(folder / name), content, date.fromisoformat(name[4:14])) for name, content in contents.items()]
    assert rows_of(files(str(folder))) == expected
    found = Job().run(files(str(folder), columns=["path"], filter=[("day", "=", date(2031, 1, 2))]), **QUIET)
    assert found.gather(everywhere=True) == [{"path": expected[2][0]}]
    assert found.report.local_bytes + found.report.remote_bytes == 0
