import signal
import subprocess
import time

import pytest

from tests.support import MPILOC, mpiexec, read_counts, run, started

PROGRAM = """
import os, signal, sys, time
import pyarrow as pa
from mpi4py import MPI
from mpiloc import *

def fail(otherwise=None):
    if MPI.COMM_WORLD.rank == 1:
        {fault}
    return otherwise

Job({job}).run(lines("in"), tsv("out"), overwrite=True, steal=False, shuffle="files")
"""
MAP = "map=lambda line: fail([(line, 1)]), reduce=SUM"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").write_text("".join(f"{number:04}\n" for number in range(300)))
    (tmp_path / "out").mkdir()
    (tmp_path / "out/old").touch()
    yield tmp_path
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["old"]
    # The launcher does not wait for the ranks that it has killed.
    deadline = time.monotonic() + 5
    while subprocess.run(["pgrep", "-f", str(tmp_path)]).returncode == 0:
        assert time.monotonic() < deadline, "a rank is left"
        time.sleep(0.1)


def fail(folder, job, fault="1 / 0"):
    (folder / "job.py").write_text(PROGRAM.format(job=job, fault=fault))
    return run(*mpiexec(3), folder / "job.py", cwd=folder, status=None, timeout=30)


@pytest.mark.parametrize(
    ("job", "fault", "phrases"),
    [
        (MAP, "1 / 0", ["rank 1 on ", "ZeroDivisionError", "/in, in the batch at byte offset 505", "record '0101'"]),
        (MAP, "sys.exit(0)", ["rank 1 on ", "SystemExit", "byte offset 505"]),
        (MAP, "next(iter([]))", ["StopIteration"]),
        ("reduce=lambda key, values: fail(0)", "1 / 0", ["rank 1 on ", "while reducing the key"]),
        ("map=lambda line: [fail('a')]", "return 'a\\tb'", ["rank 1 on ", "cannot be TSV"]),
        ("map=lambda line: [line], reduce=SUM", "pass", ["must yield (key, value) pairs"]),
        ("map=lambda line: {line: 1}", "pass", ["must yield its results"]),
        ("map_batch=lambda _: pa.table(dict.fromkeys(fail('ab'), [1]))", "return 'ba'", ["(a, b) and (b, a)"]),
        (
            "map_batch=lambda _: pa.table({'k': [fail(1)]}), reduce=COUNT",
            "return 'a'",
            ["(key: int64) and (key: string)"],
        ),
        ("map=lambda line: [dict.fromkeys(fail('ab'))]", "return 'ba'", ["have the keys ['a', 'b']"]),
        ("map=lambda line: [dict.fromkeys('ba' if line == '0005' else 'ab')]", "pass", ["have the keys ['a', 'b']"]),
        ("map=lambda line: [(0, line)], reduce=SUM", "pass", ["takes numbers"]),
        ("map=lambda line: [{'a': fail(1)}], by='a'", "return 'x'", ["'a'"]),
        ("map=lambda line: [(0, 2**62)], reduce=SUM", "pass", ["does not fit in 64 bits"]),
        ("reduce=COUNT, partition=lambda key, ranks: ranks", "pass", ["the partitioner gave 3"]),
    ],
)
def test_an_error_ends_the_job_with_one_message_and_keeps_the_old_output(folder, job, fault, phrases):
    messages = fail(folder, job, fault).stderr
    assert messages.count("mpiloc: ") == 1
    assert all(phrase in messages for phrase in phrases), messages
    assert sorted(path.name for path in folder.iterdir()) == ["in", "job.py", "out"]


def test_a_rank_that_is_killed_ends_the_job(folder):
    done = fail(folder, MAP, "os.kill(os.getpid(), signal.SIGKILL)")
    assert "rank 1 on " in done.stderr or "BAD TERMINATION" in done.stdout


def test_a_rank_that_exits_at_once_ends_the_job(folder):
    # MPICH's launcher kills the other ranks before they can speak, and does not always say so itself.
    assert fail(folder, MAP, "os._exit(1)").returncode in (1, signal.SIGKILL)


def test_ctrl_c_ends_the_job_and_cleans_up(folder):
    (folder / "job.py").write_text(PROGRAM.format(job=MAP, fault="print('mapping', flush=True); time.sleep(60)"))
    with started([*mpiexec(3), folder / "job.py"], cwd=folder, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"mapping\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(20) != 0
    assert sorted(path.name for path in folder.iterdir()) == ["in", "job.py", "out"]


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["in", "-o", "out"], "The output exists; --overwrite"),
        (["out", "-o", "out/counts"], "lies inside the input"),
        (["out/old", "-o", "out", "--overwrite"], "would replace the input"),
        (["o*/*", "-o", "out", "--overwrite"], "would replace the input"),
        (["in", "-o", "new", "--report", "in"], "would replace the input"),
        (["in", "-o", "new", "--report", "in/report"], "which is a file"),
        (["missing", "-o", "new"], "missing: No such file"),
        (["in", "-o", "new", "--memory", "1KiB"], "at least 1.0 MiB"),
        (["in", "-o", "new", "--encoding", "klingon"], "not an encoding"),
        (["hdfs://books", "-o", "new"], "did you mean hdfs:///books"),
    ],
)
def test_a_command_refuses_in_one_line(folder, arguments, phrase):
    (message,) = run(MPILOC, "wordcount", *arguments, "-n", 3, cwd=folder, status=1).stderr.splitlines()
    assert phrase in message
    assert sorted(path.name for path in folder.iterdir()) == ["in", "out"]


def test_another_mpis_launcher_is_refused_before_anything_is_written(folder):
    foreign = {"OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_RANK": "1"}
    done = run(MPILOC, "wordcount", "in", "-o", "new", cwd=folder, env=foreign, status=1)
    assert "alone in its MPI job" in done.stderr
    assert not (folder / "new").exists()


def test_of_two_jobs_that_race_for_one_output_one_wins_whole(tmp_path):
    program = """
import sys, time, pathlib
from mpiloc import *
def slow(name):
    pathlib.Path(name).touch()
    while not pathlib.Path("go").exists():
        time.sleep(0.01)
    yield name, 1
Job(map=slow).run(Result.of([sys.argv[1]]), tsv("out"))
"""
    with (
        started([*mpiexec(1), "-c", program, "a"], cwd=tmp_path, stderr=subprocess.PIPE) as a,
        started([*mpiexec(1), "-c", program, "b"], cwd=tmp_path, stderr=subprocess.PIPE) as b,
    ):
        while not ((tmp_path / "a").exists() and (tmp_path / "b").exists()):
            assert a.poll() is b.poll() is None
            time.sleep(0.05)
        (tmp_path / "go").touch()
        (_, winner, _), (status, _, loser) = sorted([(a.wait(30), b"a", a), (b.wait(30), b"b", b)])
        assert status and b"another job has written it" in loser.stderr.read()
    assert read_counts(tmp_path / "out") == {winner: 1}
    assert not list(tmp_path.glob(".*"))
