"""Runs every `python` and `sh` block of the manual, and of each release's manual, and checks what it gives."""

import gzip
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.released import BOOK, COUNTS, RELEASES, examples_in
from tests.support import CHECKOUT, read_counts

# A program that is the same in several manuals runs once.
BLOCKS = list(dict.fromkeys(block for folder in [CHECKOUT, *RELEASES] for block in examples_in(folder)))
WITH_READERS = "PYTHONPATH=/opt/readers"


def counts(cluster, run):
    run()
    assert cluster.counts("hdfs:///counts") == COUNTS


def local_counts(cluster, run):
    (cluster.work / "README.md").write_text(BOOK)
    run()
    assert read_counts(cluster.work / "counts") == COUNTS


def checkpoint(cluster, run):
    counts(cluster, run)
    assert cluster.names_in("hdfs:///checkpoints") == []


def mean_lengths(cluster, run):
    run()
    assert cluster.cat("hdfs:///lengths") == b"b\t2.0\nn\t3.0\no\t2.0\nt\t2.0\n"


def top_words(cluster, run):
    rows = run().splitlines()
    assert (sorted(rows[:2]), sorted(rows[2:])) == (["2000 b'be'", "2000 b'to'"], ["1000 b'not'", "1000 b'or'"])


def byte_counts(cluster, run):
    pairs = re.findall(r"\((\d+), (\d+)\)", run())
    assert sorted((chr(int(byte)), int(count)) for byte, count in pairs) == [(at, BOOK.count(at)) for at in "\n benort"]


def splits(cluster, run):
    # A rank has at most one split of the book. Only one prints, since the ranks' output may come in any order.
    own = "(split.offset, buffer.decode()) if 'split' in globals() else (0, '')"
    joined = "''.join(text for _, text in sorted(pieces or []))"
    assert run(f"pieces = MPI.COMM_WORLD.gather({own})", f"print(end={joined})") == BOOK


def arrays(cluster, run):
    table = 'pq.read_table(f"{name}.parquet", filesystem=hdfs)'
    assert run(f"print(end=str({table}['n'].to_pylist()))") == str(list(range(10))) * 3


def commands(cluster, run):
    (cluster.work / "reads.fq.gz").write_bytes(gzip.compress(b"@r\n%s\n+\n%s\n" % (b"T" * 25, b"I" * 25)))
    cluster.sh("mpiloc copy -n 1 reads.fq.gz hdfs:///reads.fq.gz")
    assert "checksum 21555350172850" in run()
    # The first release's manual has neither command.
    if "mpiloc kmers" in (cluster.work / "example").read_text():
        assert cluster.counts("hdfs:///kmers") == {b"A" * 21: 5}
        assert (cluster.work / "spectrum.tsv").read_text() == "5\t1\n"
        assert {
            word: int(count) for count, word in map(bytes.split, cluster.cat("hdfs:///words").splitlines())
        } == COUNTS
    assert cluster.counts("hdfs:///counts") == COUNTS
    records = cluster.sh("mpiloc copy -n 1 hdfs:///proteins.fasta . && cat proteins.fasta").stdout.split(">")[1:]
    expected = [
        f"{record.split()[0]}\t{name}\t{hit.start() + 1}\t{hit.end(1)}\t{hit[1]}"
        for record in records
        for name, pattern in (("RGD", "RGD"), ("N-{P}-[ST]-{P}", "N[^P][ST][^P]"))
        for hit in re.finditer(f"(?=({pattern}))", "".join(record.splitlines()[1:]))
    ]
    assert sorted(cluster.cat("hdfs:///hits").decode().splitlines()) == sorted(expected) != []


def listing(cluster, run):
    _, *lines = run().splitlines()
    assert lines == [
        f"BLOCK:0 stored in the node :: {host}" for host in cluster.blocks("hdfs:///listing1.c")[0]["hosts"]
    ]


