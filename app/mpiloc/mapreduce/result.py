"""Rows that stay with the ranks."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from mpiloc.kernels.packed import Shape, pack_batches
from mpiloc.mapreduce.batches import for_python, python_rows, unpacked
from mpiloc.mapreduce.budget import Budget
from mpiloc.mapreduce.options import DEFAULT_MEMORY
from mpiloc.mapreduce.report.figures import Report
from mpiloc.mapreduce.spool import SpillArea, Spool
from mpiloc.sizes import MIB

if TYPE_CHECKING:
    from mpi4py import MPI

    from mpiloc.comm.group import Group


class Result:
    """A job's rows, each rank's own in its memory, and on its disk beyond half of the job's budget.

    It can be the input of any number of jobs. Iterating over it gives this rank's rows, and is not collective.
    """

    def __init__(self, spool: Spool, comm: "MPI.Intracomm | None", report: Report) -> None:
        self.spool = spool
        self.report = report
        self._comm = comm

    @classmethod
    def of(cls, rows: Iterable[Any], *, comm: "MPI.Intracomm | None" = None) -> Self:
        """Make an input of the rows that each rank gives. Not collective."""
        spool = Spool(SpillArea(None), Budget(DEFAULT_MEMORY).result)
        for batch in pack_batches(iter(rows), Shape.VALUES, MIB):
            spool.put(batch)
        return cls(spool, comm, Report(placement="", seconds={"total": 0.0}, counters={}, ranks=[]))

    def __iter__(self) -> Iterator[Any]:
        for batch in for_python(self.spool):
            yield from self.records(batch)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Give this rank's rows as Arrow batches. Not collective."""
        return map(unpacked, self.spool)

    def count(self) -> int:
        """Count the rows of all the ranks. Collective."""
        with closing(self._group()) as group:
            return sum(rows for (rows,) in group.allgather_ints(self.spool.rows))

    def gather(self, *, everywhere: bool = False) -> list[Any]:
        """Give rank 0 all the rows, in the order of the ranks; the others get none, unless `everywhere`. Collective."""
        with closing(self._group()) as group:
            return [row for rows in (group.allgather if everywhere else group.gather)(list(self)) for row in rows]

    @staticmethod
    def records(batch: pa.RecordBatch) -> list[Any]:
        return python_rows(batch.columns)

    def _group(self) -> "Group":
        from mpi4py import MPI

        from mpiloc.comm.group import Group

        return Group(MPI.COMM_WORLD if self._comm is None else self._comm)
