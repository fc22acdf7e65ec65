"""What a file's footer tells of its row groups: where they lie, what they may hold, and how large they decode."""

from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.split_file import SplitFile
from mpiloc.formats.types import plain_type
from mpiloc.kernels import thrift
from mpiloc.kernels.row_sizes import row_sizes
from mpiloc.sizes import KIB, MIB

if TYPE_CHECKING:
    from pyarrow.parquet import ColumnChunkMetaData, FileMetaData, ParquetFile, RowGroupMetaData

BATCH_BYTES = 1 * MIB
# Once decoded, and if every row has the longest strings of its dictionaries.
LARGEST_BATCH_BYTES = 8 * MIB
# For the rest of a row group it is not worth narrowing the choice of its host.
NEARLY_ALL = 15 / 16
# Keys stand among the first columns.
SPANNED_COLUMNS = 64
# The ids of two fields of the metadata.
_NUM_ROWS, _ROW_GROUPS = 3, 4


# After the metadata: its length, and PAR1.
TAIL_BYTES = 8


class DamagedError(Exception):
    """The message goes on from "cannot be read as Parquet"."""


def read_footer(split: SplitFile) -> bytes:
    """Give the metadata as it is encoded, with the bytes after it."""
    split.seek(max(0, split.size - TAIL_BYTES))
    tail = split.read(TAIL_BYTES)
    length = int.from_bytes(tail[:4], "little")
    if length + TAIL_BYTES > split.size:
        raise DamagedError("its footer is longer than the file")
    split.seek(split.size - TAIL_BYTES - length)
    return split.read(length) + tail


def open_parquet(
    split: SplitFile | pa.NativeFile, metadata: "FileMetaData | None" = None, **options: Any
) -> "ParquetFile":
    from pyarrow.parquet import ParquetFile

    # In nanoseconds, the INT96 dates that Spark and Hive write would wrap around before 1677 and after 2262.
    settings = {"coerce_int96_timestamp_unit": "us", "page_checksum_verification": True, "buffer_size": 256 * KIB}
    return ParquetFile(split, metadata=metadata, pre_buffer=False, **settings | options)