def planner(cluster, run):
    assert run("print(end=str([rank.input_bytes for rank in result.report.ranks]))") == str([len(BOOK), 0, 0]) * 3


def remove_report(cluster):
    """Two examples use this table, with partitions that differ."""
    cluster.sh("mpiloc rm -r -f --skip-trash hdfs:///report")


def store_orders(cluster):
    orders = "customer,category,amount\n1,books,10\n1,books,20\n2,books,5\n3,toys,7\n4,toys,99\n"
    (cluster.work / "orders.csv").write_text(orders)
    pq.write_table(pa.table({"customer": [1, 2, 3], "region": ["north", "north", "south"]}), cluster.work / "customers")
    cluster.sh("mpiloc rm -r -f --skip-trash hdfs:///orders hdfs:///customers")
    cluster.sh("mpiloc copy -n 1 orders.csv hdfs:///orders/1.csv && mpiloc copy -n 1 customers hdfs:///customers")


def query(cluster, run):
    store_orders(cluster)
    assert run().splitlines() == ["north books 30 1", "south toys 7 1"]


def query_commands(cluster, run):
    store_orders(cluster)
    printed = run()
    assert [line.split() for line in printed.splitlines()[2:4]] == [["books", "3"], ["toys", "2"]]
    assert "=> broadcast" in printed
    total = cluster.sh("mpiloc sql 'select sum(amount) from t' --table t=hdfs:///large -n 1").stdout
    assert total.splitlines()[2].strip() == "129"


def report(cluster, run):
    remove_report(cluster)
    store_orders(cluster)
    for _ in range(2):
        run()
    assert sorted(cluster.names_in("hdfs:///report")) == ["_SUCCESS", "region=north", "region=south"]
    assert not [name for name in cluster.names_in("hdfs:///") if name.startswith("report.")]
    cluster.sh("rm -rf report && mpiloc copy -n 1 hdfs:///report report")
    assert sorted(tuple(row.values()) for row in pq.read_table(cluster.work / "report").to_pylist()) == [
        ("books", 35, 3, 2, "north"),
        ("toys", 7, 1, 1, "south"),
    ]


def top_totals(cluster, run):
    remove_report(cluster)
    rows = '[{"region": "ns"[n % 2], "category": "toys", "total": n} for n in range(9)]'
    sink = 'to_parquet("hdfs:///report", partition_by="region")'
    cluster.sh(f"python -c 'from mpiloc import *; Job().run(Result.of({rows}), {sink})'")
    assert run().splitlines() == ["n toys 8", "s toys 7"]


def kmeans(cluster, run):
    run()
    assert np.load(cluster.work / "centres.npy").tolist() == [[0, 1], [9, 8]]


def handing_over(cluster, run):
    remove_report(cluster)
    rows = '[{"region": "ns"[n % 2], "total": n} for n in range(9)]'
    sink = 'to_parquet("hdfs:///report", partition_by="region")'
    cluster.sh(f"python -c 'from mpiloc import *; Job().run(Result.of({rows}), {sink})'")
    grid = 'xarray.Dataset({"heat": ("x", [1.0, 2.0])}).to_netcdf(engine="scipy")'
    program = f'import mpiloc, xarray; file = mpiloc.open("hdfs:///grid.nc", "wb"); file.write({grid}); file.close()'
    cluster.sh(f"{WITH_READERS} python -c '{program}'")
    sums = "in_duckdb.filter(\"region = 's'\").sum('total').fetchall()[0][0], in_polars.collect()['total'].sum()"
    others = "in_pandas.total.sum(), float(in_xarray.heat.sum()), hdfs.get_file_info('/report').mtime.year > 2020"
    assert run(f"print({sums}, {others})", start=f"{WITH_READERS} python").split() == ["16", "36", "36", "3.0", "True"]


