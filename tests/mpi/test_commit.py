import sys

import pytest

from tests.histories import check_histories
from tests.support import MPILOC, PROGRAMS, mpiexec, read_counts, resident, run


@pytest.mark.parametrize("flags", [[], ["--whole-seconds"]])
def test_random_histories(tmp_path, flags):
    (tmp_path / "link").symlink_to("files")
    (tmp_path / "beside").mkdir()
    spellings = [f"{tmp_path}/files", f"file://{tmp_path}/files", f"{tmp_path}/link", f"{tmp_path}/beside/../files"]
    with resident([sys.executable, PROGRAMS / "writers.py", *flags], env={"MPILOC_LOCK_TIMEOUT": "1"}) as ask:
        if flags:
            # Most steps then wait for the next second.
            check_histories(ask, spellings, 2, 16, {"done", "overtaken"})
        else:
            check_histories(ask, spellings, 8, 24)


def test_of_many_writers_at_once_none_is_lost(tmp_path):
    program = """
import sys, mpiloc
from mpi4py import MPI
from mpiloc import File
from mpiloc.storage import Location
rank, written = MPI.COMM_WORLD.rank, 0
while written < 25:
    try:
        fh = File._open_with_connector(MPI.COMM_SELF, Location.parse("f"), MPI.MODE_WRONLY, MPI.INFO_NULL)
        try:
            fh.Write_at(25 * rank + written, b"x")
        finally:
            fh.Close()
        written += 1
    except MPI.Exception as error:
        assert "Another program has changed" in str(error) or "was replaced" in str(error), error
"""
    (tmp_path / "f").write_bytes(b"." * 100)
    run(*mpiexec(4), "-c", program, cwd=tmp_path)
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("f", b"x" * 100)]


@pytest.mark.parametrize("flags", [["-o", "lists", "--overwrite"], ["-o", "out", "--report", "lists/{}"]])
@pytest.mark.parametrize(("flag", "text"), [("--patterns", "RGD"), ("--hostfile", "localhost")])
def test_every_file_that_a_command_reads_is_an_input(tmp_path, flag, text, flags):
    (tmp_path / "in").write_text(">p\nRGD\n")
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists/list").write_text(text)
    words = ["protein", "in", "--pattern=W", flag, "lists/list", *(word.format("list") for word in flags)]
    assert "would replace the input" in run(MPILOC, *words, cwd=tmp_path, status=1).stderr
    assert (tmp_path / "lists/list").read_text() == text


def test_every_rank_may_catch_a_refusal_at_the_commit(tmp_path):
    program = """
from mpiloc import *
def write(days, **options):
    Job().run(Result.of([{"day": day, "n": 1} for day in days]), to_csv("t", partition_by="day"), **options)
write(["mon", "tue"])
try:
    write(["tue"], overwrite=True)
except MpilocError as error:
    write(["tue"], overwrite="partitions")
    print("would drop day=mon" in str(error), flush=True)
"""
    assert run(*mpiexec(3), "-c", program, cwd=tmp_path).stdout.count("True") == 3
    assert [path.name for path in tmp_path.iterdir()] == ["t"]
    parts = [(part.parent.name, part.read_text()) for part in sorted(tmp_path.glob("t/day=*/*"))]
    assert parts == [(f"day={day}", "n\n1\n1\n1\n") for day in ("mon", "tue")]


def test_the_command_says_where_it_kept_the_users_files(tmp_path):
    (tmp_path / "alice/thesis").mkdir(parents=True)
    (tmp_path / "alice/thesis/ch1.tex").write_text("years of work")
    (tmp_path / "in").write_text("word")
    done = run(MPILOC, "wordcount", "in", "-o", "alice", "--overwrite", "--no-progress", "-n", 2, cwd=tmp_path)
    (kept,) = tmp_path.glob("_alice.kept-*")
    assert done.stderr == f"mpiloc: warning: what no job wrote in {tmp_path}/alice is kept in {kept}\n"
    assert (kept / "thesis/ch1.tex").read_text() == "years of work"
    assert read_counts(tmp_path / "alice") == {b"word": 1}
