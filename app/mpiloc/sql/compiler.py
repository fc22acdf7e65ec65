"""From a user's query to the engine's stages. Rank 0 has DuckDB optimise it, and every rank then cuts it alike."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from mpiloc.engine.budget import Budget
from mpiloc.engine.inputs import Request, Site
from mpiloc.engine.plan import Identity, Outcome, Plan, PlanBuilder, Stage
from mpiloc.engine.result import Result
from mpiloc.formats import duck
from mpiloc.formats.base import Format
from mpiloc.kernels.columns import nullable_array
from mpiloc.sql import syntax
from mpiloc.sql.columns import Columns
from mpiloc.sql.database import Database
from mpiloc.sql.distribution import Distributor
from mpiloc.sql.fragments import Cutter
from mpiloc.sql.relations import Expression, Selection, TableScan, Uncut
from mpiloc.sql.sources import Query, Source, all_within, definition_of, formats_in
from mpiloc.sql.tables import Table
from mpiloc.sql.translation import Translator
from mpiloc.sql.views import View, Views, table_name, with_clause

# The bytes of a stand-in and the types of its columns, by what it was made of.
_stand_ins: dict[object, tuple[bytes, list[str]]] = {}
_REMEMBERED_STAND_INS = 100


class _Optimised(NamedTuple):
    selection: Selection
    types: Mapping[str, str]
    schema: pa.Schema


@dataclass
class Compiled:
    """A query that is ready to be cut."""

    site: Site
    database: Database
    tables: Sequence[Table]
    optimised: _Optimised
    _is_checked: bool = field(default=False, init=False)

    @property
    def schema(self) -> pa.Schema:
        return self.optimised.schema

    def last_stage(self, builder: PlanBuilder) -> Stage:
        """Add its other stages to the plan, and give the one that makes its rows. The first call is collective."""
        group = self.site.group
        cutter = Cutter(builder, self.database, self.optimised.types, group.size)
        distributor = Distributor(cutter, self.tables, self.site.options.join)
        stage = distributor.last_stage(self.optimised.selection, self.schema)
        if not self._is_checked:
            self._is_checked = True
            with group.sharing_errors():
                if group.rank == 0:
                    for read in distributor.table_reads:
                        read.table.check_columns(read.fields.names)
        return stage


class Compiler:
    """All is collective, and raises a mistake on all the ranks. `budget` is DuckDB's and its exchanges'."""

    def __init__(self, site: Site, budget: Budget) -> None:
        self._site = site
        self._database = Database(site, budget)

    def compile(self, source: Source, then: Callable[[View], View] = lambda view: view) -> Compiled:
        """`then` may make a further query of the source's rows."""
        leaves = {id(each): each for each in all_within([source]) if isinstance(each, Format | Result)}
        tables = [Table.of(leaf, self._site) for leaf in leaves.values()]
        numbers = {key: number for number, key in enumerate(leaves)}
        return self._compiled(tables, numbers, lambda views: then(views.of(source)))

    def compile_on(self, table: Table, then: Callable[[View], View]) -> Compiled:
        return self._compiled([table], {}, lambda views: then(views.of_table(0)))

    def _compiled(
        self, tables: Sequence[Table], numbers: Mapping[int, int], view_of: Callable[[Views], View]
    ) -> Compiled:
        def optimise() -> _Optimised:
            with duck.translated_errors(), tempfile.TemporaryDirectory(dir=self._database.directory) as directory:
                return _Optimiser(self._database, tables, Path(directory)).optimise(numbers, view_of)

        return Compiled(self._site, self._database, tables, self._site.group.from_root(optimise))


