"""syncs.py steps|hdf5 ...: prints the figures of one run as JSON. Under `mpiloc exec`.

steps URL STEPS BYTES SYNC    writes steps of so many bytes, with a Sync after each if SYNC is 1
hdf5 URL BYTES STEP           adds a step to a file of so many bytes as HDF5 does: new data, and a new superblock
"""

import json
import sys
import time

import numpy as np
from mpi4py import MPI

from mpiloc.storage import Location

COMM = MPI.COMM_WORLD
SUPERBLOCK_BYTES = 96


def write_steps(url: str, first: int, steps: int, step_bytes: int, *, sync: bool) -> MPI.File:
    own = step_bytes // COMM.size
    data = np.empty(own, np.uint8)
    file = MPI.File.Open(COMM, url, MPI.MODE_WRONLY | MPI.MODE_CREATE)
    for step in range(first, first + steps):
        data.fill(step % 251)
        file.Write_at_all(step * step_bytes + COMM.rank * own, data)
        if sync:
            file.Sync()
    return file


def check(url: str, steps: int, step_bytes: int) -> None:
    file = MPI.File.Open(COMM, url)
    last = bytearray(1)
    for step in range(steps):
        file.Read_at(step * step_bytes + (COMM.rank + 1) * (step_bytes // COMM.size) - 1, last)
        if last[0] != step % 251:
            sys.exit(f"step {step} of {url} is wrong")
    file.Close()


def time_steps(url: str, steps: int, step_bytes: int, sync: int) -> dict[str, float]:
    began = time.monotonic()
    write_steps(url, 0, steps, step_bytes, sync=bool(sync)).Close()
    seconds = time.monotonic() - began
    check(url, steps, step_bytes)
    return {"seconds": seconds}


def time_one_more(url: str, size: int, step_bytes: int) -> dict[str, float]:
    steps = size // step_bytes
    began = time.monotonic()
    write_steps(url, 0, steps, step_bytes, sync=False).Close()
    created = time.monotonic()
    file = write_steps(url, steps, 1, step_bytes, sync=False)
    file.Write_at_all(0, b"\1" * SUPERBLOCK_BYTES * (COMM.rank == 0))
    file.Sync()
    synced = time.monotonic()
    file.Close()
    closed = time.monotonic()
    check(url, steps + 1, step_bytes)
    return {"seconds": closed - created, "seconds until synced": synced - created, "seconds to create": created - began}


def main(kind: str, url: str, *numbers: str) -> None:
    file = Location.parse(url)
    if COMM.rank == 0:
        file.fs.remove(file.path)
    COMM.Barrier()
    figures = (time_steps if kind == "steps" else time_one_more)(url, *map(int, numbers))
    if COMM.rank == 0:
        file.fs.remove(file.path)
        print(json.dumps(figures))


main(*sys.argv[1:])
