"""Parquet, by row group."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.base import Format, PathLike, SplitFile
from mpiloc.sizes import KIB, MIB

if TYPE_CHECKING:
    from pyarrow.parquet import FileMetaData, RowGroupMetaData

BATCH_BYTES = 1 * MIB


class Parquet(Format):
    """In batches the columns asked for, or all; as records, a dict for each row.

    A row group belongs to the split that holds its middle, and so most of its bytes.
    """

    def __init__(self, *paths: PathLike, columns: Sequence[str] | None = None) -> None:
        super().__init__(*paths)
        self.columns = None if columns is None else list(columns)
        self._footer: tuple[object, FileMetaData] | None = None

    def records(self, batch: pa.RecordBatch) -> list[Any]:
        return list(batch.to_pylist())

    def read(self, split: SplitFile) -> Iterator[pa.RecordBatch]:
        from pyarrow.parquet import ParquetFile

        split.claim(0, 0)
        try:
            # A rank reads one file's splits in a row, and a footer can be large.
            known = self._footer[1] if self._footer and self._footer[0] is split.stored else None
            file = ParquetFile(split, metadata=known, buffer_size=256 * KIB, pre_buffer=False)
            self._footer = split.stored, file.metadata
            if missing := set(self.columns or ()) - set(file.schema_arrow.names):
                raise MpilocError(f"{split.name} has no column {min(missing)!r}, only {file.schema_arrow.names}")
            for number in range(file.num_row_groups):
                group = file.metadata.row_group(number)
                start, end = _extent(group)
                if group.num_rows and split.start <= min((start + end) // 2, split.size - 1) < split.end:
                    split.batch_offset = start
                    split.claim(start, end)
                    rows = min(1 << 16, max(1, BATCH_BYTES * group.num_rows // max(1, group.total_byte_size)))
                    yield from file.iter_batches(rows, [number], self.columns, use_threads=False)
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "filename", None):
                raise
            raise MpilocError(f"{split.name} cannot be read as Parquet: {error}") from None


def _extent(group: "RowGroupMetaData") -> tuple[int, int]:
    chunks = [group.column(number) for number in range(group.num_columns)]
    start = min((chunk.dictionary_page_offset or chunk.data_page_offset for chunk in chunks), default=0)
    return start, start + sum(chunk.total_compressed_size for chunk in chunks)
