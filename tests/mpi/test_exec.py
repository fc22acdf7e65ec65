"""`mpiloc exec` on one host: signals, other ABIs and the report."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import MPILOC, PROGRAMS, SCRIPTS, run, started, wait_until


def notes(folder, word):
    return [int(path.read_text() or 0) for path in folder.glob(f"{word}.*")]


def is_alive(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@contextmanager
def signalled_ranks(folder, checkpoint_seconds, *flags):
    command = [MPILOC, "exec", "-n", 2, *flags, PROGRAMS / "signalled.py", folder, checkpoint_seconds]
    with started(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(notes(folder, "ready")) == 2, 30)
        yield process
        everyone = notes(folder, "ready") + notes(folder, "daemon")
        wait_until(lambda: not any(map(is_alive, everyone)), 5)


def test_signals_reach_every_rank_and_a_checkpoint_has_time(tmp_path):
    with signalled_ranks(tmp_path, 1.5) as process:
        for name in ("SIGUSR1", "SIGUSR2"):
            process.send_signal(signal.Signals[name])
            wait_until(lambda name=name: len(notes(tmp_path, name)) == 2, 20)
        process.terminate()
        assert (process.wait(30), process.stderr.read()) == (128 + signal.SIGTERM, "")
        assert [len(notes(tmp_path, word)) for word in ("SIGUSR1", "SIGUSR2", "saved")] == [2, 2, 2]


def test_ranks_that_outlast_their_grace_are_killed(tmp_path):
    with signalled_ranks(tmp_path, 100, "--grace", 1) as process:
        process.terminate()
        assert process.wait(30) == 128 + signal.SIGTERM
        assert "within 1 s (--grace)" in process.stderr.read()
        assert not notes(tmp_path, "saved")


@pytest.mark.parametrize("flag", ["--grace=-1", "--grace=nan", "--grace=soon", "--report=missing/r", "--report=."])
def test_a_bad_value_starts_no_rank(flag, tmp_path):
    done = run(MPILOC, "exec", flag, "echo", "rank", cwd=tmp_path, status=None)
    assert (done.stdout, flag.partition("=")[0] in done.stderr.splitlines()[-1]) == ("", True)


def test_near_says_when_it_has_nothing_to_go_by(tmp_path):
    (tmp_path / "hosts").write_text("localhost:2\n")
    command = [MPILOC, "exec", "--hostfile=hosts", "-n", 3]
    done = run(*command, "--near=hosts", "echo", "rank", cwd=tmp_path)
    assert (done.stdout.split(), "no host of the ranks" in done.stderr) == (["rank"] * 3, True)
    done = run(*command, "--near=missing", "echo", "rank", cwd=tmp_path, status=1)
    assert (done.stdout, "missing" in done.stderr) == ("", True)


def test_a_program_without_hdfs_files_has_a_report_too(tmp_path):
    program = "import os; from mpi4py import MPI; os.chdir('/')"
    run(MPILOC, "exec", "-n", 2, "--report", "a b.json", sys.executable, "-c", program, cwd=tmp_path)
    figures = dict.fromkeys(("local_bytes", "remote_bytes", "cache_bytes", "written_bytes", "calls", "seconds"), 0)
    assert json.loads((tmp_path / "a b.json").read_text()) == {
        "format_version": 1,
        "local_bytes": 0,
        "remote_bytes": 0,
        "cache_bytes": 0,
        "ranks": [{"rank": rank, "host": socket.gethostname(), **figures} for rank in range(2)],
    }


def test_a_report_that_cannot_be_written_fails_the_program():
    done = run(MPILOC, "exec", "--report=/dev/full", sys.executable, "-c", "from mpi4py import MPI", status=1)
    assert "cannot write the report /dev/full: No space left" in done.stderr


def test_mpi_5s_abi_is_passed_through_and_refused_hdfs_names(tmp_path):
    (folder := tmp_path / "run").mkdir()
    run(SCRIPTS / "mpicc_abi", PROGRAMS / "pmpi/one_sided.c", "-o", tmp_path / "program")
    command = [MPILOC, "exec", "-n", 2, tmp_path / "program"]
    assert run(*command, "local", cwd=folder).stdout == "sum 1\n"
    for name in ("hdfs:/f", "hdfs:f"):
        (line,) = run(*command, name, cwd=folder, status=1).stderr.splitlines()
        assert "build it with mpicc" in line
    assert [path.name for path in folder.iterdir()] == ["local"]
