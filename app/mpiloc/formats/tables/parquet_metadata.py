"""Reads a Parquet file's metadata. A process keeps that of its last few files, for later stages and jobs."""

import threading
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from mpiloc.formats.split_file import SplitFile
from mpiloc.formats.tables.damage import DamagedError
from mpiloc.kernels import thrift
from mpiloc.sizes import KIB, MIB
from mpiloc.storage.fileobject import ReadableFile

if TYPE_CHECKING:
    from pyarrow.parquet import FileMetaData, ParquetFile

# As it is encoded. Decoded, it takes about ten times as much.
_KEPT_BYTES = 1 * MIB
# After the metadata: its length, and the magic bytes.
_TAIL_BYTES = 8
# The ids of two of its fields.
_NUM_ROWS = 3
_ROW_GROUPS = 4


def open_parquet(
    split: ReadableFile | pa.NativeFile, metadata: "FileMetaData | None" = None, **options: Any
) -> "ParquetFile":
    from pyarrow.parquet import ParquetFile

    # In nanoseconds, the INT96 dates that Spark and Hive write would wrap around before 1677 and after 2262.
    settings = {"coerce_int96_timestamp_unit": "us", "page_checksum_verification": True, "buffer_size": 256 * KIB}
    return ParquetFile(split, metadata=metadata, pre_buffer=False, **settings | options)


class Metadata:
    """`encoded` ends with the file's last bytes."""

    def __init__(self, encoded: bytes) -> None:
        file = open_parquet(pa.BufferReader(encoded))
        self.encoded = encoded
        self.parsed = file.metadata
        self.schema = file.schema_arrow
        self._chunks: dict[int, list[tuple[int, int]]] = {}

    @property
    def has_encrypted_columns(self) -> bool:
        """Then a signature follows the metadata. Asked about such a column, Arrow aborts the process."""
        return bool(len(self.encoded) - _TAIL_BYTES > self.parsed.serialized_size)

    @cached_property
    def leaf_paths(self) -> list[str]:
        return [self.parsed.schema.column(leaf).path for leaf in range(self.parsed.num_columns)]

    @cached_property
    def group_rows(self) -> list[int]:
        return [self.parsed.row_group(number).num_rows for number in range(self.parsed.num_row_groups)]

    @cached_property
    def first_rows(self) -> list[int]:
        return list(accumulate(self.group_rows, initial=0))

    def extent(self, group: int, leaves: Sequence[int]) -> tuple[int, int]:
        """Give the start and the end of some columns in a row group."""
        chunks = [self._chunks_of(leaf)[group] for leaf in leaves]
        # An empty chunk may have no offset.
        return min((start for start, _ in chunks if start), default=0), max(map(sum, chunks), default=0)

    def with_only(self, groups: Sequence[int]) -> bytes:
        """Give the footer of a file that has only these row groups."""
        before, between, encoded_groups, after = self._encoded_parts
        rows = thrift.encode_count(sum(self.group_rows[number] for number in groups))
        chosen = thrift.encode_structs([encoded_groups[number] for number in groups])
        metadata = b"".join([before, rows, between, chosen, after])
        return metadata + len(metadata).to_bytes(4, "little") + b"PAR1"

    def _chunks_of(self, leaf: int) -> list[tuple[int, int]]:
        """Give the column's offset and length in each row group."""
        if leaf not in self._chunks:
            chunks = (self.parsed.row_group(number).column(leaf) for number in range(len(self.group_rows)))
            self._chunks[leaf] = [
                (chunk.dictionary_page_offset or chunk.data_page_offset, chunk.total_compressed_size)
                for chunk in chunks
            ]
        return self._chunks[leaf]

    @cached_property
    def _encoded_parts(self) -> tuple[bytes, bytes, list[bytes], bytes]:
        """What lies before the number of rows, and between that and the row groups; each of those; and the rest."""
        fields, end = thrift.read_struct(self.encoded)
        rows = fields[_NUM_ROWS]
        groups = fields[_ROW_GROUPS]
        if rows.start > groups.start:
            raise DamagedError("the fields of its footer are out of order")
        return (
            self.encoded[: rows.start],
            self.encoded[rows.end : groups.start],
            thrift.read_list(self.encoded, groups.start),
            self.encoded[groups.end : end],
        )


class _Recent:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[object, Metadata] = {}
        self._bytes = 0

    def get(self, key: object) -> Metadata | None:
        return self._kept.get(key)

    def put(self, key: object, metadata: Metadata) -> None:
        with self._lock:
            if key in self._kept or len(metadata.encoded) > _KEPT_BYTES:
                return
            self._kept[key] = metadata
            self._bytes += len(metadata.encoded)
            while self._bytes > _KEPT_BYTES:
                self._bytes -= len(self._kept.pop(next(iter(self._kept))).encoded)


_recent = _Recent()


def metadata_of(split: SplitFile) -> Metadata:
    """Raise DamagedError, or one of Arrow's errors, for a file that is not Parquet."""
    version = split.stored.version
    key = split.name, split.size, version.content_id
    metadata = _recent.get(key) or Metadata(_read_footer(split))
    if version.content_id and version.time >= version.trusted_from:
        _recent.put(key, metadata)
    return metadata


def _read_footer(split: SplitFile) -> bytes:
    split.seek(max(0, split.size - _TAIL_BYTES))
    tail = split.read(_TAIL_BYTES)
    # PARE marks a footer that is encrypted, which Arrow will say.
    if tail[4:] not in (b"PAR1", b"PARE"):
        raise DamagedError("it does not end with Parquet's magic bytes, and so is cut short or of another format")
    length = int.from_bytes(tail[:4], "little")
    if length + _TAIL_BYTES > split.size:
        raise DamagedError("its footer is longer than the file")
    split.seek(split.size - _TAIL_BYTES - length)
    return split.read(length) + tail
