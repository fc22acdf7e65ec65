"""What all tables have in common: one schema, partition columns, a choice of columns, and a filter."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, ClassVar

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats import duck
from mpiloc.formats.base import Format, PathLike, WideFile
from mpiloc.formats.split_file import SplitFile
from mpiloc.formats.tables.filters import Conditions, Filter
from mpiloc.formats.tables.table import Contents, Table
from mpiloc.formats.types import type_without_views
from mpiloc.kernels.python_values import python_dicts
from mpiloc.sizes import KIB, MIB
from mpiloc.storage import HostNames, Location, StoredFile
from mpiloc.storage.listing import glob_base


def worthwhile_bytes(columns: int) -> int:
    """A batch costs time for each column, so it should be made of so much of a file, as far as memory allows."""
    return min(8 * MIB, columns * KIB)


class TableFormat(Format):
    """Its survey is a `Table`, which the engine may narrow to the columns that a job needs."""

    # The module that reads it, which is imported only when needed.
    library: ClassVar[str]
    # The file in which it sets bad rows aside, if it does.
    bad_rows: PathLike | None = None

    def __init__(
        self,
        *paths: PathLike,
        columns: Sequence[str] | None = None,
        filter: Conditions | None = None,  # noqa: A002 - pyarrow's word
    ) -> None:
        super().__init__(*paths)
        self.columns = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
        self.filter = None if filter is None else Filter(filter)

    @abstractmethod
    def _look_over(self, files: Sequence[StoredFile]) -> tuple[Sequence[StoredFile], Contents]:
        """Find out what columns the files have."""

    @abstractmethod
    def _stored_batches(self, split: SplitFile, table: Table, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Give the split's rows, with at least those of these columns that its file has."""

    def records(self, batch: pa.RecordBatch) -> list[Any]:
        return python_dicts(batch)

    def survey(self, files: Sequence[StoredFile]) -> tuple[Sequence[StoredFile], Table]:
        bases = [str(glob_base(Location.parse(path))) for path in self.paths]
        # Every file counts, or the table's columns would depend on the filter.
        files, contents = self._look_over(self._with_rows(files))
        table = Table.of(contents, [file.url for file in files], bases)
        if not files:
            return [], table if self.columns is None or not table.names else table.only(self.columns)
        table = self._narrowed(table)
        width: dict[str, Any] = {"least_split": max(contents.least_split, worthwhile_bytes(len(table.stored)))}
        kept = compress(files, self._may_match(table, [file.url for file in files]))
        return [WideFile(**vars(file) | width) for file in kept], table

    def read(self, split: SplitFile) -> Iterator[pa.RecordBatch]:
        table: Table = split.survey or self.survey([split.stored])[1]
        names = table.read_names
        needed = self._needed(names)
        for stored in self._stored_batches(split, table, needed):
            batch = table.fit(stored, needed, split.name)
            yield rows_where(batch.select(names), self.filter.matches(batch, table.zone)) if self.filter else batch

    def count_rows(self, split: SplitFile) -> int:
        """Give the number of rows that `read` would give."""
        counted = None if self.filter or not known_table(self, split.survey) else self._count_unread(split)
        return sum(map(len, self.read(split))) if counted is None else counted

    def _count_unread(self, split: SplitFile) -> int | None:
        """Give the split's rows if that takes no more than its file's footer."""
        return None

    def _with_rows(self, files: Sequence[StoredFile]) -> Sequence[StoredFile]:
        return [file for file in files if file.size]

    def _narrowed(self, table: Table) -> Table:
        """Raise MpilocError if the user has named a column that is not there."""
        if missing := table.missing(self._named()):
            raise MpilocError(f"{self.paths[0]} has no column {missing[0]!r}, only {table.names}")
        if self.filter:
            table = replace(table, zone=duck.local_time_zone())
        return table if self.columns is None or not table.names else table.only(self.columns)

    def _may_match(self, table: Table, urls: Sequence[str]) -> list[bool]:
        """Tell which files' partitions meet the filter. Raise MpilocError now for what cannot be compared."""
        if self.filter is None:
            return [True] * len(urls)
        nulls = [pa.nulls(1, table.field(name).type) for name in self.filter.columns]
        self.filter.matches(pa.RecordBatch.from_arrays(nulls, self.filter.columns), table.zone)
        names = [name for name in self.filter.columns if name in table.partitions.names]
        if not (names and urls):
            return [True] * len(urls)
        return list(self.filter.matches(table.partition_values(names, urls), table.zone).to_pylist())

    def _named(self) -> list[str]:
        """Give the columns that the user has chosen, or filters by."""
        return self._needed(self.columns or ())

    def _needed(self, names: Sequence[str]) -> list[str]:
        return list(dict.fromkeys([*names, *(self.filter.columns if self.filter else ())]))


class SnapshotFormat(TableFormat):
    """Its files come from `survey_snapshot`, and not from a listing of its path."""

    @abstractmethod
    def survey_snapshot(self, hosts: HostNames) -> tuple[Sequence[StoredFile], Table]:
        """Fix the version that the job reads, and give what `survey` would."""


def known_table(source: Format, survey: Any) -> Table | None:
    """Give a table's survey, if its batches are sure to have those columns. A subclass's own may not."""
    is_plain = type(source).read is TableFormat.read and type(source).survey is TableFormat.survey
    return survey if is_plain and survey.names else None


def rows_where(batch: pa.RecordBatch, mask: pa.BooleanArray) -> pa.RecordBatch:
    if not batch.num_columns:
        return batch[: mask.true_count]
    # Arrow cannot filter views, at any depth.
    columns = [column.cast(type_without_views(column.type)) for column in batch.columns]
    kept = [column.filter(mask).cast(kind) for column, kind in zip(columns, batch.schema.types, strict=True)]
    return pa.RecordBatch.from_arrays(kept, schema=batch.schema)
