"""Parquet, by row group."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.split_file import SplitFile, look_into
from mpiloc.formats.tables.base import TableFormat
from mpiloc.formats.tables.parquet_footer import Footer, open_parquet, straddling_groups
from mpiloc.formats.tables.table import Contents, Table
from mpiloc.storage import StoredFile


class Parquet(TableFormat):
    """A table: in batches the `columns` asked for, or all; as records, a dict for each row.

    The files' columns are matched by name, and directories named `column=value` add columns at the end. `filter` keeps
    the rows that meet conditions such as `[("year", ">=", 2020)]`, and prunes the files and row groups that have none.
    The job raises MpilocError for a column that no file has, and for a file that is damaged or not Parquet.
    """

    library = "pyarrow.parquet"

    def _look_over(self, files: Sequence[StoredFile]) -> tuple[Sequence[StoredFile], Contents]:
        found = look_into(files, _look)
        return [file for file, _ in found], Contents([schema for _, schema in found])

    def _stored_batches(self, split: SplitFile, table: Table, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        split.claim(0, 0)
        with _as_parquet(split):
            footer = split.notes["footer"] = split.notes.get("footer") or Footer(split, names)
            file = open_parquet(split, footer.metadata)
            in_file = set(file.schema_arrow.names)
            stored = [name for name in names if name in in_file]
            for number in footer.groups_of(split):
                if self._filter and not self._filter.may_match(footer.ranges(number, self._filter.columns)):
                    continue
                rows = footer.rows_a_batch(split, number)
                split.batch_offset = footer.extents[number][0]
                split.claim(*footer.extents[number])
                yield from file.iter_batches(rows, [number], stored, use_threads=False)
                split.claim(0, 0)


def _look(split: SplitFile) -> tuple[StoredFile, pa.Schema]:
    with _as_parquet(split):
        file = open_parquet(split)
        schema, straddling = file.schema_arrow, tuple(straddling_groups(file.metadata, split))
    if len(set(schema.names)) < len(schema):
        raise MpilocError(f"{split.name} has two columns of one name, among {schema.names}")
    return replace(split.stored, straddling=straddling), schema


@contextmanager
def _as_parquet(split: SplitFile) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "filename", None):
            raise
        raise MpilocError(f"{split.name} cannot be read as Parquet: {error}") from None
