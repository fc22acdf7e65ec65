"""What `mpiloc exec --retries` does not start again, and what it gives a later attempt."""

import hashlib
import sys
from random import Random

import pytest

from tests.support import MPILOC, run

START = """
import pathlib, sys
from mpi4py import MPI
import mpiloc
from mpiloc.storage import Location
world = MPI.COMM_WORLD
def intrude():
    if not pathlib.Path("intruded").exists():
        pathlib.Path("intruded").touch()
        pathlib.Path("f").write_text("theirs")
"""
THROUGH_FILE = """
fh = mpiloc.File._open_with_connector(world, Location.parse("f"), MPI.MODE_WRONLY, MPI.INFO_NULL)
fh.Write_ordered(b"our")
if world.rank == 0:
    intrude()
try:
    fh.Close()
except MPI.Exception:
    sys.exit(2)
"""
THROUGH_OPEN = """
if world.rank == 0:
    with mpiloc.open("f", "wb") as file:
        file.write(b"ours")
        intrude()
world.Barrier()
"""


@pytest.mark.parametrize(("program", "ranks"), [(THROUGH_FILE, 2), (THROUGH_OPEN, 2), (THROUGH_OPEN, 1)], ids=range(3))
def test_a_program_that_has_lost_its_file_to_another_writer_is_not_started_again(tmp_path, program, ranks):
    (tmp_path / "f").write_text("old")
    command = [MPILOC, "exec", "--retries=1", "-n", ranks, sys.executable, "-c", START + program]
    done = run(*command, cwd=tmp_path, status=73, timeout=40)
    assert done.stderr.count("Another program has changed the file") == 1
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"f": "theirs", "intruded": ""}


def test_a_later_attempt_reads_all_of_a_pipe(tmp_path):
    data = Random(1).randbytes(50_000)
    program = "if mkdir once; then head -c 1000 >/dev/null; exit 3; fi; sha1sum"
    done = run(MPILOC, "exec", "--retries=1", "sh", "-c", program, input=data, cwd=tmp_path, timeout=40)
    assert done.stdout.split() == [hashlib.sha1(data).hexdigest(), "-"]


KILL_AFTER_PUBLISHING = """
import os, pathlib
from mpiloc.storage.commit.outputs import StagedOutput
publish = StagedOutput.publish
def publish_and_die(output):
    publish(output)
    with open("kills", "a") as kills:
        print(end="x", file=kills)
    if len(pathlib.Path("kills").read_text()) <= {kills}:
        {meanwhile}
        os.kill(os.getpid(), 9)
StagedOutput.publish = publish_and_die
"""


@pytest.mark.parametrize(
    ("kills", "meanwhile", "status", "rows"),
    [(2, "", 0, "a\t2\n"), (1, "next(pathlib.Path('out').glob('part-*')).write_text('theirs')", 1, "theirs")],
    ids=["its own, twice", "edited"],
)
def test_a_retry_replaces_only_what_an_earlier_attempt_published(tmp_path, monkeypatch, kills, meanwhile, status, rows):
    (tmp_path / "in").write_text("a a")
    (tmp_path / "sitecustomize.py").write_text(KILL_AFTER_PUBLISHING.format(kills=kills, meanwhile=meanwhile))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    done = run(MPILOC, "wordcount", "in", "-o", "out", f"--retries={kills}", cwd=tmp_path, status=status, timeout=60)
    assert "starting again" in done.stderr
    assert [part.read_text() for part in tmp_path.glob("out/part-*")] == [rows]
    assert list(tmp_path.glob(".*")) == []
