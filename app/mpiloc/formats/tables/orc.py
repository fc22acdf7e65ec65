"""ORC, by stripe."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from itertools import groupby
from typing import TYPE_CHECKING

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.base import straddling
from mpiloc.formats.split_file import SplitFile, look_into
from mpiloc.formats.tables.base import TableFormat
from mpiloc.formats.tables.damage import read_as
from mpiloc.formats.tables.orc_footer import OrcFooter, Stripe, read_footer
from mpiloc.formats.tables.spellings import respelled_schemas
from mpiloc.formats.tables.table import Contents, Table
from mpiloc.kernels.columns import AnyListArray
from mpiloc.storage import StoredFile

if TYPE_CHECKING:
    from pyarrow.orc import ORCFile

_FIRST_GREGORIAN_DAY = (date(1582, 10, 15) - date(1970, 1, 1)).days


class Orc(TableFormat):
    """A table in ORC, read as `parquet` reads one. A rank decodes the chosen columns of one stripe at a time.

    `filter` prunes partitions. The job raises MpilocError for a file that is damaged or not ORC, for a timestamp
    outside the years 1677 to 2262, and for a date in the Julian calendar.
    """

    library = "pyarrow.orc"

    def _look_over(self, files: Sequence[StoredFile]) -> tuple[Sequence[StoredFile], Contents]:
        found = look_into(files, _look)
        distinct = [schema for schema, _ in groupby(schema for _, schema, _ in found)]
        schemas, spellings = respelled_schemas(distinct, self._named())
        stripe_bytes = sum(file.size for file in files) // max(1, sum(stripes for _, _, stripes in found))
        return [file for file, _, _ in found], Contents(schemas, spellings=spellings, least_split=stripe_bytes)

    def _count_unread(self, split: SplitFile) -> int | None:
        with _opened(split) as (_, footer):
            return sum(stripe.rows for stripe in footer.stripes if _belongs_to(split, stripe))

    def _stored_batches(self, split: SplitFile, table: Table, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        with _opened(split) as (file, footer):
            pairs = zip(file.schema.names, table.names_of(file.schema), strict=True)
            columns = [own for own, usual in pairs if usual in names]
            for number, stripe in enumerate(footer.stripes):
                if not _belongs_to(split, stripe):
                    continue
                split.batch_offset = stripe.start
                split.claim(stripe.start, stripe.end)
                batch = file.read_stripe(number, columns) if columns else pa.record_batch({"": pa.nulls(stripe.rows)})
                if footer.is_julian:
                    _refuse_julian_dates(batch, split)
                yield batch


def _belongs_to(split: SplitFile, stripe: Stripe) -> bool:
    return split.start <= (stripe.start + stripe.end) // 2 < split.end


def _look(split: SplitFile) -> tuple[StoredFile, pa.Schema, int]:
    with _opened(split) as (file, footer):
        extents = [(stripe.start, stripe.end) for stripe in footer.stripes]
        stored = replace(split.stored, straddling=tuple(straddling(split.stored, extents)))
        return stored, file.schema.remove_metadata(), len(extents)


@contextmanager
def _opened(split: SplitFile) -> Iterator[tuple["ORCFile", OrcFooter]]:
    from pyarrow.orc import ORCFile

    split.claim(0, 0)
    with read_as("ORC", split):
        file = ORCFile(split)
        if "footer" not in split.notes:
            split.notes["footer"] = read_footer(split, file)
        yield file, split.notes["footer"]


def _refuse_julian_dates(batch: pa.RecordBatch, split: SplitFile) -> None:
    """Arrow would give them some days off."""
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if _has_early_date(column):
            problem = f"the column {name!r} has a date before 15 October 1582, in the Julian calendar"
            raise MpilocError(f"{split.name}: {problem}; leave it out with columns=")


def _has_early_date(column: pa.Array) -> bool:
    if isinstance(column, pa.StructArray):
        return any(map(_has_early_date, column.flatten()))
    if isinstance(column, AnyListArray):
        return _has_early_date(column.values)
    if column.type != pa.date32():
        return False
    return bool((column.drop_null().view(pa.int32()).to_numpy() < _FIRST_GREGORIAN_DAY).any())
