"""connector.py WAY URL SIZE REQUEST TRIES [HINT=VALUE...]: moves a file one way, and prints its seconds as JSON.

The file is a run of 64-bit counters, each holding its own place, so that any request can be checked. Time runs from
before Open to after Close, on the slowest rank.
"""

import json
import os
import posixpath
import sys
import time
from collections.abc import Callable
from importlib import import_module

import hdfs_native
import numpy as np
from mpi4py import MPI

import mpiloc
from mpiloc.comm.group import Group
from mpiloc.storage import HostNames, Location
from mpiloc.storage.hdfs.config import HadoopConfig

WAY, URL = sys.argv[1:3]
SIZE, REQUEST, TRIES = map(int, sys.argv[3:6])
HINTS = dict(hint.split("=") for hint in sys.argv[6:])
PATH = Location.parse(URL).path
GROUP = Group(MPI.COMM_WORLD)
SHARE = SIZE // GROUP.size
os.environ.setdefault("TOKIO_WORKER_THREADS", "1")
SITE = HadoopConfig()
CLIENT = hdfs_native.Client(*SITE.for_native_client(SITE.default_authority()))
BUFFER = np.ones(REQUEST // 8, np.int64)
CONTENT = np.arange(GROUP.rank * SHARE // 8, (GROUP.rank + 1) * SHARE // 8) if "write" in WAY.lower() else BUFFER
# The bare client is fast only with bytes objects, so it gets them ready made.
REQUESTS = [piece.tobytes() for piece in np.split(CONTENT, SHARE // REQUEST)] if WAY == "bare-write" else []


def bare_stream() -> int:
    return sum(map(len, CLIENT.read(PATH).read_range_stream(0, SIZE)))


def bare_read() -> int:
    file = CLIENT.read(PATH)
    return sum(len(file.read_range(offset, REQUEST)) for offset in range(0, SIZE, REQUEST))


def bare_write() -> int:
    options = hdfs_native.WriteOptions(replication=int(HINTS["hdfs_replication"]))
    with CLIENT.create(PATH, options) as file:
        return sum(map(file.write, REQUESTS))


def read() -> int:
    fh = mpiloc.File.Open(MPI.COMM_WORLD, URL, MPI.MODE_RDONLY, MPI.Info.Create(HINTS))
    status = MPI.Status()
    total = 0
    # The ranks take turns, which is the pattern that a shared pointer makes.
    for offset in range(GROUP.rank * REQUEST, SIZE, GROUP.size * REQUEST):
        getattr(fh, WAY)(*([offset] if WAY == "Read_at" else []), BUFFER, status)
        if BUFFER[-1] - BUFFER[0] != len(BUFFER) - 1 or (WAY != "Read_shared" and BUFFER[0] != offset // 8):
            raise ValueError(f"wrong bytes at {offset}")
        total += status.Get_count()
    fh.Close()
    return total


def write() -> int:
    method, _, header = WAY.partition("+")
    amode = MPI.MODE_CREATE | (MPI.MODE_RDWR if header else MPI.MODE_WRONLY)
    fh = mpiloc.File.Open(MPI.COMM_WORLD, URL, amode, MPI.Info.Create(HINTS))
    # The header is wrong at first.
    CONTENT[0] -= bool(header)
    for number, piece in enumerate(np.split(CONTENT, SHARE // REQUEST)):
        getattr(fh, method)(*([GROUP.rank * SHARE + number * REQUEST] if "_at" in WAY else []), piece)
    if header:
        CONTENT[0] += 1
        fh.Write_at(GROUP.rank * SHARE, CONTENT[:64])
    fh.Close()
    return SHARE


def check_written() -> None:
    with mpiloc.open(URL) as file:
        for offset in range(0, SIZE, 1 << 24):
            if file.read(1 << 24) != np.arange(offset // 8, min(SIZE, offset + (1 << 24)) // 8).tobytes():
                raise ValueError(f"wrong bytes from {offset} on")


def seconds_of(move: Callable[[], int]) -> float:
    if "write" in WAY.lower():
        GROUP.from_root(lambda: Location.parse(URL).fs.remove(PATH))
    GROUP.barrier()
    began = time.perf_counter()
    results = GROUP.allgather((move(), time.perf_counter() - began))
    if sum(moved for moved, _ in results) != SIZE:
        raise ValueError("some bytes are missing")
    return max(seconds for _, seconds in results)


def main() -> None:
    bare: dict[str, Callable[[], int]] = {"bare-stream": bare_stream, "bare-read": bare_read, "bare-write": bare_write}
    move = bare.get(WAY) or (write if WAY.startswith("Write") else read)
    # Imports and first connections are start-up, for both clients.
    fs = Location.parse(URL).fs
    folder = posixpath.dirname(PATH)
    CLIENT.mkdirs(folder, create_parent=True)
    fs.stat("/")
    files = [entry for entry in fs.listdir(folder) if not entry.is_directory]
    GROUP.from_root(lambda: [fs.locate(entry, HostNames([])) for entry in files[:1]])
    import_module("mpiloc.file.api.hdfs_file")
    # As for the Java client, the first try does not count.
    seconds = [seconds_of(move) for _ in range(1 + TRIES)][1:]
    if GROUP.rank == 0:
        if "write" in WAY.lower():
            check_written()
        print(json.dumps({"seconds": min(seconds), "mean seconds": sum(seconds) / TRIES}))
    GROUP.barrier()


main()
