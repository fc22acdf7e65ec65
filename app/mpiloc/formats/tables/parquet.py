"""Parquet, by row group."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress, groupby
from typing import NamedTuple

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.split_file import SplitFile, look_into
from mpiloc.formats.tables.base import TableFormat
from mpiloc.formats.tables.damage import read_as
from mpiloc.formats.tables.parquet_footer import Footer, integer_spans, straddling_groups
from mpiloc.formats.tables.parquet_metadata import metadata_of, open_parquet
from mpiloc.formats.tables.partitions import noted_partition_types
from mpiloc.formats.tables.spellings import respelled_schemas
from mpiloc.formats.tables.table import Contents, Table
from mpiloc.storage import StoredFile


class ParquetFiles(NamedTuple):
    """The details of a table in Parquet."""

    # The different schemas of its files. None stands for files that only Arrow may read.
    schemas: list[pa.Schema | None]
    # The number of each file's schema, unless that is the first.
    schema_numbers: dict[str, int]
    rows_a_byte: float
    # For estimates: the least and the greatest value of some integer columns, in a few of the row groups.
    spans: dict[str, tuple[int, int]]


class Surveyed(NamedTuple):
    """What one file's footer tells."""

    file: StoredFile
    schema: pa.Schema
    # DuckDB reads files together only if this is equal. None leaves the file to Arrow.
    duckdb_schema: pa.Schema | None
    rows: int
    row_groups: int
    spans: dict[str, tuple[int, int]]


class Parquet(TableFormat):
    """A table: in batches the `columns` asked for, or all; as records, a dict for each row.

    The files' columns are matched by name, and directories named `column=value` add columns at the end. `filter` keeps
    the rows that meet conditions such as `[("year", ">=", 2020)]`, and prunes the files and row groups that have none.
    The job raises MpilocError for a column that no file has or that is encrypted, and for a file that is damaged or not
    Parquet.
    """

    library = "pyarrow.parquet"

    def _look_over(self, files: Sequence[StoredFile]) -> tuple[Sequence[StoredFile], Contents]:
        found = read_footers(files)
        distinct = [schema for schema, _ in groupby(each.schema for each in found)]
        schemas, spellings = respelled_schemas(distinct, self._named())
        return [each.file for each in found], Contents(
            schemas,
            details_of(found),
            spellings=spellings,
            noted_types=noted_partition_types(each.schema for each in found),
            least_split=row_group_bytes(found),
        )

    def _count_unread(self, split: SplitFile) -> int | None:
        with read_as("Parquet", split):
            footer = footer_of(split, split.survey, split.survey.read_names)
        return sum(footer.stored.group_rows[number] for number in footer.groups_of(split))

    def _stored_batches(self, split: SplitFile, table: Table, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        return (batch for _, batch in self._numbered_batches(split, table, names))

    def _numbered_batches(
        self, split: SplitFile, table: Table, names: Sequence[str]
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Each comes with the number of its first row in the file."""
        with read_as("Parquet", split):
            footer = footer_of(split, table, names)
            file = open_parquet(split, footer.metadata)
            for number in self._wanted_groups(footer.groups_of(split), footer, table):
                rows = footer.rows_a_batch(split, number)
                split.batch_offset = footer.extents[number][0]
                split.claim(*footer.extents[number])
                first_row = footer.stored.first_rows[number]
                for batch in file.iter_batches(rows, [number], list(footer.names), use_threads=False):
                    yield first_row, batch
                    first_row += len(batch)
                split.claim(0, 0)

    def _wanted_groups(self, groups: list[int], footer: Footer, table: Table) -> list[int]:
        if not (self.filter and groups):
            return groups
        ranges = footer.ranges(groups, self.filter.columns)
        return list(compress(groups, self.filter.may_match(ranges, table.zone).to_pylist())) if ranges else groups


def footer_of(split: SplitFile, table: Table, names: Sequence[str]) -> Footer:
    """It is read once for all of a rank's splits of the file."""
    split.claim(0, 0)
    footer: Footer | None = split.notes.get("footer")
    if footer is None or split.notes["columns"] != list(names):
        metadata = metadata_of(split)
        footer = Footer(split, metadata, _own_names(metadata.schema, table, names, split))
        split.notes.update(footer=footer, columns=list(names))
    return footer


def read_footers(files: Sequence[StoredFile]) -> list[Surveyed]:
    return look_into(files, partial(_look, {file.url for file in [*files[:1], *files[-1:]]}))


def row_group_bytes(found: Sequence[Surveyed]) -> int:
    return sum(each.file.size for each in found) // max(1, sum(each.row_groups for each in found))


def _look(sampled: Container[str], split: SplitFile) -> Surveyed:
    with read_as("Parquet", split):
        metadata = metadata_of(split)
        parsed = metadata.parsed
        is_encrypted = metadata.has_encrypted_columns
        straddling = () if is_encrypted else tuple(straddling_groups(metadata, split))
        stored = replace(split.stored, straddling=straddling)
        spans = integer_spans(parsed) if split.name in sampled and not is_encrypted else {}
        duckdb_schema = None if is_encrypted else metadata.schema
        return Surveyed(stored, metadata.schema, duckdb_schema, parsed.num_rows, parsed.num_row_groups, spans)


def details_of(found: Sequence[Surveyed]) -> ParquetFiles:
    schemas: list[pa.Schema | None] = []
    numbers = {}
    known: dict[tuple[pa.Field, ...] | None, int] = {}
    for duckdb_schema, alike in groupby(found, lambda each: each.duckdb_schema):
        files = list(alike)
        number = known.setdefault(None if duckdb_schema is None else tuple(duckdb_schema), len(schemas))
        if number == len(schemas):
            schemas.append(None if duckdb_schema is None else files[0].schema.remove_metadata())
        if number:
            numbers.update({each.file.url: number for each in files})
    spans: dict[str, tuple[int, int]] = {}
    for name, span in (item for each in found for item in each.spans.items()):
        ends = *span, *spans.get(name, ())
        spans[name] = min(ends), max(ends)
    rows_a_byte = sum(each.rows for each in found) / max(1, sum(each.file.size for each in found))
    return ParquetFiles(schemas, numbers, rows_a_byte, spans)


def _own_names(schema: pa.Schema, table: Table, names: Sequence[str], split: SplitFile) -> dict[str, str]:
    """Give the file's spelling of each of these columns that it has, with the table's."""
    wanted = set(names)
    own = {name: usual for name, usual in zip(schema.names, table.names_of(schema), strict=True) if usual in wanted}
    for name, count in Counter(schema.names).items():
        if count > 1 and name in own:
            raise MpilocError(f"{split.name} has {count} columns named {name!r}")
    return own
