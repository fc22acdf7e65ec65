"""collectives.py bands METHOD URL | small URL: times collective calls, checks their bytes, and prints JSON."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
from mpi4py import MPI

import mpiloc
from mpiloc.comm.group import Group

GROUP = Group(MPI.COMM_WORLD)
COLUMNS = 4096
CALLS = 200


def sent_bytes() -> int:
    """The kernel's own count, over all the hosts. Each has one rank."""
    GROUP.barrier()
    return sum(GROUP.allgather(int(Path("/sys/class/net/eth0/statistics/tx_bytes").read_text())))


def bands(method: str, url: str) -> dict[str, float]:
    """The file is an array of 64-bit counters, and each rank reads a band of its columns."""
    mpiloc.File.Open(MPI.COMM_WORLD, url).Close()
    before = sent_bytes()
    began = time.perf_counter()
    fh = mpiloc.File.Open(MPI.COMM_WORLD, url)
    size = fh.Get_size()
    width = COLUMNS // GROUP.size
    band = np.empty((size // 8 // COLUMNS, width), np.int64)
    own = MPI.INT64_T.Create_subarray((len(band), COLUMNS), band.shape, (0, GROUP.rank * width)).Commit()
    fh.Set_view(0, MPI.INT64_T, own)
    getattr(fh, method)(band)
    fh.Close()
    seconds = time.perf_counter() - began
    sent = sent_bytes() - before
    if not np.array_equal(band, np.add.outer(np.arange(len(band)) * COLUMNS, np.arange(width) + GROUP.rank * width)):
        raise ValueError("wrong bytes")
    return {"seconds": max(GROUP.allgather(seconds)), "network over file": sent / size}


def milliseconds(call: Callable[[int], None]) -> float:
    times = []
    for number in range(CALLS):
        began = time.perf_counter()
        call(number)
        times.append(time.perf_counter() - began)
    return 1000 * max(GROUP.allgather(median(times)))


def small(url: str) -> dict[str, float]:
    """Each call moves 64 bytes of each rank, and the ranks' words take turns."""
    fh = mpiloc.File.Open(MPI.COMM_WORLD, url, MPI.MODE_RDWR | MPI.MODE_CREATE | MPI.MODE_DELETE_ON_CLOSE)
    own = MPI.INT64_T.Create_resized(0, 8 * GROUP.size).Commit()
    written = np.arange(8 * CALLS).reshape(CALLS, 8) * GROUP.size + GROUP.rank
    read = np.zeros_like(written)
    began = time.perf_counter()
    times = {
        "Set_view ms": milliseconds(lambda _: fh.Set_view(8 * GROUP.rank, MPI.INT64_T, own)),
        "Write_at_all ms": milliseconds(lambda number: fh.Write_at_all(8 * number, written[number])),
        "Read_at_all ms": milliseconds(lambda number: fh.Read_at_all(8 * number, read[number])),
    }
    seconds = time.perf_counter() - began
    fh.Close()
    if not np.array_equal(read, written):
        raise ValueError("wrong bytes")
    return times | {"slowest ms": max(times.values()), "seconds": seconds}


figures = bands(*sys.argv[2:]) if sys.argv[1] == "bands" else small(sys.argv[2])
if GROUP.rank == 0:
    print(json.dumps(figures))
