"""Takes a signal to the ranks of `mpiloc exec`, on whatever hosts they run.

Launchers cannot be asked to. MPICH's dies of SIGUSR2, and Open MPI's kills the ranks a second after SIGTERM. So the
launcher is run once more, with the same hosts, and each of its processes signals the rank that has its own number.
"""

import os
import shlex
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# A rank may be just starting.
WAIT_SECONDS = 2
_VARIABLE = "_MPILOC_RANK"
# For a shell. Whichever of these a launcher sets, both runs get the same.
_RANK = "${PMI_RANK-}${PMIX_RANK-}${OMPI_COMM_WORLD_RANK-}${PMI_ID-}"


def marking(job: str) -> str:
    """Give the shell command that marks a rank, and all that it starts, with its number and its process id."""
    return f'export {_VARIABLE}="{job}.{_RANK}.$$"'


def relay_command(job: str, number: int) -> list[str]:
    program = shlex.join([sys.executable, "-P", "-m", __name__, str(number)])
    return ["/bin/sh", "-c", f'exec {program} "{job}.{_RANK}."']


def _marked(prefix: str) -> Iterator[tuple[int, int]]:
    """Give the id of each process that bears a rank's mark, and that of the rank itself."""
    start = f"{_VARIABLE}={prefix}".encode()
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for setting in (path / "environ").read_bytes().split(b"\0"):
                if setting.startswith(start):
                    yield int(path.name), int(setting.removeprefix(start))


def _signal_rank(prefix: str, number: int) -> None:
    """As the launchers do, it signals the rank's process group, which holds the program behind a wrapper script."""
    deadline = time.monotonic() + WAIT_SECONDS
    while not (marked := next(_marked(prefix), None)):
        if time.monotonic() > deadline:
            return
        time.sleep(0.1)
    _, rank = marked
    try:
        os.killpg(rank, number)
    except ProcessLookupError:
        # It leads no group.
        with suppress(ProcessLookupError):
            os.kill(rank, number)


def _kill_all(prefix: str) -> None:
    for process, _ in _marked(prefix):
        with suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)


if __name__ == "__main__":
    if int(sys.argv[1]) == signal.SIGKILL:
        _kill_all(sys.argv[2])
    else:
        _signal_rank(sys.argv[2], int(sys.argv[1]))
