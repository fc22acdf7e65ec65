"""What a file's footer tells of its row groups: where they lie, what they may hold, and how large they decode."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from mpiloc.formats.split_file import SplitFile
from mpiloc.kernels.row_sizes import row_sizes
from mpiloc.sizes import KIB, MIB

if TYPE_CHECKING:
    from pyarrow.parquet import FileMetaData, ParquetFile, RowGroupMetaData

BATCH_BYTES = 1 * MIB
# If every row has the longest strings of its dictionaries.
LARGEST_BATCH_BYTES = 8 * MIB
# For the rest of a row group it is not worth narrowing the choice of its host.
NEARLY_ALL = 15 / 16


def open_parquet(split: SplitFile, metadata: "FileMetaData | None" = None, **options: Any) -> "ParquetFile":
    from pyarrow.parquet import ParquetFile

    # In nanoseconds, the INT96 dates that Spark and Hive write would wrap around before 1677 and after 2262.
    settings = {"coerce_int96_timestamp_unit": "us", "page_checksum_verification": True, "buffer_size": 256 * KIB}
    return ParquetFile(split, metadata=metadata, pre_buffer=False, **settings | options)


class Footer:
    """A row group belongs to the split that holds the middle of its named columns, and so most of their bytes."""

    def __init__(self, split: SplitFile, names: Sequence[str]) -> None:
        self.metadata = metadata = open_parquet(split).metadata
        prefixes, leaves = tuple(f"{name}." for name in names), range(metadata.num_columns)
        self._leaves = [at for at in leaves if f"{metadata.schema.column(at).path}.".startswith(prefixes)]
        groups = enumerate(map(metadata.row_group, range(metadata.num_row_groups)))
        self.extents = {number: _extent(group, self._leaves or leaves) for number, group in groups if group.num_rows}
        self._middles = sorted((min(sum(ends) // 2, split.size - 1), number) for number, ends in self.extents.items())

    def groups_of(self, split: SplitFile) -> list[int]:
        first, end = (bisect_left(self._middles, (offset,)) for offset in (split.start, split.end))
        return sorted(number for _, number in self._middles[first:end])

    def ranges(self, number: int, names: Sequence[str]) -> dict[str, tuple[Any, Any]]:
        """Give the least and the greatest value of those columns whose statistics can be relied on."""
        group, ranges = self.metadata.row_group(number), {}
        for chunk in map(group.column, self._leaves):
            found = chunk.statistics if chunk.path_in_schema in names else None
            # Python has no value for some times, nor for text that was cut within a character.
            with suppress(ValueError, OverflowError):
                if found and found.has_min_max and _is_exact(found.min):
                    ranges[chunk.path_in_schema] = found.min, found.max
        return ranges

    def rows_a_batch(self, split: SplitFile, number: int) -> int:
        """The footer tells the encoded size, but a few bits may stand for a dictionary's longest string."""
        chunks = list(map((group := self.metadata.row_group(number)).column, self._leaves))
        rows = BATCH_BYTES * group.num_rows // max(1, sum(chunk.total_uncompressed_size for chunk in chunks))
        coded = {
            each.path_in_schema: each
            for each in chunks
            if each.physical_type == "BYTE_ARRAY" and each.has_dictionary_page
        }
        longest_row = 8.0 * (1 + len(chunks))
        peeking: Any = coded and open_parquet(split, self.metadata, read_dictionary=list(coded), buffer_size=64 * KIB)
        for path, chunk in coded.items():
            (first,) = islice(peeking.iter_batches(1, [number], [path], use_threads=False), 1)
            longest_row += max(map(_longest_entry, first.columns), default=0) * chunk.num_values / group.num_rows
        return max(1, min(rows, 1 << 16, int(LARGEST_BATCH_BYTES / longest_row)))


def straddling_groups(metadata: "FileMetaData", split: SplitFile) -> Iterator[tuple[int, int]]:
    """Give the extents of the row groups of which no one block holds nearly all."""
    if len(split.stored.blocks or ()) < 2 or not metadata.num_columns or _has_encrypted_columns(metadata, split):
        return
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        start, end = _extent(group, [0, metadata.num_columns - 1])
        blocks = split.stored.blocks_within(start, end) or ()
        shares = [min(end, block.offset + block.length) - max(start, block.offset) for block in blocks]
        if shares and max(shares) < NEARLY_ALL * (end - start):
            yield start, end


def _has_encrypted_columns(metadata: "FileMetaData", split: SplitFile) -> bool:
    """Then a signature follows the metadata. Asked about such a column, Arrow aborts the process."""
    split.seek(split.size - 8)
    return bool(int.from_bytes(split.read(4), "little") > metadata.serialized_size)


def _is_exact(value: object) -> bool:
    """The statistics of floats leave NaN out, and a time may have more digits than Python's, or another zone."""
    return type(value) in (int, bool, str, date, Decimal)


def _longest_entry(column: pa.Array) -> int:
    if pa.types.is_dictionary(column.type):
        return int(np.max(row_sizes(pa.record_batch([column.dictionary], ["entry"]))))
    if pa.types.is_struct(column.type):
        return max(_longest_entry(column.field(number)) for number in range(column.type.num_fields))
    return _longest_entry(column.values) if pa.types.is_nested(column.type) else 0


def _extent(group: "RowGroupMetaData", leaves: Sequence[int]) -> tuple[int, int]:
    chunks = [
        (chunk.dictionary_page_offset or chunk.data_page_offset, chunk.total_compressed_size)
        for chunk in map(group.column, leaves)
    ]
    # An empty chunk may have no offset.
    return min((start for start, _ in chunks if start), default=0), max(map(sum, chunks), default=0)
