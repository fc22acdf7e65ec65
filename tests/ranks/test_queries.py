"""What lies around a query's rows: its inputs, parameters, options and report."""

import io
import json
import time
from datetime import date, datetime, timedelta
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from resident import WORLD, load, names_in, raises, store

from mpiloc import SUM, Job, MpilocError, Result, csv, json_lines, lines, parquet, sql, to_parquet
from mpiloc.formats.tables.parquet_split import ParquetSplit

QUIET = {"progress": False}


def stored(location, columns, **options):
    pq.write_table(pa.table(columns), file := io.BytesIO(), **options)
    store(location, file.getvalue())
    return parquet(str(location))


def rows_of(query, **options):
    return [tuple(row.values()) for row in query.run(**QUIET, **options).gather(everywhere=True)]


def test_any_input_or_result_is_a_table_and_a_query_is_an_input(folder):
    store(folder / "a.csv", b"k,x\n1,10\n2,20\n")
    store(folder / "b.jsonl", b'{"k": 1, "y": "one"}\n{"k": 2, "y": "two"}\n')
    store(folder / "c.txt", b"one\none\ntwo\n")
    words = sql("select decode(#1::blob) as y from t", t=lines(str(folder / "c.txt")))
    ones = Result.of(pa.table({"one": [1]}))
    text = "select y, x * (select sum(one) from ones) as x from a join b using (k) join words using (y)"
    query = sql(text, a=csv(str(folder / "a.csv")), b=json_lines(str(folder / "b.jsonl")), words=words, ones=ones)
    expected = [("one", 20 * WORLD.size), ("two", 20 * WORLD.size)]
    by_columns = Job(by="y", reduce={"x": SUM("x")}, sort=True).run(query, **QUIET)
    assert [tuple(row.values()) for row in by_columns.gather(everywhere=True)] == expected
    as_pairs = Job(map=lambda row: [(row["y"], int(row["x"]))], reduce=SUM, sort=True).run(query, **QUIET)
    assert as_pairs.gather(everywhere=True) == expected


def test_values_are_parameters_and_names_are_names(folder):
    value, name = "x'); drop table t; --", 'a"; select 1 --'
    table = stored(folder / "it's", {name: [value, "b", "c"], "day": [date(2031, 1, 2)] * 3})
    quoted = '"' + name.replace('"', '""') + '"'
    result = sql(f'select {quoted} from "my table" where {quoted} = ?', [value], **{"my table": table}).run(**QUIET)
    assert result.gather(everywhere=True) == [{name: value}]
    inner = sql("select * from t where day = ? order by 1 limit ?", [date(2031, 1, 2), 2], t=table)
    assert rows_of(sql("select count(*) + $more from t", {"more": 10}, t=inner)) == [(12,)]
    for params in ([], [1, 2]):
        with raises(MpilocError, "param"):
            sql("select ?", params).run(**QUIET)


@pytest.mark.local
def test_a_query_touches_only_its_tables(folder):
    store(folder / "other.csv", b"x\n1\n")
    for text in (
        f"from read_csv('{folder.path}/other.csv')",
        f"from '{folder.path}/other.csv'",
        f"copy (select 1) to '{folder.path}/copy.csv'",
        "set threads = 9",
        "select 1; select 2",
    ):
        with raises(MpilocError):
            sql(text).run(**QUIET)
    assert names_in(folder) == ["other.csv"]
    names = ("autoinstall_known_extensions", "autoload_known_extensions", "enable_external_access", "threads")
    settings = ", ".join(f"current_setting('{name}')" for name in names)
    assert rows_of(sql(f"select {settings}"), threads=2) == [(False, False, False, 2)]


def test_mistakes_are_raised_on_every_rank(folder):
    table = stored(folder / "in", {"price": [1]})
    for text, phrase in (("select prize from t", "price"), ("select * from u", " u "), ("selec 1", "syntax")):
        with raises(MpilocError, phrase):
            sql(text, t=table).run(to_parquet(str(folder / "out")), **QUIET)
    assert names_in(folder) == ["in"]


def test_values_that_python_or_arrow_lacks(folder):
    table = stored(folder / "in", {"id": [1]})
    text = "select 'infinity'::date, '-infinity'::timestamp, [interval (id) month], interval (id) day from t"
    assert rows_of(sql(text, t=table)) == [(date.max, datetime.min, [(1, 0, 0)], timedelta(1))]
    with raises(MpilocError, "beyond Python's range"):
        rows_of(sql("select date '20000-01-01'"))


def test_a_lambdas_parameter_hides_no_column(folder):
    table = stored(folder / "in", {"id": [1]})
    assert rows_of(sql("select list_transform([10], lambda id_0: id_0 + id) from t", t=table)) == [([11],)]


def test_partitions_row_groups_and_columns_are_skipped(folder):
    noise = np.random.default_rng(1).random(200_000)
    for year in (2030, 2031):
        WORLD.from_root(lambda: folder.fs.makedirs((folder / f"year={year}").path))  # noqa: B023
        stored(folder / f"year={year}" / "part", {"n": np.arange(len(noise)), "noise": noise}, row_group_size=10_000)

    def bytes_read(text, expected):
        result = sql(text, t=parquet(str(folder))).run(**QUIET)
        assert [tuple(row.values()) for row in result.gather(everywhere=True)] == [(expected,)]
        report = result.report
        return report.local_bytes + report.remote_bytes + sum(rank.overlap_bytes for rank in report.ranks)

    whole = bytes_read("select count(*) from t where noise + n >= 0", 400_000)
    assert bytes_read("select count(*) from t where noise + n >= 0 and year % 2 = 1", 200_000) < 0.55 * whole
    assert bytes_read("select count(*) from t where noise * 2 >= 0 and n < 5", 10) < 0.3 * whole
    assert bytes_read("select count(*) from t where n % 2 = 0", 200_000) < 0.6 * whole