def revenue(cluster, run):
    store_orders(cluster)
    run()
    assert cluster.cat("hdfs:///revenue/part-00000.csv") == b"region,total,buyers\nnorth,35,2\nsouth,7,1\n"


def simulation(cluster, run):
    """The first run is killed between a step's writes and its sync."""
    run("print(end=f'{cells[0]},')")
    whole = (cluster.work / "example").read_text()
    cluster.sh("mpiloc rm --skip-trash hdfs:///simulation.state")
    dying = whole.replace("    state.Sync()", "    step < 6 or __import__('signal').raise_signal(9)\n    state.Sync()")
    (cluster.work / "dying").write_text(dying)
    cluster.sh("mpiexec -n 3 python dying", status=None)
    (cluster.work / "resumed").write_text(whole.replace("for step in", "print(end=f'{done[0]},')\nfor step in"))
    printed = cluster.sh("mpiexec -n 3 python resumed").stdout
    assert sorted(printed.split(",")[:-1]) == ["10.0"] * 3 + ["6"] * 3


def lake(cluster, run):
    rows = 'pa.table({"region": ["north", "south"], "amount": [1, 2]})'
    write = f'deltalake.write_deltalake("hdfs://namenode:8020/warehouse/sales", {rows}, mode="append")'
    cluster.sh(f"python -c 'import deltalake, pyarrow as pa; {write}; {write}'")
    assert run().splitlines() == ["{'today': 4, 'at_first': 2}"]


def nightly(cluster, run):
    (cluster.work / "today.csv").write_text("day,amount\n2031-01-02,5\n2031-01-02,five\n")
    cluster.sh("mpiloc copy -n 1 today.csv hdfs:///incoming/2031-01-02.csv")
    for _ in range(2):
        run()
    assert len(cluster.names_in("hdfs:///sales/day=2031-01-02")) == 1
    assert b'"line": 3' in cluster.cat("hdfs:///rejected/2031-01-02.jsonl")


def training(cluster, run):
    pq.write_table(pa.table({"x": range(1600), "label": range(1600)}), cluster.work / "train")
    cluster.sh("mpiloc copy -n 1 train hdfs:///train")
    assert run("print(end=f'{len(batch)},')") == "256," * 3


# A block is known by a phrase in it. One without a check fails the collection.
CHECKS = {
    'tsv("hdfs:///counts")': counts,
    'tsv("counts")': local_counts,
    "revenue = sql(": revenue,
    "simulation.state": simulation,
    "--checkpoint": checkpoint,
    "reduce=MEAN": mean_lengths,
    "by_count": top_words,
    "class Bytes": byte_counts,
    "Get_splits": splits,
    "np.save": arrays,
    "mpiloc config": listing,
    "round_robin": planner,
    "teravalidate": commands,
    "sales = join": report,
    "query = sql(": query,
    "mpiloc sql": query_commands,
    "top.head()": top_totals,
    "kmeans.py": kmeans,
    "in_xarray": handing_over,
    "at_first": lake,
    "bad_rows=": nightly,
    "seed=epoch": training,
}


def check_for(code):
    (check,) = [check for phrase, check in CHECKS.items() if phrase in code]
    return check


@pytest.fixture(scope="module")
def books(cluster):
    (cluster.work / "book.txt").write_text(BOOK)
    cluster.sh("mpiloc copy -n 1 book.txt hdfs:///books/book.txt")


@pytest.mark.parametrize(("language", "code"), BLOCKS, ids=[check_for(code).__name__ for _, code in BLOCKS])
def test_example(cluster, books, language, code):
    def run(*more_lines, start="mpiexec -n 3 python"):
        (cluster.work / "example").write_text("\n".join([code, *more_lines]))
        cluster.sh("python -c 'import hdfs_native; hdfs_native.Client().delete(\"/counts\", recursive=True)'")
        return cluster.sh(f"{start} example" if language == "python" else "bash -e example").stdout

    check_for(code)(cluster, run)
