"""What a query reads: files, the rows of an earlier job, or those of an earlier stage, each with one schema."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa

from mpiloc.engine.inputs import Site
from mpiloc.engine.plan import Held, Input, Scan
from mpiloc.engine.result import Result
from mpiloc.engine.schemas import schema_of
from mpiloc.formats import duck
from mpiloc.formats.base import Format
from mpiloc.formats.split_file import look_into
from mpiloc.formats.tables import table as files
from mpiloc.formats.tables.base import known_table
from mpiloc.formats.tables.parquet import ParquetFiles
from mpiloc.formats.types import plain_type
from mpiloc.sql.relations import Expression, TableScan

# A guess for the size of a value in text.
_TEXT_BYTES_A_VALUE = 8
# SQL has no table without columns.
NO_COLUMNS = pa.schema({"value": pa.null()})


@dataclass(frozen=True)
class Table:
    """`rows` is exact, or else an estimate. The schema is empty if there is no row to tell it by."""

    source: Input
    schema: pa.Schema
    size: int
    rows: float
    is_counted: bool

    @classmethod
    def of(cls, source: Format | Result, site: Site) -> Self:
        """Collective. An error is raised on all the ranks."""
        group = site.group
        if isinstance(source, Result):
            rows, sizes = zip(*group.allgather_ints(source.spool.rows, source.spool.bytes), strict=True)
            return cls(Held(source.spool), plain_schema(schema_of(source.spool, group)), sum(sizes), sum(rows), True)
        scan = site.scan_of(source)
        known = known_table(source, scan.survey)
        if known:
            schema = pa.schema(map(known.field, known.read_names))
        else:
            schema = group.from_root(lambda: _first_schema(scan))
        if known and isinstance(known.details, ParquetFiles):
            return cls(scan, plain_schema(schema), scan.size, scan.size * known.details.rows_a_byte, True)
        values = len(known.names if known else schema)
        return cls(scan, plain_schema(schema), scan.size, scan.size / (1 + _TEXT_BYTES_A_VALUE * values), False)

    @property
    def sql_schema(self) -> pa.Schema:
        return self.schema if len(self.schema) else NO_COLUMNS

    @property
    def files(self) -> files.Table | None:
        return known_table(self.source.format, self.source.survey) if isinstance(self.source, Scan) else None

    def span_of(self, name: str) -> tuple[int, int] | None:
        """Give some small and some great value of an integer column, if the files' footers tell."""
        details = self.files.details if self.files else None
        is_known = isinstance(details, ParquetFiles) and pa.types.is_integer(self.schema.field(name).type)
        return details.spans.get(name) if details and is_known else None

    def input_for(self, scan: TableScan, names: Sequence[str]) -> Input:
        """Give the source with only these columns, and the scan's files."""
        source = self.source
        if not isinstance(source, Scan):
            return source
        if self.files:
            source = replace(source, survey=self.files.only(names))
        if scan.files is None:
            return source
        # The other ranks have no files.
        kept = [source.files[number] for number in scan.files] if source.files else []
        return replace(source, files=kept, file_count=len(scan.files), size=scan.size)

    def pruned(self, scan: TableScan, conditions: Sequence[Expression], zone: str) -> TableScan:
        """Leave out the files whose directories fail a condition. Only rank 0 can."""
        table = self.files
        schema = self.sql_schema
        if table is None or not isinstance(self.source, Scan):
            return scan
        in_paths = {column: schema.names[at] for column, at in scan.columns.items()}
        in_paths = {column: name for column, name in in_paths.items() if name in table.partitions.names}
        usable = [
            each for each in conditions if each.columns and each.columns <= in_paths.keys() and not each.is_volatile
        ]
        numbers = range(len(self.source.files)) if scan.files is None else scan.files
        if not (usable and numbers):
            return scan
        values = table.partition_values(list(in_paths.values()), [self.source.files[number].url for number in numbers])
        condition = " AND ".join(f"({each.sql})" for each in usable)
        query = f"SELECT coalesce({condition}, FALSE) FROM batch AS paths({', '.join(in_paths)})"
        (matches,) = duck.evaluate(query, values.columns, zone)
        kept = [number for number, is_kept in zip(numbers, matches.to_pylist(), strict=True) if is_kept]
        return replace(scan, files=kept, size=sum(self.source.files[number].size for number in kept))

    def check_columns(self, names: Sequence[str]) -> None:
        """Raise MpilocError for a column that has no one type, and warn of one that is text against appearances."""
        table = self.files
        if table is None:
            return
        table.require_one_type(names)
        table.only(names).warn_of_text_fallbacks()


def plain_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema((field.name, plain_type(field.type)) for field in schema)


def _first_schema(scan: Scan) -> pa.Schema:
    """Other formats than tables tell their columns only by a batch."""
    for file in scan.files:
        (batch,) = (
            look_into([file], lambda split: next(iter(scan.format.read(split)), None), scan.survey)
            if file.size
            else [None]
        )
        if batch is not None:
            return batch.schema
    return pa.schema([])
