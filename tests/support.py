"""Starting real ranks, always with a time-out."""

import json
import os
import select
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from array import array
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
PROGRAMS = CHECKOUT / "tests/programs"
RANK_TESTS = CHECKOUT / "tests/ranks"
SCRIPTS = Path(sysconfig.get_path("scripts"))
MPILOC = SCRIPTS / "mpiloc"
# Python's arguments, before a command.
IN_A_TERMINAL = ("-c", "import pty, sys; sys.exit(bool(pty.spawn(sys.argv[1:])))")
ENVIRONMENT = {
    "MPIR_CVAR_CH4_NETMOD": "ofi",
    "MPIR_CVAR_CH4_CMA_ENABLE": "0",
    "FI_PROVIDER": "tcp",
    "OPENBLAS_NUM_THREADS": "1",
}


@contextmanager
def started(command, *, env=None, **options):
    """A process in a group of its own, none of which outlives the block."""
    environment = os.environ | ENVIRONMENT | (env or {})
    with subprocess.Popen(list(map(str, command)), env=environment, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def run(*command, timeout=90, status=0, input=b"", **options):  # noqa: A002
    """Give the finished process, with its output as text. `status=None` expects any failure, and `...` anything."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with started(command, **pipes, **options) as process:
        output = [stream.decode(errors="surrogateescape") for stream in process.communicate(input, timeout)]
    is_expected = process.returncode != 0 if status is None else status in (process.returncode, ...)
    assert is_expected, "\n".join(output)[-6000:]
    return subprocess.CompletedProcess(command, process.returncode, *output)


def mpiexec(ranks):
    return [SCRIPTS / "mpiexec", "-n", ranks, sys.executable]


@contextmanager
def resident(command, timeout=120, **options):
    """Keep a program of programs/resident.py's kind running, so that a property test starts its ranks only once."""
    with (
        tempfile.TemporaryFile() as errors,
        started(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, **options) as process,
    ):

        def ask(question):
            with suppress(BrokenPipeError):
                os.write(process.stdin.fileno(), json.dumps(question).encode() + b"\n")
            line = process.stdout.readline() if select.select([process.stdout], [], [], timeout)[0] else b""
            errors.seek(0)
            assert line.endswith(b"\n"), f"no answer\n{errors.read().decode(errors='replace')[-6000:]}"
            return json.loads(line)

        yield ask
        process.communicate(b"null\n", timeout)


def wait_until(condition, seconds):
    """The pauses grow, since asking Docker takes processor time from the tests beside this one."""
    began = time.monotonic()
    while not condition():
        waited = time.monotonic() - began
        assert waited < seconds
        time.sleep(min(1, 0.1 + waited / 8))


def output_lines(directory):
    assert (directory / "_SUCCESS").exists()
    return [line for part in sorted(directory.glob("part-*")) for line in part.read_bytes().split(b"\n")[:-1]]


def read_counts(directory):
    rows = [line.split(b"\t") for line in output_lines(directory)]
    counts = Counter({word: int(count) for word, count in rows})
    assert len(counts) == len(rows), "a key has several rows"
    return counts


def rank_tests(file, folder):
    """Python's arguments for running a file of tests/ranks, whose every test gets a directory below `folder`."""
    return ["-m", "pytest", file, f"--folder={folder}"]


def run_rank_tests(ranks, name, folder, env=None):
    """The first test that fails on any rank ends them all, with pytest's report of it."""
    # Plugins would only take time to load on every rank.
    settings = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "", **(env or {})}
    done = run(*mpiexec(ranks), *rank_tests(RANK_TESTS / name, folder), env=settings, timeout=280)
    assert done.stdout.count(" passed") == ranks, done.stdout


def checkpoint_after(steps):
    """The file that programs/pmpi/checkpoint.c leaves."""
    grid = range(steps, steps + 600 * 840)
    return array("q", [steps, sum(grid)]).tobytes() + array("i", grid).tobytes()