class _Optimiser:
    """DuckDB plans on a stand-in for each table: a tiny Parquet file, which it is told has the table's rows."""

    def __init__(self, database: Database, tables: Sequence[Table], directory: Path) -> None:
        self._database = database
        self._connection = database.connection
        self._tables = tables
        self._paths = [str(directory / f"{number}.parquet") for number in range(len(tables))]
        self._columns = Columns(self._connection)
        self._table_types = [self._write_stand_in(table, path) for table, path in zip(tables, self._paths, strict=True)]

    def optimise(self, numbers: Mapping[int, int], view_of: Callable[[Views], View]) -> _Optimised:
        definitions = with_clause([self._definition(number) for number in range(len(self._tables))])
        views = Views(self._connection, self._tables, numbers, definitions)
        view = view_of(views)
        query = f"{definitions} {view.sql}"
        try:
            text = self._database.optimised(query, views.parameters)
            plan = syntax.parse(self._connection, syntax.without_nul(text))
            selection = Translator(self._columns, self._scan_at, self._pruned).translate(plan)
        except syntax.Unsupported as reason:
            selection = self._uncut(query, view, views, str(reason))
        except (
            duckdb.NotImplementedException,
            duckdb.BinderException,
            duckdb.ParserException,
            duckdb.CatalogException,
        ):
            selection = self._uncut(query, view, views, "DuckDB cannot write its plan as SQL")
        return _Optimised(selection, self._columns.types, view.schema)

    def _write_stand_in(self, table: Table, path: str) -> list[str]:
        """Give the types in which SQL sees the table's columns."""
        types = tuple(map(duck.carrier_type, table.sql_schema.types))
        spans = tuple(map(table.span_of, table.sql_schema.names))
        if (types, spans) not in _stand_ins:
            if len(_stand_ins) > _REMEMBERED_STAND_INS:
                _stand_ins.clear()
            rows = pa.RecordBatch.from_arrays(list(map(_column_with, spans, types)), duck.numbered(len(types)))
            self._connection.from_arrow(duck.Stream(rows.schema, lambda: [rows])).to_parquet(path)
            found = self._connection.read_parquet(path, hive_partitioning=False).types
            _stand_ins[types, spans] = Path(path).read_bytes(), list(map(str, found))
        content, sql_types = _stand_ins[types, spans]
        Path(path).write_bytes(content)
        return sql_types

    def _definition(self, number: int) -> str:
        settings = f"hive_partitioning = false, explicit_cardinality = {max(1, int(self._tables[number].rows))}"
        path = duck.literal(self._paths[number])
        return f"{table_name(number)} AS NOT MATERIALIZED (FROM read_parquet({path}, {settings}))"

    def _scan_at(self, path: str) -> TableScan | None:
        if path not in self._paths:
            return None
        number = self._paths.index(path)
        table = self._tables[number]
        names = map(self._columns.add, table.sql_schema.names, self._table_types[number])
        return TableScan(number, {name: at for at, name in enumerate(names)}, table.size)

    def _pruned(self, scan: TableScan, conditions: Sequence[Expression]) -> TableScan:
        return self._tables[scan.table].pruned(scan, conditions, self._database.zone)

    def _uncut(self, query: str, view: View, views: Views, reason: str) -> Selection:
        described = self._connection.execute(f"DESCRIBE {query}", views.parameters).fetchall()
        columns = [self._columns.add(name, row[1]) for name, row in zip(view.schema.names, described, strict=True)]
        scans = filter(None, map(self._scan_at, self._paths))
        tables = {table_name(scan.table): Selection(scan, list(scan.columns)) for scan in scans}
        return Selection(Uncut(view.sql, views.parameters, tables, columns, reason), columns)


def _column_with(span: tuple[int, int] | None, kind: pa.DataType) -> pa.Array:
    """DuckDB orders joins by how many values their keys can have, which it takes from the least and the greatest."""
    if span is None:
        return pa.nulls(3, kind)
    values = np.array([*span, 0], f"{'u' if pa.types.is_unsigned_integer(kind) else 'i'}{kind.byte_width}")
    return nullable_array(kind, values, bytes([1, 1, 0]))


def request_for(query: Query) -> Request:
    def plan(site: Site) -> Plan:
        return _plan_of(Compiler(site, site.budget).compile(query), ())

    return Request(formats_in([query]), plan, Identity(None, definition_of([query])), is_table=True)


def _plan_of(compiled: Compiled, outcomes: Sequence[Outcome]) -> Plan:
    builder = PlanBuilder(outcomes)
    builder.add(compiled.last_stage(builder))
    return Plan(builder.stages, partial(_plan_of, compiled))
