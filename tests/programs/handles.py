"""Opens files through the connector, on any storage, with small blocks."""

from random import Random

from mpi4py import MPI

from mpiloc import File

COMM = MPI.COMM_WORLD
RANK, RANKS = COMM.rank, COMM.size
DATA = Random(1).randbytes(20_000)
WRITE = MPI.MODE_WRONLY | MPI.MODE_CREATE
UPDATE = MPI.MODE_RDWR | MPI.MODE_CREATE
UNSUPPORTED = MPI.ERR_UNSUPPORTED_OPERATION


def opened(location, amode=MPI.MODE_RDONLY, comm=COMM, **hints):
    info = MPI.Info.Create({"hdfs_blocksize": "4096"} | {name: str(value) for name, value in hints.items()})
    if location.scheme == "hdfs":
        return File.Open(comm, str(location), amode, info)
    return File._open_with_connector(comm, location, amode, info)
