"""Rows that stay with the ranks."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from mpiloc.engine.batches import (
    coalesce,
    empty_batch,
    for_python,
    from_frames,
    is_packed,
    new_frame,
    python_rows,
    to_frame,
    unpacked,
)
from mpiloc.engine.budget import Budget
from mpiloc.engine.copying import copied
from mpiloc.engine.limits import head
from mpiloc.engine.options import DEFAULT_MEMORY
from mpiloc.engine.report.figures import Report
from mpiloc.engine.schemas import as_table, schema_of
from mpiloc.engine.spool import SpillArea, Spool
from mpiloc.formats.types import with_wide_indices
from mpiloc.kernels.packed import Shape, pack_batches
from mpiloc.kernels.python_values import python_dicts
from mpiloc.sizes import MIB

if TYPE_CHECKING:
    from mpi4py import MPI

    from mpiloc.comm.group import Group

SHOWN_ROWS = 5


class Result:
    """A job's rows, each rank's own in its memory, and on its disk beyond half of the job's budget.

    It can be the input of any number of jobs. Iterating over it gives this rank's rows, and is not collective. They are
    dicts if it `is_table`: if its job had named columns, or if it is a copy of tables, Arrow's among them.
    """

    def __init__(self, spool: Spool, comm: "MPI.Intracomm | None", report: Report, *, is_table: bool = False) -> None:
        self.spool = spool
        self.report = report
        self.is_table = is_table
        self._comm = comm

    @classmethod
    def of(cls, rows: Any, *, comm: "MPI.Intracomm | None" = None) -> Self:
        """Make an input of what each rank gives: Python's rows, or an Arrow table, batch or stream, or a list of those.

        A pandas or Polars frame is such a stream. The rows are copied. Not collective. Raise TypeError for a value
        that a row cannot hold, and for a string or a dict in the place of the rows.
        """
        if isinstance(rows, str | bytes | dict):
            raise TypeError(f"Result.of takes rows or an Arrow table, not {rows!r:.80}; put a single row in a list")
        budget = Budget(DEFAULT_MEMORY)
        tables = _tables_in(rows)
        spool = Spool(SpillArea(None), budget.result)
        batches = coalesce(_batches_of(tables), budget.batch) if tables else pack_batches(iter(rows), Shape.VALUES, MIB)
        for batch in batches:
            spool.put(batch)
        return cls(
            spool, comm, Report(placement="", seconds={"total": 0.0}, counters={}, ranks=[]), is_table=bool(tables)
        )

    def __iter__(self) -> Iterator[Any]:
        for batch in for_python(self.spool):
            yield from self.records(batch)

    def __repr__(self) -> str:
        """Of this rank's rows alone, so that one rank can print it."""
        typed = [schema for schema in self.spool.schemas[:1] if not is_packed(schema)]
        columns = "".join(f" ({', '.join(f'{field.name}: {field.type}' for field in schema)})" for schema in typed)
        rows = [f"\n  {row!r:.200}" for row in self._first_rows(SHOWN_ROWS)] + ["\n  ..."] * (
            self.spool.rows > SHOWN_ROWS
        )
        return (
            f"<Result with {self.spool.rows:,} row{'s' * (self.spool.rows != 1)} on this rank{columns}{''.join(rows)}>"
        )

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Give this rank's rows as Arrow batches. Not collective."""
        return map(unpacked, self.spool)

    def count(self) -> int:
        """Count the rows of all the ranks. Collective."""
        with closing(self._group()) as group:
            return sum(rows for (rows,) in group.allgather_ints(self.spool.rows))

    def gather(self, *, everywhere: bool = False) -> list[Any]:
        """Give rank 0 all the rows, in the order of the ranks; the others get none, unless `everywhere`. Collective.

        The rows travel as pickles, and must all fit the receiver's memory.
        """
        with closing(self._group()) as group:
            return _collected(group, lambda: list(self), everywhere)

    def head(self, count: int = 10, *, everywhere: bool = False) -> list[Any]:
        """Like `gather`, but only the first rows move. Collective."""
        with closing(self._group()) as group:
            before = sum(rows for (rows,) in group.allgather_ints(self.spool.rows)[: group.rank])
            return _collected(group, lambda: self._first_rows(max(0, count - before)), everywhere)

    def to_arrow(self, *, everywhere: bool = False) -> pa.Table:
        """Like `gather`, but as an Arrow table, which on the other ranks has the columns and no row. Collective.

        Raise MpilocError on all the ranks if the values of a column have no type in common.
        """
        with closing(self._group()) as group:
            schema = schema_of(self.spool, group)
            with group.sharing_errors():
                own = b"".join(map(to_frame, filter(len, as_table(self.spool, schema))))
            frames = group.exchange(dict.fromkeys(range(group.size if everywhere else 1), pa.py_buffer(own)), new_frame)
        return pa.Table.from_batches(
            [batch for each in frames.values() for batch in from_frames(each, len(each))], schema
        )

    def records(self, batch: pa.RecordBatch) -> list[Any]:
        """Give a batch's rows as a per-record map gets them."""
        return python_dicts(batch) if self.is_table and not is_packed(batch) else python_rows(batch.columns)

    def _first_rows(self, count: int) -> list[Any]:
        return [row for batch in head(self.spool, count) for row in self.records(batch)]

    def _group(self) -> "Group":
        from mpi4py import MPI

        from mpiloc.comm.group import Group

        return Group(MPI.COMM_WORLD if self._comm is None else self._comm)


def _tables_in(data: Any) -> list[Any]:
    """Arrow's columns are streams too, but they are taken as values."""
    items = data if isinstance(data, list | tuple) else [data]
    return (
        list(items)
        if all(
            hasattr(each, "__arrow_c_stream__")
            and getattr(each, "ndim", 2) == 2
            and not isinstance(each, pa.ChunkedArray)
            for each in items
        )
        else []
    )


def _batches_of(tables: Iterable[Any]) -> Iterator[pa.RecordBatch]:
    for stream in map(pa.RecordBatchReader.from_stream, tables):
        fields = [field.with_type(with_wide_indices(field.type)) for field in stream.schema]
        schema = pa.schema(fields, stream.schema.metadata)
        yield empty_batch(schema)
        yield from (batch if batch.schema == schema else batch.cast(schema) for batch in copied(stream))


def _collected(group: "Group", make_rows: Callable[[], list[Any]], everywhere: bool) -> list[Any]:
    with group.sharing_errors():
        own_rows = make_rows()
    return [row for rows in (group.allgather if everywhere else group.gather)(own_rows) for row in rows]
