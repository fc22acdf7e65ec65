"""The operators of a query's stages."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, ClassVar

import pyarrow as pa

from mpiloc.engine.batches import Batches
from mpiloc.engine.plan import Operator, RowsOf, Scan, Steps
from mpiloc.engine.scheduling.scanning import Splits
from mpiloc.formats import duck
from mpiloc.sizes import MIB
from mpiloc.sql.database import Database
from mpiloc.sql.reads import Definition, Read, TableRead
from mpiloc.sql.views import with_clause


@dataclass(eq=False)
class Select(Operator):
    """`reads` has one for each of the stage's inputs. A query with scans is run for some of their splits at a time.

    The last stage has a `schema`, to which its columns are cast.
    """

    scans_many_splits: ClassVar[bool] = True
    # DuckDB scans so much in about the time that another rank needs to connect, and to build its hash tables.
    least_gain_bytes: ClassVar[int] = 16 * MIB
    least_split: ClassVar[int] = 16 * MIB
    has_fixed_columns: ClassVar[bool] = True

    database: Database
    sql: str
    parameters: Mapping[str, Any]
    reads: Sequence[Read]
    steps: Sequence[str]
    batch_rows: int
    schema: pa.Schema | None

    def describe(self) -> Sequence[str]:
        return self.steps

    def scan(self, splits: Splits, rows_of: RowsOf) -> Steps:
        # An aggregate of no rows has one, and a sink must learn the columns.
        if not splits.tasks and (self.database.rank == 0 or self.schema is not None):
            yield from self._run(rows_of, {})
        for number, read in enumerate(self.reads):
            if isinstance(read, TableRead):
                for tasks in read.groups_of([task for task in splits.tasks if task.source == number]):
                    with read.defined_by(self.database, splits, tasks) as definition:
                        yield from self._run(rows_of, {read.name: definition})

    def rest(self, rows_of: RowsOf) -> Steps:
        if not any(isinstance(read.source, Scan) for read in self.reads):
            yield from self._run(rows_of, {})

    def _run(self, rows_of: RowsOf, given: Mapping[str, Definition]) -> Batches:
        with ExitStack() as opened:
            definitions = {
                read.name: given.get(read.name) or opened.enter_context(read.defined(self.database, rows_of))
                for read in self.reads
            }
            tables = [f"{name} AS NOT MATERIALIZED ({each.select})" for name, each in definitions.items()]
            parameters = dict(self.parameters)
            for definition in definitions.values():
                parameters.update(definition.parameters)
            query = f"{with_clause(tables)} {self.sql}"
            batches = self.database.rows(query, parameters, self.batch_rows, is_output=self.schema is not None)
            opened.callback(batches.close)  # type: ignore[attr-defined]
            yield from filter(len, batches) if self.schema is None else map(self._in_schema, batches)

    def _in_schema(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        assert self.schema is not None
        return pa.RecordBatch.from_arrays(list(map(duck.restored, batch.columns, self.schema)), schema=self.schema)


@dataclass(eq=False)
class Copy(Operator):
    """Hands on the rows of an exchange as they are."""

    has_fixed_columns: ClassVar[bool] = True

    read: Read

    def describe(self) -> Sequence[str]:
        return []

    def rest(self, rows_of: RowsOf) -> Steps:
        assert not isinstance(self.read.source, Scan)
        return rows_of(self.read.source)
