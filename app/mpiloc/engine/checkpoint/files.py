"""A checkpoint's file: compressed Arrow frames, a footer in JSON, and its length with a CRC-32 of both.

A file counts once that CRC is there and right, so nothing is renamed, and what a killed rank leaves is harmless.
"""

import json
import struct
import zlib
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import pyarrow as pa

from mpiloc.engine.batches import Batches, from_frames, to_frame
from mpiloc.engine.checkpoint.compaction import compressible, restored
from mpiloc.storage import Location, StoredFile
from mpiloc.storage.fileobject import ReadableFile
from mpiloc.storage.locations import open_reader, read_range

FORMAT_VERSION = 2
# So that it outlasts its node, which has the first replica.
REPLICATION = 2

_TAIL = struct.Struct("<QI")


class FileWriter:
    def __init__(self, location: Location, scratch: str | None) -> None:
        self.name = location.name
        self._checksum = 0
        self._open = ExitStack()
        self._file = self._open.enter_context(
            location.fs.create(location.path, replication=REPLICATION, scratch=scratch)
        )

    def write(self, batch: pa.RecordBatch) -> None:
        for part in compressible(batch):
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
            yield from restored(from_frames(pa.PythonFile(file, "r"), self.frame_bytes))


def verified(file: StoredFile, host: str) -> IntactFile | None:
    """Read all of a file, and give None if it is unfinished, damaged, lost or of another format."""
    end = file.size - _TAIL.size
    checksum = 0
    if end <= 0:
        return None
    try:
        footer_bytes, expected = _TAIL.unpack(_bytes(file, end, file.size, host))
        if not 0 < footer_bytes <= end:
            return None
        for piece in read_range(file, 0, end, host):
            checksum = zlib.crc32(piece, checksum)
        if checksum != expected:
            return None
        footer = json.loads(_bytes(file, end - footer_bytes, end, host))
    except OSError:
        return None
    return IntactFile(file, end - footer_bytes, footer) if footer["format_version"] == FORMAT_VERSION else None


def _bytes(file: StoredFile, start: int, end: int, host: str) -> bytes:
    return b"".join(map(bytes, read_range(file, start, end, host)))
