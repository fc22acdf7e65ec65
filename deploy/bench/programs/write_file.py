"""write_file.py SOURCE TARGET ROW: copies through `mpiloc.File`. The ranks take turns at writing rows of ROW bytes."""

import os
import sys

from mpiloc.cli.hosts import default_hostfile
from mpiloc.cli.launch import start_ranks


def copy(source: str, target: str, row: int) -> None:
    from mpi4py import MPI

    import mpiloc

    comm = MPI.COMM_WORLD
    try:
        writer = mpiloc.File.Open(comm, target, MPI.MODE_WRONLY | MPI.MODE_CREATE)
        reader = mpiloc.File.Open(comm, source)
        size = reader.Get_size()
        for offset in range(comm.rank * row, size, comm.size * row):
            buffer = bytearray(min(row, size - offset))
            reader.Read_at(offset, buffer)
            writer.Write_at(offset, buffer)
        reader.Close()
        writer.Close()
    except MPI.Exception as error:
        sys.exit(str(error))


if "PMI_RANK" in os.environ:
    copy(sys.argv[1], sys.argv[2], int(sys.argv[3]))
else:
    # Unlike a bare mpiexec, this notices a host that is lost before Open or after Close.
    sys.exit(start_ranks([sys.executable, *sys.argv], None, default_hostfile()))
