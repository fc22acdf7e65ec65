"""Holds a rank while a test causes a fault."""

import time
from pathlib import Path

from mpi4py import MPI


def wait_at(gate):
    """Make GATE.reached-RANK, and wait for GATE.go."""
    if not Path(f"{gate}.go").exists():
        Path(f"{gate}.reached-{MPI.COMM_WORLD.rank}").touch()
    while not Path(f"{gate}.go").exists():
        time.sleep(0.05)
