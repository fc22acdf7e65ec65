import json
import sys
from collections import Counter
from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.cluster.vq import kmeans2

from tests.support import CHECKOUT, mpiexec, output_lines, read_counts, run

EXAMPLES = CHECKOUT / "examples"


def test_word_count_example(tmp_path):
    (tmp_path / "in").write_bytes(b"r\xe9 r\xe8 r\xe9\n")
    run(*mpiexec(2), EXAMPLES / "word_count.py", "in", "out", cwd=tmp_path)
    assert read_counts(tmp_path / "out") == {b"r\xe9": 2, b"r\xe8": 1}


def test_inverted_index_example(tmp_path):
    (tmp_path / "in").mkdir()
    (a := tmp_path / "in/a").write_text("The ox, the elk\n")
    (b := tmp_path / "in/b").write_text("An elk\n")
    run(*mpiexec(3), EXAMPLES / "inverted_index.py", "in", "out", cwd=tmp_path)
    index = [tuple(json.loads(line).values()) for line in output_lines(tmp_path / "out")]
    assert index == [("an", [str(b)]), ("elk", [str(a), str(b)]), ("ox", [str(a)]), ("the", [str(a)])]


def test_join_example(tmp_path):
    (tmp_path / "customers").write_text("1,north\n2,south, east\n3,west\n")
    pq.write_table(pa.table({"customer": [1, 2, 1, 9], "amount": [5.0, 7.5, 1.0, 2.0]}), tmp_path / "orders")
    done = run(*mpiexec(3), EXAMPLES / "join.py", "customers", "orders", "out", cwd=tmp_path)
    rows = sorted(tuple(row.values()) for row in pq.read_table(tmp_path / "out").to_pylist())
    assert rows == [("north", 1.0), ("north", 5.0), ("south, east", 7.5)]
    assert "orders of unknown customers: 1" in done.stderr


def test_breadth_first_example(tmp_path):
    random = Random(1)
    edges = [(0, 1), *((random.randrange(300), random.randrange(300)) for _ in range(600))]
    (tmp_path / "edges").write_text("".join(f"{source} {target}\n" for source, target in edges))
    distances, step = {0: 0}, 0
    while found := {target for source, target in edges if source in distances} - distances.keys():
        distances |= dict.fromkeys(found, step := step + 1)
    run(*mpiexec(3), EXAMPLES / "breadth_first.py", "edges", 0, "out", cwd=tmp_path)
    assert step > 5
    assert dict(read_counts(tmp_path / "out")) == {b"%d" % vertex: distance for vertex, distance in distances.items()}


def test_kmers_example(tmp_path):
    sequences = [bytes(Random(size).choices(b"ACGT", k=size)) for size in (250_000, 3, 40)]
    (tmp_path / "in").write_bytes(b"".join(b">s\n%s\n" % sequence for sequence in sequences))
    run(*mpiexec(2), EXAMPLES / "kmers.py", "in", 5, "out", cwd=tmp_path)
    assert read_counts(tmp_path / "out") == Counter(
        text[at : at + 5] for text in sequences for at in range(len(text) - 4)
    )


def test_kmeans_example(tmp_path):
    random = np.random.default_rng(1)
    points = (random.normal(size=(60_000, 3)) + 3 * random.integers(2, size=(60_000, 3))).astype("float32")
    np.save(tmp_path / "points.npy", points)
    run(*mpiexec(3), EXAMPLES / "kmeans.py", "points.npy", 8, "centres.npy", cwd=tmp_path)
    expected, _ = kmeans2(points.astype(float), points[:8].astype(float), 100, minit="matrix")
    assert np.load(tmp_path / "centres.npy") == pytest.approx(expected, abs=1e-3)


def test_over_2_gib_of_strings_reach_one_reducer(tmp_path):
    program = """
import mpiloc
def emit(rank):
    for number in range(1100 * rank):
        yield "hot", "x" * (1 << 21)
job = mpiloc.Job(map=emit, reduce=lambda key, values: sum(map(len, values)), partition=lambda key, ranks: 0)
from mpi4py import MPI
job.run(mpiloc.Result.of([MPI.COMM_WORLD.rank]), mpiloc.tsv("out"), memory="16GiB")
"""
    run(*mpiexec(2), "-c", program, cwd=tmp_path, timeout=240)
    assert read_counts(tmp_path / "out") == {b"hot": 1100 << 21}


def test_importing_and_describing_a_job_do_not_start_mpi():
    program = "import sys; from mpiloc import *; Job(reduce=SUM), Result.of([1]); print('mpi4py.MPI' in sys.modules)"
    assert run(sys.executable, "-c", program).stdout == "False\n"
