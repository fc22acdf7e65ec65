"""kill_node.py FILE SLOT [BYTES]: keeps in a shared file how much this node's rank has read of its input.

With BYTES, it kills all this user's processes here once the nodes together have read so much.
"""

import os
import signal
import sys
import time
from array import array
from contextlib import suppress
from pathlib import Path

PATIENCE_SECONDS = 60
PAUSE_SECONDS = 0.02


def find_rank() -> Path | None:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cmdline").read_bytes().split(b"\0")[1:4] == [b"-P", b"-m", b"mpiloc.cli.programs"]:
                return process
    return None


def bytes_read(process: Path) -> int:
    return int((process / "io").read_text().split()[1])


def has_replica_open(process: Path) -> bool:
    with suppress(FileNotFoundError):
        return any("blk_" in descriptor.readlink().name for descriptor in (process / "fd").iterdir())
    return False


path, slot, *goal = sys.argv[1:]
tally = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
signal.alarm(PATIENCE_SECONDS)
while not (rank := find_rank()):
    time.sleep(10 * PAUSE_SECONDS)
before = bytes_read(rank)
while not has_replica_open(rank):
    before = bytes_read(rank)
    time.sleep(PAUSE_SECONDS)
with suppress(FileNotFoundError, ProcessLookupError, PermissionError):
    while not (goal and sum(array("q", os.pread(tally, 4096, 0))) >= int(goal[0])):
        os.pwrite(tally, array("q", [bytes_read(rank) - before]), 8 * int(slot))
        time.sleep(PAUSE_SECONDS)
    os.kill(-1, signal.SIGKILL)
    sys.exit(0)
sys.exit("the job was over before the kill" if goal else 0)
