"""Hostfiles in either notation, and launchers that tell a rank about itself in other ways."""

import shutil
import sys

import pytest

from mpiloc.cli import launch
from tests.support import MPILOC, SCRIPTS, run

# Each rank writes one word, in one piece.
SAY_SIZE = [sys.executable, "-c", "import os; from mpi4py import MPI; os.write(1, b'%d ' % MPI.COMM_WORLD.size)"]
BY_PORT = [SCRIPTS / "mpiexec", "-pmi-port", "-n", 2]
HOSTFILES = [
    "localhost:3\n",
    "localhost slots=3\n",
    "localhost max-slots=3\n",
    "\ufeff# two notations\r\nlocalhost\tslots = 2 max_slots=8 # busy\r\nunused slots=0\r\nlocalhost:1\r\n",
    "localhost:3 binding=none\n",
]


@pytest.mark.parametrize("text", HOSTFILES)
def test_hydra_starts_a_rank_for_each_slot(tmp_path, text):
    (tmp_path / "hosts").write_text(text)
    done = run(MPILOC, "exec", "--hostfile", "hosts", "echo", "rank", cwd=tmp_path, timeout=30)
    assert done.stdout.split() == ["rank"] * 3


@pytest.mark.parametrize("text", HOSTFILES)
def test_open_mpi_is_given_the_same_slots(tmp_path, monkeypatch, text):
    for name in ("mpiexec", "ompi_info"):
        (tmp_path / name).touch(0o755)
    monkeypatch.setattr(launch, "_find_mpiexec", lambda one_host: shutil.which("mpiexec", path=tmp_path))
    (tmp_path / "hosts").write_text(text)
    words = launch.mpiexec(None, str(tmp_path / "hosts"))
    assert [words[words.index(flag) + 1] for flag in ("-n", "--host")] == ["3", "localhost:3"]


def test_the_default_hostfile_and_retries_take_open_mpis_notation_too(tmp_path):
    (tmp_path / "hosts").write_text("localhost slots=2\n")
    done = run(MPILOC, "exec", "--retries=1", *SAY_SIZE, cwd=tmp_path, env={"HYDRA_HOST_FILE": "hosts"}, timeout=30)
    assert (done.stdout, done.stderr) == ("2 2 ", "")


def test_a_long_hostfile_is_taken_and_its_copy_is_removed(tmp_path):
    (tmp_path / "hosts").write_text("localhost slots=1\n" * 1500)
    command = [MPILOC, "exec", "--hostfile=hosts", "-n", 1, "echo", "rank"]
    assert run(*command, cwd=tmp_path, env={"TMPDIR": str(tmp_path)}, timeout=30).stdout == "rank\n"
    assert [path.name for path in tmp_path.iterdir()] == ["hosts"]


def test_exec_joins_ranks_that_reach_hydra_by_a_port():
    assert run(*BY_PORT, MPILOC, "exec", *SAY_SIZE, timeout=30).stdout == "2 2 "


def test_a_job_joins_them_too_and_warns_once(tmp_path):
    command = [MPILOC, "teragen", 9, "-o", "lustre:///out", "-n", 2]
    done = run(*BY_PORT, *command, env={"MPILOC_LUSTRE_ROOT": str(tmp_path)}, timeout=30)
    assert len(list(tmp_path.glob("out/part-*"))) == 2
    assert done.stderr.count("this mount is not Lustre") == 1


@pytest.mark.parametrize("start", ["", "from mpi4py import MPI"])
def test_one_of_them_that_fails_ends_all(start):
    program = f"""
import os, sys, mpiloc
{start}
if os.environ["PMI_ID"] == "1":
    sys.exit(3)
from mpi4py import MPI
MPI.COMM_WORLD.Barrier()
"""
    run(*BY_PORT, sys.executable, "-c", program, status=3, timeout=30)


def test_without_an_mpi_library_the_commands_name_the_fix(tmp_path):
    missing = {"MPI4PY_LIBMPI": str(tmp_path / "libmpi.so")}
    (line,) = run(MPILOC, "sql", "select 1", env=missing, status=1).stderr.splitlines()
    assert ("cannot load MPI" in line, "[mpich]" in line) == (True, True)
    checks = run(MPILOC, "doctor", env=missing, status=1).stdout.splitlines()
    assert [check for check in checks if check[0] != " "][1:] == ["FAIL mpiloc and an MPI library load"]
