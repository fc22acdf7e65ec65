"""Clusters the rows of a two-dimensional array by Lloyd's algorithm: mpiexec python kmeans.py POINTS.npy K CENTRES.npy

Each round is a job. It reads the points where their blocks are, and shuffles only one sum for each centre.
"""

import sys
from collections.abc import Iterator
from typing import cast

import numpy as np
import pyarrow as pa
from mpi4py import MPI
from numpy.typing import NDArray

import mpiloc

MOST_ROUNDS = 100
Floats = NDArray[np.float64]


def improved(centres: Floats, points: mpiloc.Format) -> Floats:
    def sums_by_nearest_centre(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        rows = np.asarray(cast(pa.ListArray, batch["row"]).flatten(), np.float64).reshape(len(batch), -1)
        nearest = ((centres**2).sum(axis=1) - 2 * rows @ centres.T).argmin(axis=1)
        # A last column of ones counts the points.
        sums = [np.bincount(nearest, column, len(centres)) for column in (*rows.T, np.ones(len(rows)))]
        yield pa.record_batch({"cell": np.arange(np.size(sums)), "sum": np.transpose(sums).ravel()})

    totals = mpiloc.Job(map_batch=sums_by_nearest_centre, reduce=mpiloc.SUM).run(points, progress=False)
    cells = np.reshape([total for _, total in sorted(totals.gather(everywhere=True))], (len(centres), -1))
    # A centre that has no point stays where it is.
    moved: Floats = np.divide(cells[:, :-1], cells[:, -1:], out=centres.copy(), where=cells[:, -1:] > 0)
    return moved


def first_rows(path: str, count: int) -> Floats:
    with mpiloc.open(path) as file:
        np.lib.format.read_magic(file)
        shape, is_fortran, kind = np.lib.format.read_array_header_1_0(file)
        if len(shape) != 2 or is_fortran or shape[0] < count:
            sys.exit(f"{path} needs two dimensions in C's order, and {count} rows or more")
        return np.frombuffer(file.read(count * shape[1] * kind.itemsize), kind).reshape(count, -1).astype(float)


centres = first_rows(sys.argv[1], int(sys.argv[2]))
for _ in range(MOST_ROUNDS):
    before = centres
    centres = improved(centres, mpiloc.npy(sys.argv[1]))
    if np.allclose(centres, before):
        break
if MPI.COMM_WORLD.rank == 0:
    with mpiloc.open(sys.argv[3], "wb") as output:
        np.save(output, centres)