class Footer:
    """A row group belongs to the split that holds the middle of its named columns, and so most of their bytes.

    `names` maps the file's names of those to the table's. Raises MpilocError if one is encrypted.
    """

    def __init__(self, split: SplitFile, encoded: bytes, file: "ParquetFile", names: Mapping[str, str]) -> None:
        self.encoded = encoded
        self.metadata = metadata = file.metadata
        self.names = names
        self._schema = file.schema_arrow
        leaves = range(metadata.num_columns)
        self._leaves = [at for at in leaves if _lies_within(metadata.schema.column(at).path, names)]
        groups = {number: metadata.row_group(number) for number in range(metadata.num_row_groups)}
        groups = {number: group for number, group in groups.items() if group.num_rows}
        if groups and len(encoded) - TAIL_BYTES > metadata.serialized_size:
            _refuse_encrypted(split, metadata, names, min(groups))
        if self._leaves:
            self.extents = {number: _extent(group, self._leaves) for number, group in groups.items()}
        else:
            # Only the rows are counted, which any rank can do.
            self.extents = {number: (split.size * number // metadata.num_row_groups,) * 2 for number in groups}
        self._middles = sorted((min(sum(ends) // 2, split.size - 1), number) for number, ends in self.extents.items())

    def groups_of(self, split: SplitFile) -> list[int]:
        first, end = (bisect_left(self._middles, (offset,)) for offset in (split.start, split.end))
        return sorted(number for _, number in self._middles[first:end])

    def chunks(self, number: int) -> list[tuple[int, int]]:
        """Give the start and the end of each named column in a row group."""
        group = self.metadata.row_group(number)
        return [_extent(group, [leaf]) for leaf in self._leaves]

    @cached_property
    def _encoded_parts(self) -> tuple[bytes, bytes, list[bytes], bytes]:
        """What lies before the number of rows, and between that and the row groups; each of those; and the rest."""
        fields, end = thrift.read_struct(self.encoded)
        rows, groups = fields[_NUM_ROWS], fields[_ROW_GROUPS]
        if rows.start > groups.start:
            raise DamagedError("the fields of its footer are out of order")
        return (
            self.encoded[: rows.start],
            self.encoded[rows.end : groups.start],
            thrift.read_list(self.encoded, groups.start),
            self.encoded[groups.end : end],
        )

    def with_only(self, numbers: Sequence[int]) -> bytes:
        """Give the footer of a file that has only these row groups."""
        before, between, groups, after = self._encoded_parts
        rows = thrift.encode_count(sum(self.metadata.row_group(number).num_rows for number in numbers))
        chosen = thrift.encode_structs([groups[number] for number in numbers])
        metadata = b"".join([before, rows, between, chosen, after])
        return metadata + len(metadata).to_bytes(4, "little") + b"PAR1"

    def ranges(self, numbers: Sequence[int], names: Sequence[str]) -> dict[str, tuple[pa.Array, pa.Array]]:
        """Give some row groups' least and greatest values in those columns whose statistics can be relied on."""
        groups = [self.metadata.row_group(number) for number in numbers]
        ranges = {}
        for leaf in self._leaves:
            path = self.metadata.schema.column(leaf).path
            if self.names.get(path) in names and _has_exact_statistics(
                kind := plain_type(self._schema.field(path).type)
            ):
                least, most = zip(*(_range_of(group.column(leaf)) for group in groups), strict=True)
                ranges[self.names[path]] = pa.array(least, kind), pa.array(most, kind)
        return ranges

    def rows_a_batch(self, split: SplitFile, number: int) -> int:
        """The footer tells the encoded size, but a few bits may stand for a long string, or a long run of numbers."""
        chunks = list(map((group := self.metadata.row_group(number)).column, self._leaves))
        rows = BATCH_BYTES * group.num_rows // max(1, sum(chunk.total_uncompressed_size for chunk in chunks))
        coded = {
            each.path_in_schema: each
            for each in chunks
            if each.physical_type == "BYTE_ARRAY" and each.has_dictionary_page
        }
        widths = (max(8, self.metadata.schema.column(at).length or 0) for at in self._leaves)
        decoded = sum(width * chunk.num_values for width, chunk in zip(widths, chunks, strict=True))
        longest_row = 8 + decoded / group.num_rows
        peeking: Any = coded and open_parquet(split, self.metadata, read_dictionary=list(coded), buffer_size=64 * KIB)
        for path, chunk in coded.items():
            (first,) = islice(peeking.iter_batches(1, [number], [path], use_threads=False), 1)
            longest_row += max(map(_longest_entry, first.columns), default=0) * chunk.num_values / group.num_rows
        return max(1, min(rows, 1 << 16, int(LARGEST_BATCH_BYTES / longest_row)))


def straddling_groups(metadata: "FileMetaData", split: SplitFile) -> Iterator[tuple[int, int]]:
    """Give the extents of the row groups of which no one block holds nearly all."""
    if len(split.stored.blocks or ()) < 2 or not metadata.num_columns:
        return
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        start, end = _extent(group, [0, metadata.num_columns - 1])
        blocks = split.stored.blocks_within(start, end) or ()
        shares = [min(end, block.offset + block.length) - max(start, block.offset) for block in blocks]
        if shares and max(shares) < NEARLY_ALL * (end - start):
            yield start, end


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


def has_encrypted_columns(metadata: "FileMetaData", split: SplitFile) -> bool:
    """Then a signature follows the metadata. Asked about such a column, Arrow aborts the process."""
    split.seek(split.size - TAIL_BYTES)
    return bool(int.from_bytes(split.read(4), "little") > metadata.serialized_size)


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
