"""write_file.py SOURCE TARGET ROW: copies through MPI-IO, under `mpiloc exec`.

The ranks take turns at writing rows of ROW bytes. The first bytes are wrong until the last rank has mended them.
"""

import sys

from mpi4py import MPI

HEADER_BYTES = 100


def copy(source: str, target: str, row: int) -> None:
    comm = MPI.COMM_WORLD
    writer = MPI.File.Open(comm, target, MPI.MODE_RDWR | MPI.MODE_CREATE)
    reader = MPI.File.Open(comm, source)
    size = reader.Get_size()
    for offset in range(comm.rank * row, size, comm.size * row):
        buffer = bytearray(min(row, size - offset))
        reader.Read_at(offset, buffer)
        if offset == 0:
            buffer[:HEADER_BYTES] = buffer[:HEADER_BYTES][::-1]
        writer.Write_at(offset, buffer)
    reader.Close()
    if comm.rank == comm.size - 1:
        writer.Read_at(0, header := bytearray(HEADER_BYTES))
        writer.Write_at(0, header[::-1])
    writer.Close()


try:
    copy(sys.argv[1], sys.argv[2], int(sys.argv[3]))
except MPI.Exception as error:
    sys.exit(str(error))
