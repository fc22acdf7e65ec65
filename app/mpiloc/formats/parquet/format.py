"""Parquet, by row group."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.base import Format, PathLike
from mpiloc.formats.parquet.filters import Condition, Filter
from mpiloc.formats.parquet.footer import Footer, open_parquet
from mpiloc.formats.parquet.table import Table, partition_ranges, partition_schema
from mpiloc.formats.split_file import SplitFile, look_into
from mpiloc.storage import Location, StoredFile
from mpiloc.storage.listing import glob_base

# A rank reads one file's splits in a row, and a footer can be large.
_last_footer: dict[StoredFile, Footer] = {}


class Parquet(Format):
    """A table: in batches the columns asked for, or all; as records, a dict for each row.

    The files' columns are matched by name, and directories named `column=value` add columns at the end. `filter` keeps
    the rows that meet conditions such as `[("year", ">=", 2020)]`, and spares the files and row groups that have none.
    The job raises MpilocError for a column that no file has, and for a file that is damaged or not Parquet.
    """

    def __init__(
        self,
        *paths: PathLike,
        columns: Sequence[str] | None = None,
        filter: Sequence[Condition] | Sequence[Sequence[Condition]] | None = None,  # noqa: A002 - pyarrow's word
    ) -> None:
        super().__init__(*paths)
        self.columns = None if columns is None else list(columns)
        self._filter = None if filter is None else Filter(filter)

    def records(self, batch: pa.RecordBatch) -> list[Any]:
        return list(batch.to_pylist())

    def survey(self, files: Sequence[StoredFile]) -> tuple[Sequence[StoredFile], Table]:
        bases = [str(glob_base(Location.parse(path))) for path in self.paths]
        files = [file for file in files if file.size]
        partitions = partition_schema((file.url for file in files), bases)
        # Every footer counts, or the table's columns would depend on the filter.
        table = Table.of(look_into(files, _schema_of), partitions, bases)
        asked = [*(self.columns or ()), *(self._filter.columns if self._filter else ())]
        if files and (missing := [name for name in asked if name not in table.names]):
            raise MpilocError(f"{self.paths[0]} has no column {missing[0]!r}, only {table.names}")
        if condition := self._filter:
            files = [file for file in files if condition.may_match(partition_ranges(file.url, table))]
        return files, table

    def read(self, split: SplitFile) -> Iterator[pa.RecordBatch]:
        table: Table = split.survey or self.survey([split.stored])[1]
        names, condition = table.names if self.columns is None else self.columns, self._filter
        needed = list(dict.fromkeys([*names, *(condition.columns if condition else ())]))
        split.path_columns = len(table.partitions) if self.columns is None else 0
        split.claim(0, 0)
        with _as_parquet(split):
            if split.stored not in _last_footer:
                _last_footer.clear()
                _last_footer[split.stored] = Footer(split)
            footer = _last_footer[split.stored]
            file = open_parquet(split, footer.metadata)
            in_file = set(file.schema_arrow.names)
            stored = [name for name in needed if name in in_file]
            for number in footer.groups_of(split):
                if condition and not condition.may_match(footer.ranges(number, condition.columns)):
                    continue
                rows = footer.rows_a_batch(split, number, stored)
                split.batch_offset = footer.extents[number][0]
                split.claim(*footer.extents[number])
                for own in file.iter_batches(rows, [number], stored, use_threads=False):
                    batch = table.fit(own, needed, split.name)
                    yield condition.rows_of(batch).select(names) if condition else batch
                split.claim(0, 0)


def _schema_of(split: SplitFile) -> pa.Schema:
    with _as_parquet(split):
        schema = open_parquet(split).schema_arrow
    if len(set(schema.names)) < len(schema):
        raise MpilocError(f"{split.name} has two columns of one name, among {schema.names}")
    return schema


@contextmanager
def _as_parquet(split: SplitFile) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "filename", None):
            raise
        raise MpilocError(f"{split.name} cannot be read as Parquet: {error}") from None
