"""What lies around a query's rows. test_sql.py compares those with DuckDB's."""

import os
import signal
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import MPILOC, mpiexec, run, started, wait_until

BY_TOWN = "select town, sum(n) as n from sales join shops using (shop) where n > $least::int group by all order by 1"


@pytest.fixture
def command(tmp_path):
    pq.write_table(pa.table({"shop": [1, 2, 1, 2], "n": [1, 20, 300, 4]}), tmp_path / "sales")
    (tmp_path / "shops.csv").write_text("shop,town\n1,Ely\n2,Yo\x1brk\n")
    tables = "--table", "sales=sales", "--table", "shops=shops.csv"
    return lambda *flags, **options: run(MPILOC, "sql", *flags, *tables, cwd=tmp_path, **options)


def test_the_command_prints_a_table(command):
    printed = command(BY_TOWN, "--param", "least=1", "-n", 2).stdout.splitlines()
    assert [line.split() for line in printed[2:]] == [["Ely", "300"], [r"Yo\x1brk", "24"], ["(2", "rows)"]]


def test_the_command_writes_explains_and_names_mistakes(command, tmp_path):
    command(BY_TOWN, "--param", "least=100", "-o", "out")
    assert pq.read_table(tmp_path / "out").to_pylist() == [{"town": "Ely", "n": 300}]
    assert "broadcast" in command(BY_TOWN, "--param", "least=1", "--explain").stdout
    refusal = command("select twon from shops", "-n", 2, status=1).stderr
    assert "twon" in refusal
    assert "Traceback" not in refusal


@pytest.mark.parametrize(
    ("value", "phrase"),
    [
        ("interval 1 month", "no fixed length"),
        *((f"'infinity'::{kind}", "infinite") for kind in ("date", "timestamptz")),
    ],
)
def test_a_value_that_would_change_is_not_written(command, tmp_path, value, phrase):
    assert phrase in command(f"select {value} as x", "-o", "out", "--format", "csv", status=1).stderr
    assert not (tmp_path / "out").exists()


def test_a_damaged_page_is_caught(tmp_path):
    layout = {"write_page_checksum": True, "compression": "none", "use_dictionary": False, "write_statistics": False}
    path = tmp_path / "words.parquet"
    pq.write_table(pa.table({"word": ["sound"] * 9}), path, **layout)
    command = MPILOC, "sql", "select max(word) from t", "--table", f"t={path}"
    assert "sound" in run(*command).stdout
    path.write_bytes(path.read_bytes().replace(b"sound", b"wound", 1))
    refusal = run(*command, status=1).stderr
    assert "checksum" in refusal
    assert path.name in refusal


def test_a_signal_stops_a_query_and_leaves_nothing(tmp_path):
    query = "select max(hash(range)) from range(100_000_000_000)"
    flags = "-o", "out", "--spill-dir", tmp_path
    with started([MPILOC, "sql", query, *flags], cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: any("out" in path.name for path in tmp_path.iterdir()), 60)
        os.killpg(process.pid, signal.SIGTERM)
        assert process.wait(30) != 0
    wait_until(lambda: not list(tmp_path.iterdir()), 10)


def test_a_later_query_removes_what_a_killed_one_has_spilled(tmp_path):
    query = "select * from range(10_000_000_000) order by hash(range)"
    flags = "--spill-dir", tmp_path, "--memory", "16MiB"
    with started([MPILOC, "sql", query, *flags], stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: any(tmp_path.glob("*/*")), 60)
        os.killpg(process.pid, signal.SIGSTOP)
        run(MPILOC, "sql", "select 1", *flags)
        assert any(tmp_path.glob("*/*"))
    run(MPILOC, "sql", "select 1", *flags)
    assert not list(tmp_path.iterdir())


def test_a_second_query_reads_from_the_cache(tmp_path):
    pq.write_table(pa.table({"n": range(100_000)}), tmp_path / "in")
    program = """
import mpiloc
for _ in range(2):
    result = mpiloc.sql("select median(n) as n from t", t=mpiloc.parquet("in")).run(cache="cache")
    print(result.head()[0]["n"], result.report.cache_bytes > 0)
"""
    assert run(*mpiexec(1), "-c", program, cwd=tmp_path).stdout.split() == ["49999.5", "False", "49999.5", "True"]


def test_pairs_never_load_duckdb(tmp_path):
    (tmp_path / "text").write_text("a b a\n")
    for arguments in (
        ("wordcount", "text", "-o", "counts"),
        ("teragen", "1000", "-o", "rows"),
        ("terasort", "rows", "-o", "sorted"),
    ):
        imports = run(*mpiexec(1), "-X", "importtime", MPILOC, *arguments, cwd=tmp_path).stderr
        assert "mpiloc.engine" in imports
        assert "duckdb" not in imports
    empty = "import sys; from mpiloc import *; Job(reduce=SUM).run(Result.of([])); sys.exit('duckdb' in sys.modules)"
    run(sys.executable, "-c", empty)
