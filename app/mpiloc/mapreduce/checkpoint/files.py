"""A checkpoint's file: compressed Arrow frames, a footer in JSON, and its length with a CRC-32 of both.

A file counts once that CRC is there and right, so nothing is renamed, and what a killed rank leaves is harmless.
"""

import json
import struct
import zlib
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mpiloc.kernels.columns import fixed_width_array, fixed_width_bytes, row_offsets
from mpiloc.kernels.packed import PACKED
from mpiloc.mapreduce.batches import Batches, from_frames, to_frame
from mpiloc.storage import Location, StoredFile
from mpiloc.storage.fileobject import ReadableFile
from mpiloc.storage.locations import open_reader, read_range

FORMAT_VERSION = 1
# So that it outlasts its node, which has the first replica.
REPLICATION = 2

_JOINED_KEYS = "mpiloc: the keys of the next batch"
_TAIL = struct.Struct("<QI")


class FileWriter:
    def __init__(self, location: Location, scratch: str | None) -> None:
        self.name = location.name
        self._checksum, self._open = 0, ExitStack()
        self._file = self._open.enter_context(
            location.fs.create(location.path, replication=REPLICATION, scratch=scratch)
        )

    def write(self, batch: pa.RecordBatch) -> None:
        for part in _with_key_lengths(batch):
            self._write(memoryview(to_frame(part, "zstd")))

    def close(self, footer: dict[str, Any]) -> None:
        with self._open:
            self._write(text := json.dumps({"format_version": FORMAT_VERSION, **footer}).encode())
            self._file.write(_TAIL.pack(len(text), self._checksum))

    def _write(self, data: bytes | memoryview) -> None:
        self._checksum = zlib.crc32(data, self._checksum)
        self._file.write(data)


class IntactFile(NamedTuple):
    stored: StoredFile
    frame_bytes: int
    footer: dict[str, Any]

    def batches(self, host: str) -> Batches:
        with closing(ReadableFile(self.stored, open_reader(self.stored, host))) as file:
            yield from _with_key_offsets(from_frames(pa.PythonFile(file, "r"), self.frame_bytes))


def _with_key_lengths(batch: pa.RecordBatch) -> list[pa.RecordBatch]:
    """Offsets do not compress, and take as much room as short keys. So give all the keys as one, and their lengths."""
    keys = batch.column(0)
    if keys.type not in (pa.binary(), pa.string(), PACKED) or keys.null_count or not len(keys):
        return [batch]
    offsets = row_offsets(keys)
    lengths = np.diff(offsets)
    lengths = lengths.astype(np.min_scalar_type(lengths.max()))
    joined = pa.Array.from_buffers(keys.type, 1, [None, pa.py_buffer(offsets[[0, -1]]), keys.buffers()[2]])
    column = fixed_width_array(pa.from_numpy_dtype(lengths.dtype), lengths.data.cast("B"))
    return [pa.RecordBatch.from_arrays([joined], [_JOINED_KEYS]), batch.set_column(0, batch.schema.names[0], column)]


def _with_key_offsets(batches: Batches) -> Batches:
    for batch in batches:
        if batch.schema.names == [_JOINED_KEYS]:
            joined, batch = batch.column(0), next(batches)
            lengths = np.frombuffer(fixed_width_bytes(batch.column(0)), f"u{batch.column(0).type.byte_width}")
            offsets = np.concatenate([row_offsets(joined)[:1], lengths]).cumsum(dtype=np.int32)
            keys = pa.Array.from_buffers(joined.type, len(batch), [None, pa.py_buffer(offsets), joined.buffers()[2]])
            batch = batch.set_column(0, batch.schema.names[0], keys)
        yield batch


def verified(file: StoredFile, host: str) -> IntactFile | None:
    """Read all of a file, and give None if it is unfinished, damaged, lost or of another format."""
    end, checksum = file.size - _TAIL.size, 0
    if end <= 0:
        return None
    try:
        footer_bytes, expected = _TAIL.unpack(_bytes(file, end, file.size, host))
        for piece in read_range(file, 0, end, host) if footer_bytes <= end else ():
            checksum = zlib.crc32(piece, checksum)
        if checksum != expected or not 0 < footer_bytes <= end:
            return None
        footer = json.loads(_bytes(file, end - footer_bytes, end, host))
    except OSError:
        return None
    return IntactFile(file, end - footer_bytes, footer) if footer["format_version"] == FORMAT_VERSION else None


def _bytes(file: StoredFile, start: int, end: int, host: str) -> bytes:
    return b"".join(map(bytes, read_range(file, start, end, host)))
