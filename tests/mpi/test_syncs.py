import signal
import subprocess
import sys

import pytest

import mpiloc
from tests.support import MPILOC, PROGRAMS, mpiexec, run, started, wait_until


def after(steps):
    return bytes([steps]) + b"".join(bytes([step]) * 10_000 for step in range(steps))


@pytest.mark.parametrize("ending", ["SIGKILL", "SIGTERM", "abort", "unclosed"])
def test_synced_steps_outlast_the_program(ending, tmp_path):
    file = tmp_path / "f"
    run(*mpiexec(2), PROGRAMS / "synced_steps.py", file, 20, ending, status=None, timeout=60)
    with mpiloc.open(file) as synced:
        assert synced.read() == after(20)
    if ending == "SIGKILL":
        run(*mpiexec(2), PROGRAMS / "synced_steps.py", file, 3, "close", timeout=60)
    else:
        assert f"put {file} together" in run(MPILOC, "recover", file).stderr
    assert (file.read_bytes(), list(tmp_path.iterdir())) == (after(23 if ending == "SIGKILL" else 20), [file])


def test_recover_finishes_an_interrupted_replacement(tmp_path):
    program = """
import os, sys, pyarrow as pa
from mpiloc import Job, Result, to_csv
from mpiloc.storage.commit.replacement import Replacement
Job().run(Result.of(pa.table({"word": ["old"]})), to_csv(sys.argv[1], header=False))
Replacement._dispose = lambda *_: os._exit(9)
Job().run(Result.of(pa.table({"word": ["new"]})), to_csv(sys.argv[1], header=False), overwrite=True)
"""
    run(sys.executable, "-c", program, tmp_path / "out", status=9)
    assert "finished the replacement" in run(MPILOC, "recover", tmp_path, env={"MPILOC_LOCK_TIMEOUT": "1"}).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert "new" in run(MPILOC, "cat", tmp_path / "out").stdout


def test_recover_removes_only_what_the_dead_have_left(tmp_path):
    program = """
import sys, time
from mpiloc.storage import Location
from mpiloc.storage.commit import Staging
from mpiloc.storage.synced.peers import registered
out = Location.parse(sys.argv[1])
for purpose in ("staging", "shuffle", "checkpoint"):
    Staging.beside(out, purpose)
with registered(out):
    print(flush=True)
    time.sleep(60)
"""
    with started([sys.executable, "-c", program, tmp_path / "below/out"], stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        writer.send_signal(signal.SIGSTOP)
        assert run(MPILOC, "recover", tmp_path).stderr.count("kept") == 4
        assert len(list((tmp_path / "below").iterdir())) == 4
        writer.kill()
        wait_until(lambda: writer.poll() is not None, 10)
    assert run(MPILOC, "recover", tmp_path / "below/out").stderr.count("removed") == 4
    assert list((tmp_path / "below").iterdir()) == []
    assert "nothing is left" in run(MPILOC, "recover", tmp_path / "below/out", status=1).stderr
