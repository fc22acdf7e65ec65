"""The inputs of a stage's query. Each has a name there, and gives the SELECT that defines it for one run."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from mpiloc.engine.batches import Batches
from mpiloc.engine.plan import Input, Received, RowsOf, Scan
from mpiloc.engine.scheduling.scanning import Splits
from mpiloc.engine.scheduling.tasks import Task
from mpiloc.engine.schemas import as_table
from mpiloc.formats import duck
from mpiloc.formats.tables.base import TableFormat
from mpiloc.formats.tables.filters import Column
from mpiloc.formats.tables.parquet import ParquetFiles
from mpiloc.formats.types import cast_batch, plain_type
from mpiloc.kernels.columns import fixed_width_array
from mpiloc.sql.database import Database
from mpiloc.sql.tables import Table

# The columns that DuckDB adds to those of a Parquet file.
_VIRTUAL_COLUMNS = {"file_index", "file_row_number", "filename"}


class Definition(NamedTuple):
    select: str
    parameters: Mapping[str, Any] = {}


def select_list(items: Sequence[str]) -> str:
    return ", ".join(items) or "TRUE AS nothing"


def _empty(types: Mapping[str, str]) -> Definition:
    return Definition(
        f"SELECT {select_list([f'CAST(NULL AS {kind}) AS {name}' for name, kind in types.items()])} LIMIT 0"
    )


def _casts(values: Sequence[str], types: Mapping[str, str]) -> str:
    return select_list(
        [f"CAST({value} AS {kind}) AS {name}" for value, (name, kind) in zip(values, types.items(), strict=True)]
    )


@dataclass(frozen=True, eq=False)
class ExchangeRead:
    """`identity` tells what made the rows, and is None if a later run may make others."""

    name: str
    source: Received
    types: Mapping[str, str]
    identity: str | None

    @contextmanager
    def defined(self, database: Database, rows_of: RowsOf) -> Iterator[Definition]:
        first = next(rows_of(self.source), None)
        if first is None:
            yield _empty(self.types)
            return
        with database.streaming(f"{self.name}_rows", first.schema, lambda: rows_of(self.source)):
            yield Definition(f"SELECT {_casts(list(self.types), self.types)} FROM {self.name}_rows")


@dataclass(frozen=True, eq=False)
class TableRead:
    """`types` has a column for each of the table's `fields`.

    If it `has_positions`, three more follow that give the rows' order: the file, the split, and the row within that.
    """

    name: str
    source: Input
    table: Table
    fields: pa.Schema
    types: Mapping[str, str]
    has_positions: bool
    identity: str | None

    def groups_of(self, tasks: Sequence[Task]) -> list[list[Task]]:
        """Divide tasks among runs, each of whose files have one schema."""
        details = self._parquet_files
        groups: dict[int, list[Task]] = {}
        for task in tasks:
            groups.setdefault(details.schema_numbers.get(task.file.url, 0) if details else 0, []).append(task)
        return list(groups.values())

    @contextmanager
    def defined(self, database: Database, rows_of: RowsOf) -> Iterator[Definition]:
        """A scan has no rows but in the runs of its own splits."""
        source = self.source
        if isinstance(source, Scan):
            yield _empty(self.types)
            return
        with self._streamed(
            database, lambda: self._carried(as_table(rows_of(source), self.fields), database.rank, 0)
        ) as select:
            yield select

    @contextmanager
    def defined_by(self, database: Database, splits: Splits, tasks: Sequence[Task]) -> Iterator[Definition]:
        """For one of the `groups_of` some tasks."""
        if self._parquet_files:
            with database.files.showing(splits, tasks, self._stored_names, database.threads, database.guarded) as paths:
                definition = self._decoded_by_duckdb(database, tasks, paths)
                if definition:
                    yield definition
                    return

        def batches() -> Batches:
            for task in filter(splits.claim, tasks):
                with splits.opened(task) as split:
                    typed = (cast_batch(batch, self.fields) for batch in splits.batches(task, split))
                    yield from self._carried(typed, task.split.file, task.split.offset)

        with self._streamed(database, batches) as select:
            yield select

    @property
    def _parquet_files(self) -> ParquetFiles | None:
        files = self.table.files
        return files.details if files and isinstance(files.details, ParquetFiles) else None

    @property
    def _format(self) -> TableFormat:
        assert isinstance(self.source, Scan) and isinstance(self.source.format, TableFormat)
        return self.source.format

    @property
    def _stored_names(self) -> list[str]:
        condition = self._format.filter
        return list(dict.fromkeys([*self.fields.names, *(condition.columns if condition else ())]))

    @contextmanager
    def _streamed(self, database: Database, batches: Any) -> Iterator[Definition]:
        types = [*map(duck.carrier_type, self.fields.types), *[pa.int64()] * 3 * self.has_positions] or [pa.null()]
        names = duck.numbered(len(types))
        with database.streaming(f"{self.name}_rows", pa.schema(zip(names, types, strict=True)), batches):
            yield Definition(f"SELECT {_casts(names[: len(self.types)], self.types)} FROM {self.name}_rows")

    def _carried(self, batches: Batches, file: int, offset: int) -> Batches:
        start = 0
        for batch in filter(len, batches):
            columns = list(map(duck.carried, batch.columns))
            if self.has_positions:
                positions = np.full(len(batch), file), np.full(len(batch), offset), np.arange(start, start + len(batch))
                columns += [fixed_width_array(pa.int64(), each.data.cast("B")) for each in positions]
            start += len(batch)
            columns = columns or [pa.nulls(len(batch))]
            yield pa.RecordBatch.from_arrays(columns, duck.numbered(len(columns)))

    def _decoded_by_duckdb(self, database: Database, tasks: Sequence[Task], paths: list[str]) -> Definition | None:
        """Give None if DuckDB would read a column otherwise than Arrow does, or has no type for it."""
        details = self._parquet_files
        table = self.table.files
        assert details and table
        stored = details.schemas[details.schema_numbers.get(tasks[0].file.url, 0)]
        if stored is None or not len(stored) or _VIRTUAL_COLUMNS & {name.lower() for name in stored.names}:
            return None
        places = {table.spellings.get(name, name): at for at, name in enumerate(stored.names)}
        types_in_file = cache(partial(_types_in_file, database, paths[0]))
        known_types = dict(zip(self.fields.names, self.types.values(), strict=False))
        parameters: dict[str, Any] = {"paths": paths}

        def for_each_file(values: list[Any]) -> str:
            parameters[name := f"files_{len(parameters)}"] = values
            return f"(${name})[CAST(file_index AS BIGINT) + 1]"

        columns = {}
        for name in self._stored_names:
            kind = plain_type(table.field(name).type)
            wanted = known_types.get(name) or duck.sql_type(kind)
            if name not in places:
                constants = table.partition_values([name], [task.file.url for task in tasks])[name]
                if pa.types.is_temporal(kind):
                    constants = constants.cast(pa.string())
                value = for_each_file(constants.to_pylist())
            elif _is_read_alike(plain_type(stored.field(places[name]).type), kind) or (
                plain_type(stored.field(places[name]).type) == kind and types_in_file().get(places[name]) == wanted
            ):
                value = f"c{places[name]}"
            else:
                return None
            columns[name] = Column(f"CAST({value} AS {wanted})", kind)
        values = [columns[name].sql for name in self.fields.names]
        if self.has_positions:
            files, offsets = zip(*(task.split[:2] for task in tasks), strict=True)
            values += [for_each_file(list(files)), for_each_file(list(offsets)), "file_row_number"]
        origin = f"read_parquet($paths, hive_partitioning = false) AS files({', '.join(duck.numbered(len(stored)))})"
        condition = self._format.filter.sql(columns) if self._format.filter else "TRUE"
        select = f"SELECT {_casts(values, self.types)} FROM {origin} WHERE {condition}"
        return Definition(select, {name: value for name, value in parameters.items() if _names_in(select, name)})


Read = ExchangeRead | TableRead


def _names_in(select: str, parameter: str) -> bool:
    return any(f"${parameter}{end}" in select for end in "),")


def _types_in_file(database: Database, path: str) -> dict[int, str]:
    try:
        types = database.connection.sql(f"FROM read_parquet({duck.literal(path)}, hive_partitioning = false)").types
    except duckdb.Error:
        # Arrow will read the file, or say what is wrong with it.
        return {}
    return dict(enumerate(map(str, types)))


def _is_read_alike(stored: pa.DataType, wanted: pa.DataType) -> bool:
    """For the types on which all readers agree. A wider one of the same kind holds every value."""
    if stored == wanted and stored in (pa.bool_(), pa.string(), pa.date32()):
        return True
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal128)
    return any(is_kind(stored) and is_kind(wanted) for is_kind in kinds)
