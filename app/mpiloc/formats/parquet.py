"""Parquet, by row group."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.base import Format, PathLike, SplitFile
from mpiloc.kernels.row_sizes import row_sizes
from mpiloc.sizes import KIB, MIB

if TYPE_CHECKING:
    from pyarrow.parquet import FileMetaData, RowGroupMetaData

BATCH_BYTES = 1 * MIB
# If every row has the longest strings of its dictionaries.
LARGEST_BATCH_BYTES = 8 * MIB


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
                    rows = _rows_a_batch(split, file.metadata, number, self.columns)
                    split.claim(start, end)
                    yield from file.iter_batches(rows, [number], self.columns, use_threads=False)
                    split.claim(0, 0)
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "filename", None):
                raise
            raise MpilocError(f"{split.name} cannot be read as Parquet: {error}") from None


def _rows_a_batch(split: SplitFile, footer: "FileMetaData", number: int, columns: list[str] | None) -> int:
    """The footer tells the encoded size, but a few bits may stand for a dictionary's longest string."""
    from pyarrow.parquet import ParquetFile

    group = footer.row_group(number)
    rows = min(1 << 16, BATCH_BYTES * group.num_rows // max(1, group.total_byte_size))
    chunks = {
        chunk.path_in_schema: chunk
        for chunk in map(group.column, range(group.num_columns))
        if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page
        if columns is None or any(f"{chunk.path_in_schema}.".startswith(f"{name}.") for name in columns)
    }
    peeking = ParquetFile(split, metadata=footer, read_dictionary=list(chunks), buffer_size=64 * KIB, pre_buffer=False)
    longest_row = 1.0
    for path, chunk in chunks.items():
        (first,) = islice(peeking.iter_batches(1, [number], [path], use_threads=False), 1)
        longest_row += max(map(_longest_entry, first.columns), default=0) * chunk.num_values / group.num_rows
    return max(1, min(rows, int(LARGEST_BATCH_BYTES / longest_row)))


def _longest_entry(column: pa.Array) -> int:
    if pa.types.is_dictionary(column.type):
        return int(np.max(row_sizes(pa.record_batch([column.dictionary], ["entry"]))))
    if pa.types.is_struct(column.type):
        return max(_longest_entry(column.field(number)) for number in range(column.type.num_fields))
    return _longest_entry(column.values) if pa.types.is_nested(column.type) else 0


def _extent(group: "RowGroupMetaData") -> tuple[int, int]:
    chunks = [group.column(number) for number in range(group.num_columns)]
    start = min((chunk.dictionary_page_offset or chunk.data_page_offset for chunk in chunks), default=0)
    return start, start + sum(chunk.total_compressed_size for chunk in chunks)
