"""Lake tables, nightly loads and training loops. The cases run on HDFS too."""

import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

import mpiloc
from tests.support import CHECKOUT, MPILOC, PROGRAMS, mpiexec, run
from tests.unit.reading import records_of

SOON = {"MPILOC_LOCK_TIMEOUT": "2"}


def check_a_week(load):
    """`load` takes the arguments of nightly.py, and a status. Give the ids and the days that the table must have."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda day: load(day, 100 * day, "append"), (1, 2)))
        list(pool.map(lambda day: load(day, 100 * day, "replace"), (4, 5)))
    load(5, 550, "replace")
    load(6, 600, "killed", status=None)
    load(6, 600, "append")
    load(3, 300, "replace")
    load(1, 150, "append")
    firsts = (100, 150, 200, 300, 400, 550, 600)
    return [(first + number, first // 100) for first in firsts for number in range(10)]


def test_a_week_of_nightly_loads(tmp_path):
    program = PROGRAMS / "nightly.py", tmp_path / "sales"
    expected = check_a_week(lambda *words, **options: run(*mpiexec(2), *program, *words, env=SOON, **options))
    run(MPILOC, "exec", "-n", 2, "--retries", 1, sys.executable, *program, 7, 700, "killed", env=SOON)
    expected += [(700 + number, 7) for number in range(10)]
    assert duckdb.sql(f"select id, day(day) from '{tmp_path}/sales/**/*.parquet' order by id").fetchall() == expected
    rows = records_of(mpiloc.parquet(tmp_path / "sales"))
    assert sorted((row["id"], row["day"].day) for row in rows) == expected


def test_a_retry_after_the_commit_appends_nothing_twice(tmp_path):
    program = """
import os, mpiloc
for n in range(2):
    mpiloc.Job().run(mpiloc.Result.of([{"n": n}]), mpiloc.to_parquet("t"), append=True)
    if os.environ["MPILOC_JOB"].endswith("x0"):
        os._exit(1)
"""
    run(MPILOC, "exec", "-n", 1, "--retries", 1, sys.executable, "-c", program, cwd=tmp_path)
    assert sorted(pq.read_table(tmp_path / "t")["n"].to_pylist()) == [0, 1]


def test_the_command_tells_these_formats(tmp_path):
    write_deltalake(tmp_path / "lake", pa.table({"n": [1, 2]}))
    pa.orc.write_table(pa.table({"n": [2, 3]}), tmp_path / "000000_0")
    query = "sql", "from a join b using (n)", "--table", "a=lake", "b=000000_0", "-o", "out", "--append"
    for _ in range(2):
        run(MPILOC, *query, cwd=tmp_path)
    assert pq.read_table(tmp_path / "out")["n"].to_pylist() == [2, 2]


def test_a_missing_extra_is_named(tmp_path):
    program = "import sys, mpiloc; sys.modules['deltalake'] = None; mpiloc.Job().run(mpiloc.delta('.'))"
    assert "mpiloc[delta]" in run(sys.executable, "-c", program, cwd=tmp_path, status=1).stderr


@pytest.mark.parametrize("codec", ["uncompressed", "zlib", "snappy", "lz4", "zstd"])
def test_each_stripe_of_orc_is_read_once(tmp_path, codec):
    numbers = np.random.default_rng(1).integers(0, 2**60, 30_000)
    layout = {"stripe_size": 1000, "batch_size": 500, "compression": codec}
    pa.orc.write_table(pa.table({"n": numbers}), tmp_path / "in", **layout)
    assert pa.orc.ORCFile(tmp_path / "in").nstripes > 2
    assert [row["n"] for row in records_of(mpiloc.orc(tmp_path / "in"), 20_000)] == numbers.tolist()
    (tmp_path / "in").write_bytes((tmp_path / "in").read_bytes()[:-9])
    with pytest.raises(mpiloc.MpilocError, match="cannot be read as ORC"):
        records_of(mpiloc.orc(tmp_path / "in"))


def test_the_example_learns_its_weights(tmp_path):
    points = np.random.default_rng(1).normal(size=(20_000, 2))
    columns = {"x": points[:, 0], "y": points[:, 1], "label": points @ [2, -3] + 1}
    pq.write_table(pa.table(columns), tmp_path / "in", row_group_size=9000)
    run(*mpiexec(3), CHECKOUT / "examples/train.py", tmp_path / "in", tmp_path / "weights.npy")
    assert np.load(tmp_path / "weights.npy") == pytest.approx([2, -3, 1], abs=0.01)
