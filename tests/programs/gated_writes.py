"""gated_writes.py all|shared GATE FOLDER: writes in every way at once, or one shared file, and waits at the gate."""

import sys
from concurrent.futures import ThreadPoolExecutor
from random import Random

from gate import wait_at
from mpi4py import MPI
from resident import WORLD, load, names_in, store

import mpiloc
from mpiloc.apps.copy import copy_in_parallel
from mpiloc.storage import Location

WHAT, GATE, FOLDER = sys.argv[1], sys.argv[2], Location.parse(sys.argv[3])
DATA, BLOCK, THIRD = Random(1).randbytes(3_000_000), 1 << 19, 1_000_000
WRITE = MPI.MODE_WRONLY | MPI.MODE_CREATE


def file_object(url, mode):
    file = mpiloc.open(url, mode, block_size=BLOCK)
    return file.write, file.close


def mpi_file(url, mode):
    hints = MPI.Info.Create({"write_mode": mode, "hdfs_blocksize": str(BLOCK)})
    fh = mpiloc.File.Open(MPI.COMM_SELF, url, WRITE, hints)
    return fh.Write, fh.Close


def begin(mode, name, length):
    """Write so many bytes, and give a function that writes the rest."""
    start = THIRD * (mode == "ab")
    write, close = (mpi_file if mode.isupper() else file_object)(str(FOLDER / f"{mode}-{name}"), mode)
    write(DATA[start : start + length])
    return lambda: (write(DATA[start + length :]), close())


def write_in_every_way():
    """Rank 2's DataNode is the one that fails, and it heads each pipeline of that rank."""
    for name, data in (("source", DATA), ("ab-before", DATA[:THIRD]), ("ab-after", DATA[:THIRD])):
        store(FOLDER / name, data, block_size=BLOCK)
    modes = ["wb", "w+b", "ab", "WRITE_ON_CLOSE", "HFLUSH"] if WORLD.rank == 2 else []
    rests = [begin(mode, "before", THIRD) for mode in modes] + [begin(mode, "after", 0) for mode in modes]
    wait_at(GATE)
    with ThreadPoolExecutor(8) as pool:
        outcomes = [pool.submit(rest) for rest in rests]
        copy_in_parallel(str(FOLDER / "source"), str(FOLDER / "copy"), block_size=BLOCK)
    for outcome in outcomes:
        outcome.result()
    WORLD.barrier()
    if WORLD.rank == 0:
        names = [name for name in names_in(FOLDER) if name != "source"]
        assert [name for name in names if load(FOLDER / name) != DATA] == []
        print(len(names), "files are whole")


def write_shared_file():
    fh = mpiloc.File.Open(MPI.COMM_WORLD, str(FOLDER / "shared"), WRITE)
    fh.Write_at(WORLD.rank * THIRD, DATA[:THIRD])
    wait_at(GATE)
    fh.Close()


write_in_every_way() if WHAT == "all" else write_shared_file()
