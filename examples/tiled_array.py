"""Each rank writes its tile of a 2-D array into one file, and reads it back.

mpiexec -n 8 python tiled_array.py hdfs:///arrays/grid.f64
"""

import sys

import numpy as np
from mpi4py import MPI

import mpiloc

comm = MPI.COMM_WORLD
grid = MPI.Compute_dims(comm.size, 2)
tile_shape = [240, 360]
shape = [tile * count for tile, count in zip(tile_shape, grid, strict=True)]
corner = [tile * place for tile, place in zip(tile_shape, divmod(comm.rank, grid[1]), strict=True)]


def values(start: list[int], size: list[int]) -> np.ndarray:
    """Each cell holds its own place in the whole array."""
    rows, columns = np.indices(size, dtype=np.float64)
    return np.asarray((rows + start[0]) * shape[1] + columns + start[1])


tile = MPI.DOUBLE.Create_subarray(shape, tile_shape, corner).Commit()
fh = mpiloc.File.Open(comm, sys.argv[1], MPI.MODE_WRONLY | MPI.MODE_CREATE)
fh.Set_size(0)
fh.Set_view(0, MPI.DOUBLE, tile)
fh.Write_all(values(corner, tile_shape))
fh.Close()

read_back = np.empty(tile_shape)
fh = mpiloc.File.Open(comm, sys.argv[1], MPI.MODE_RDONLY)
fh.Set_view(0, MPI.DOUBLE, tile)
fh.Read_all(read_back)
fh.Close()
tile.Free()

if not comm.allreduce(np.array_equal(read_back, values(corner, tile_shape)), MPI.LAND):
    sys.exit("The tiles differ.")
if comm.rank == 0:
    print(f"{comm.size} tiles of a {shape[0]} x {shape[1]} array came back unchanged")
