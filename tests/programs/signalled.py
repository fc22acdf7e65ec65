"""signalled.py DIRECTORY SECONDS: notes its signals in files there, and takes so long to end after SIGTERM."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from mpi4py import MPI

signals = []


def note(word, process):
    path = Path(sys.argv[1], f"{word}.{MPI.COMM_WORLD.rank}.{time.monotonic_ns()}")
    hidden = path.with_name(f".{path.name}")
    hidden.write_text(str(process))
    hidden.rename(path)


for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM):
    signal.signal(number, lambda number, _: signals.append(signal.Signals(number)))
streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
note("daemon", subprocess.Popen(["sleep", "120"], start_new_session=True, **streams).pid)
note("ready", os.getpid())
deadline = time.monotonic() + 120
while signal.SIGTERM not in signals and time.monotonic() < deadline:
    if signals and signals[0] != signal.SIGTERM:
        note(signals.pop(0).name, os.getpid())
    time.sleep(0.02)
time.sleep(float(sys.argv[2]))
note("saved", os.getpid())
