"""What a file's footer tells of its row groups: where they lie, what they may hold, and how large they decode."""

from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.base import straddling
from mpiloc.formats.split_file import SplitFile
from mpiloc.formats.tables.parquet_metadata import Metadata, open_parquet
from mpiloc.formats.types import plain_type
from mpiloc.kernels.columns import AnyListArray
from mpiloc.kernels.row_sizes import row_sizes
from mpiloc.sizes import KIB, MIB

if TYPE_CHECKING:
    from pyarrow.parquet import ColumnChunkMetaData, FileMetaData

BATCH_BYTES = 1 * MIB
# Once decoded, and if every row has the longest strings of its dictionaries.
LARGEST_BATCH_BYTES = 8 * MIB
# Keys stand among the first columns.
SPANNED_COLUMNS = 64


class Footer:
    """A row group belongs to the split that holds the middle of its named columns, and so most of their bytes.

    `names` maps the file's names of those to the table's. Raises MpilocError if one is encrypted.
    """

    def __init__(self, split: SplitFile, stored: Metadata, names: Mapping[str, str]) -> None:
        self.stored = stored
        self.metadata = stored.parsed
        self.names = names
        self._leaves = [at for at, path in enumerate(stored.leaf_paths) if _lies_within(path, names)]
        groups = [number for number, rows in enumerate(stored.group_rows) if rows]
        if groups and stored.has_encrypted_columns:
            _refuse_encrypted(split, self.metadata, names, groups[0])
        if self._leaves:
            self.extents = {number: stored.extent(number, self._leaves) for number in groups}
        else:
            # Only the rows are counted, which any rank can do.
            self.extents = {number: (split.size * number // len(stored.group_rows),) * 2 for number in groups}
        self._middles = sorted((min(sum(ends) // 2, split.size - 1), number) for number, ends in self.extents.items())

    def groups_of(self, split: SplitFile) -> list[int]:
        first, end = (bisect_left(self._middles, (offset,)) for offset in (split.start, split.end))
        return sorted(number for _, number in self._middles[first:end])

    def chunks(self, number: int) -> list[tuple[int, int]]:
        """Give the start and the end of each named column in a row group."""
        return [self.stored.extent(number, [leaf]) for leaf in self._leaves]

    def ranges(self, numbers: Sequence[int], names: Sequence[str]) -> dict[str, tuple[pa.Array, pa.Array]]:
        """Give some row groups' least and greatest values in those columns whose statistics can be relied on."""
        groups = [self.metadata.row_group(number) for number in numbers]
        ranges = {}
        for leaf in self._leaves:
            path = self.metadata.schema.column(leaf).path
            if self.names.get(path) in names and _has_exact_statistics(
                kind := plain_type(self.stored.schema.field(path).type)
            ):
                least, most = zip(*(_range_of(group.column(leaf)) for group in groups), strict=True)
                ranges[self.names[path]] = pa.array(least, kind), pa.array(most, kind)
        return ranges

    def rows_a_batch(self, split: SplitFile, number: int) -> int:
        """The footer tells the encoded size, but a few bits may stand for a long string, or a long run of numbers."""
        group = self.metadata.row_group(number)
        chunks = list(map(group.column, self._leaves))
        rows = BATCH_BYTES * group.num_rows // max(1, sum(chunk.total_uncompressed_size for chunk in chunks))
        coded = {
            each.path_in_schema: each
            for each in chunks
            if each.physical_type == "BYTE_ARRAY" and each.has_dictionary_page
        }
        widths = (max(8, self.metadata.schema.column(at).length or 0) for at in self._leaves)
        decoded = sum(width * chunk.num_values for width, chunk in zip(widths, chunks, strict=True))
        longest_row = 8 + decoded / group.num_rows
        if coded:
            file = open_parquet(split, self.metadata, read_dictionary=list(coded), buffer_size=64 * KIB)
            for path, chunk in coded.items():
                first = next(file.iter_batches(1, [number], [path], use_threads=False))
                longest_row += max(map(_longest_entry, first.columns), default=0) * chunk.num_values / group.num_rows
        return max(1, min(rows, 1 << 16, int(LARGEST_BATCH_BYTES / longest_row)))


def straddling_groups(metadata: Metadata, split: SplitFile) -> Iterator[tuple[int, int]]:
    """Give the extents of the row groups that are `straddling`."""
    if len(split.stored.blocks or ()) < 2 or not metadata.leaf_paths:
        return
    first_and_last = [0, len(metadata.leaf_paths) - 1]
    extents = (metadata.extent(number, first_and_last) for number in range(len(metadata.group_rows)))
    yield from straddling(split.stored, extents)


def integer_spans(metadata: "FileMetaData") -> dict[str, tuple[int, int]]:
    """Give the least and the greatest values that the first and the last row group have in integer columns."""
    groups = [metadata.row_group(number) for number in {0, metadata.num_row_groups - 1} if metadata.num_row_groups]
    spans = {}
    for leaf in range(min(metadata.num_columns, SPANNED_COLUMNS)):
        column = metadata.schema.column(leaf)
        if column.physical_type in ("INT32", "INT64") and column.logical_type.type in ("INT", "NONE"):
            ends = [end for group in groups for end in _range_of(group.column(leaf)) if end is not None]
            if ends:
                spans[column.path] = min(ends), max(ends)
    return spans


def _refuse_encrypted(split: SplitFile, metadata: "FileMetaData", names: Iterable[str], group: int) -> None:
    """Only a read tells which columns are, since that fails with an error."""
    file = open_parquet(split, metadata)
    for name in names:
        try:
            next(file.iter_batches(1, [group], [name], use_threads=False))
        except OSError as error:
            if "crypt" not in str(error):
                raise
            raise MpilocError(f"{split.name}: the column {name!r} is encrypted; leave it out with columns=") from None


def _lies_within(path: str, names: Container[str]) -> bool:
    """A leaf's path begins with its column's name, which may have dots too."""
    return any(prefix in names for prefix in accumulate(path.split("."), "{}.{}".format))


def _has_exact_statistics(kind: pa.DataType) -> bool:
    """The statistics of floats leave NaN out, and a time may have more digits than Python's, or another zone."""
    return kind in (pa.bool_(), pa.string(), pa.date32()) or pa.types.is_integer(kind) or pa.types.is_decimal128(kind)


def _range_of(chunk: "ColumnChunkMetaData") -> tuple[Any, Any]:
    # Python has no value for some dates, nor for text that was cut within a character.
    with suppress(ValueError, OverflowError):
        if chunk.statistics and chunk.statistics.has_min_max:
            return chunk.statistics.min, chunk.statistics.max
    return None, None


def _longest_entry(column: pa.Array) -> int:
    if isinstance(column, pa.DictionaryArray):
        return int(np.max(row_sizes(pa.record_batch([column.dictionary], ["entry"]))))
    if isinstance(column, pa.StructArray):
        return max(_longest_entry(column.field(number)) for number in range(column.type.num_fields))
    return _longest_entry(column.values) if isinstance(column, AnyListArray) else 0