def test_files_may_differ_in_their_columns(folder):
    stored(folder / "1", {"a": pa.array([1], pa.int32()), "b": ["x"]})
    stored(folder / "2", {"c": [0.5], "a": [2**40]})
    assert rows_of(sql("select a, b, c from t order by a", t=parquet(str(folder)))) == [
        (1, "x", None),
        (2**40, None, 0.5),
    ]


@pytest.mark.local
def test_every_shuffle_serves_a_query(folder):
    table = stored(folder / "in", {"n": np.arange(50_000)}, row_group_size=5000)
    query = sql("select count(*), sum(a.n)::bigint from t a join t b on a.n = 2 * b.n", t=table)
    for shuffle in ("mpi", "files", "indexed", "served"):
        settings = {"shuffle_dir": (folder / "shuffle").path} if shuffle != "mpi" else {}
        found = rows_of(query, join="shuffle", shuffle=shuffle, split_size=20_000, **settings)
        assert found == [(25_000, sum(range(0, 50_000, 2)))], shuffle


def test_a_rewritten_file_is_not_read_by_its_old_footer(folder):
    for number in range(3):
        WORLD.from_root(lambda: folder.fs.remove((folder / "in").path))
        table = stored(folder / "in", {"n": [number] * 9})
        for _ in range(2):
            assert rows_of(sql("select count(*) from t where n = ?", [number], t=table)) == [(9,)]
            time.sleep(0.1)


@pytest.mark.local
def test_a_slow_ranks_row_groups_are_stolen_and_read_once(folder):
    table = stored(folder / "in", {"n": np.arange(600_000)}, row_group_size=10_000)
    read = ParquetSplit.read

    def read_slowly(*arguments):
        time.sleep(0.1 * (WORLD.rank == 1))
        return read(*arguments)

    with patch.object(ParquetSplit, "read", read_slowly):
        result = sql("select count(*) as n, sum(n) as total from t", t=table).run(**QUIET, split_size=60_000)
    assert result.gather(everywhere=True) == [{"n": 600_000, "total": sum(range(600_000))}]
    assert (result.report.stolen_bytes > 0) == (WORLD.size > 1)


def test_a_hot_key_fits_a_small_budget(folder):
    rows = 1_500_000
    numbers = np.arange(rows)
    hot = {"k": np.where(numbers % 10, 7, numbers), "text": pa.array(numbers).cast(pa.string())}
    tables = {
        "hot": stored(folder / "hot", hot, row_group_size=100_000),
        "even": stored(folder / "even", {"k": numbers}, row_group_size=100_000),
    }
    letters = sum(len(str(number)) for number in range(rows))
    for sides in ("even join hot", "even left join hot", "hot full join even"):
        query = sql(f"select count(text), sum(length(text))::bigint from {sides} using (k)", **tables)
        assert rows_of(query, join="shuffle", memory="32MiB") == [(rows, letters)], sides


def test_the_report_and_the_trace_show_stages_and_skew(folder):
    table = stored(folder / "in", {"k": [1] * 400_000, "n": np.arange(400_000)}, row_group_size=50_000)
    query = sql("select max(place) from (select rank() over (partition by k order by n) place from t)", t=table)
    report = query.run(**QUIET, trace=str(folder / "trace.json"), split_size=100_000).report
    WORLD.barrier()
    scan, window, last = report.stages
    assert (sum(scan.rows), sum(last.rows)) == (400_000, 1)
    assert len(window.busy_seconds) == len(window.bytes) == WORLD.size
    assert (window.skewed_rank is not None) == ("skew" in report.summary()) == (WORLD.size > 1)
    events = json.loads(load(folder / "trace.json"))["traceEvents"]
    assert sum("busy_seconds" in event.get("args", {}) for event in events) >= 2 * WORLD.size + 1


def test_explain_runs_nothing_and_tells_what_is_not_spread(folder):
    table = stored(folder / "in", {"k": [1, 2], "x": ["not", "numbers"]})
    spread = sql("select k, sum(x::int) from t group by k", t=table).explain()
    assert "partial aggregate" in spread
    assert "one rank" not in spread
    assert "a window has no PARTITION BY" in sql("select sum(k) over (order by x) from t", t=table).explain()


@pytest.mark.local
def test_a_spill_leaves_nothing(folder):
    table = stored(folder / "in", {"n": np.random.default_rng(1).permutation(3_000_000)}, row_group_size=100_000)
    WORLD.from_root(lambda: folder.fs.makedirs((folder / "spill").path))
    query = sql("select n, n::text as text from t order by text", t=table)
    report = query.run(to_parquet(str(folder / "out")), **QUIET, memory="16MiB", spill_dir=(folder / "spill").path)
    assert report.spill_bytes > 0
    assert rows_of(sql("select count(distinct text) from t", t=parquet(str(folder / "out")))) == [(3_000_000,)]
    WORLD.barrier()
    assert names_in(folder / "spill") == []
