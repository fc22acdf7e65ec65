"""Compressed files: which codec a file has, by its content or else by its name, and its bytes without that."""

import io
import posixpath
import re
import struct
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.sizes import KIB, MIB

# Given an offset and a length, gives those bytes of a file, or fewer at its end.
ReadAt = Callable[[int, int], bytes]

BGZF_HEADER = re.compile(rb"\x1f\x8b\x08\x04.{6}\x06\0BC\x02\0", re.DOTALL)

_SUFFIXES = {
    ".gz": "gzip",
    ".bgz": "gzip",
    ".bz2": "bz2",
    ".zst": "zstd",
    ".zstd": "zstd",
    ".lz4": "lz4",
    ".deflate": "deflate",
    ".snappy": "Hadoop's block",
}
_MAGIC = {
    BGZF_HEADER.pattern: "bgzf",
    rb"\x1f\x8b\x08": "gzip",
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": "bz2",
    # The second is the frame of metadata with which pzstd begins.
    rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18\x04\0\0\0.{4}\x28\xb5\x2f\xfd": "zstd",
    rb"\x04\x22\x4d\x18": "lz4",
}
_READ_BYTES = 256 * KIB
# Hadoop's blocks have 256 KiB by default.
_LONGEST_CHUNK = 4 * MIB
# Makes one bare block into a frame, whose reader, unlike the block's, tells how long the result is.
_LZ4_FRAME_HEADER = bytes.fromhex("04224d18607073")


def codec_named_by(url: str) -> str | None:
    return _SUFFIXES.get(posixpath.splitext(url)[1].lower())


def codec_in(read_at: ReadAt, url: str) -> str:
    """Give the codec of a file of text, or "" for none. The name counts where the content does not tell."""
    head = read_at(0, 512)
    named = codec_named_by(url) or ""
    for magic, codec in _MAGIC.items():
        if re.match(magic, head, re.DOTALL):
            return codec
    # These two have no mark that text could not begin with, so some of the data must decode too.
    with suppress(zlib.error):
        if re.match(rb"x[\x01^\x9c\xda]", head) and not head.isascii():
            inflater = zlib.decompressobj()
            if inflater.decompress(head, _READ_BYTES) and (inflater.eof or len(head) == 512):
                return "deflate"
    with suppress(OSError, EOFError, pa.ArrowException):
        size = int.from_bytes(head[4:8]) if head[:1] == b"\0" else 0
        if 0 < size <= _LONGEST_CHUNK and next(_hadoop_blocks(io.BytesIO(read_at(0, 8 + size))), b""):
            return "Hadoop's block"
    return "Hadoop's block" if named == "lz4" and head[:1] == b"\0" else named


class Decompressed(io.RawIOBase):
    """Reads a file from where it stands. Data that is cut short or damaged raises MpilocError."""

    def __init__(self, file: Any, codec: str, name: str) -> None:
        self._codec = codec
        self._name = name
        self._stream = _OPENERS[codec](file)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._stream.readinto(buffer))
        except Exception as error:
            # Each library has errors of its own. Those of the file system name a file.
            if getattr(error, "filename", None) or isinstance(error, MpilocError | MemoryError):
                raise
            raise MpilocError(f"{self._name} is damaged, or not {self._codec} data: {error}") from None


class ChunkStream(io.RawIOBase):
    """A stream of what an iterator gives."""

    def __init__(self, pieces: Iterator[Any]) -> None:
        self._pieces = pieces
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._rest:
            if (piece := next(self._pieces, None)) is None:
                return 0
            self._rest = memoryview(piece).cast("B")
        count = min(len(self._rest), len(target := memoryview(buffer).cast("B")))
        target[:count] = self._rest[:count]
        self._rest = self._rest[count:]
        return count


def borrowed(file: Any) -> ChunkStream:
    """For Arrow, which closes the streams that it is given."""
    return ChunkStream(iter(lambda: file.read(_READ_BYTES), b""))


def _gzip(file: IO[bytes]) -> Any:
    from isal.igzip import IGzipFile

    return IGzipFile(fileobj=file, mode="rb")  # type: ignore[no-untyped-call]


def _zstd(file: IO[bytes]) -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    # What `zstd --long=31` needs.
    return zstd.ZstdFile(file, options={zstd.DecompressionParameter.window_log_max: 31})


def _deflated(file: IO[bytes]) -> Iterator[bytes]:
    from isal import isal_zlib

    data = file.read(_READ_BYTES)
    while data:
        inflater = isal_zlib.decompressobj()
        while not inflater.eof:
            yield (piece := inflater.decompress(data, MIB))
            data = inflater.unconsumed_tail or (b"" if piece or inflater.eof else file.read(_READ_BYTES))
            if not (data or piece or inflater.eof):
                raise EOFError("it ends too soon")
        data = inflater.unused_data or file.read(_READ_BYTES)


def _hadoop_blocks(file: IO[bytes]) -> Iterator[Any]:
    """Each block is its length, and then chunks of Snappy or LZ4, each after its own length, until that is reached."""
    decode = None
    while header := file.read(4):
        (missing,) = struct.unpack(">I", header + _exactly(file, 4 - len(header)))
        while missing:
            chunk = _exactly(file, int.from_bytes(_exactly(file, 4)))
            if decode is None:
                decode = _lz4_chunk
                with suppress(OSError, pa.ArrowException):
                    decode = _snappy_chunk if _snappy_chunk(chunk) else decode
            if not 0 < len(piece := decode(chunk)) <= missing:
                raise OSError("a block has another length than it says")
            missing -= len(piece)
            yield piece


def _exactly(file: IO[bytes], size: int) -> bytes:
    if size > 16 * _LONGEST_CHUNK or len(data := file.read(size)) < size:
        raise EOFError("it ends too soon")
    return data


def _snappy_chunk(chunk: bytes) -> pa.Buffer:
    size = 0
    for at, byte in enumerate(chunk[:4]):
        size |= (byte & 127) << 7 * at
        if byte < 128:
            break
    return pa.decompress(chunk, size, "snappy")


def _lz4_chunk(chunk: bytes) -> pa.Buffer:
    frame = pa.py_buffer(_LZ4_FRAME_HEADER + len(chunk).to_bytes(4, "little") + chunk + bytes(4))
    return pa.input_stream(frame, compression="lz4").read_buffer()


_OPENERS: dict[str, Callable[[Any], Any]] = {
    "gzip": _gzip,
    "bgzf": _gzip,
    "zstd": _zstd,
    "bz2": lambda file: pa.input_stream(borrowed(file), compression="bz2", buffer_size=_READ_BYTES),
    "lz4": lambda file: pa.input_stream(borrowed(file), compression="lz4", buffer_size=_READ_BYTES),
    "deflate": lambda file: ChunkStream(_deflated(file)),
    "Hadoop's block": lambda file: ChunkStream(_hadoop_blocks(file)),
}
