"""Compresses a part with the codec that its suffix names, in the form that the codec's own tools read."""

import re
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.sizes import KIB
from mpiloc.storage import Writer
from mpiloc.storage.fileobject import WritableFile

Pieces = Iterable[bytes | memoryview]

# As bgzip has it, so that a member fits 64 KiB even if it does not shrink.
BGZF_BLOCK_BYTES = 0xFF00
# Hadoop's reader has a buffer of 256 KiB, which must hold a block that has grown.
SNAPPY_BLOCK_BYTES = 128 * KIB

_BGZF_HEADER = bytes.fromhex("1f8b08040000000000ff060042430200")
# mpiloc could not read these back.
_UNSUPPORTED = {"7z", "br", "brotli", "lz", "lzma", "lzo", "lzo_deflate", "sz", "xz", "z", "zip"}
_OF_PARQUET = {
    **dict.fromkeys(["gz", "gzip"], "gzip"),
    **dict.fromkeys(["zst", "zstd"], "zstd"),
    **dict.fromkeys(["br", "brotli"], "brotli"),
    "lz4": "lz4",
    "snappy": "snappy",
}


def check_suffix(suffix: object) -> None:
    if not (isinstance(suffix, str) and re.fullmatch(r"([._-][\w.-]{0,40})?", suffix)):
        raise MpilocError(f'suffix= takes the end of a file\'s name, such as ".parquet", not {suffix!r}')


def text_writer(suffix: str) -> Callable[[Pieces, Writer], None]:
    """Give the function that writes a part of text. Raise MpilocError for a codec that it lacks."""
    *inner, last = suffix.lower().split(".")
    if last in _UNSUPPORTED or any(word in _WRITERS or word in _UNSUPPORTED for word in inner):
        endings = ", ".join(f".{name}" for name in _WRITERS)
        raise MpilocError(f"text cannot be compressed as suffix={suffix!r} says; it may end in one of {endings}")
    return _WRITERS.get(last, _write_plain)


def parquet_codec(suffix: str, compression: str) -> str:
    """Parquet compresses its pages, not the file. Raise MpilocError for a suffix that would name another codec."""
    words = [word for word in suffix.lower().split(".") if word in _WRITERS or word in _UNSUPPORTED]
    if compression == "auto":
        compression = _OF_PARQUET.get(words[0], "zstd") if words else "zstd"
    if any(_OF_PARQUET.get(word) != str(compression).lower() for word in words):
        raise MpilocError(f"suffix={suffix!r} names another codec than the Parquet files would have, {compression}")
    return compression


def _write_plain(pieces: Pieces, part: Writer) -> None:
    for piece in pieces:
        part.write(piece)


def _write_deflated(window_bits: int, pieces: Pieces, part: Writer) -> None:
    from isal import isal_zlib

    compressor = isal_zlib.compressobj(wbits=window_bits)
    _write_plain(filter(None, map(compressor.compress, pieces)), part)
    part.write(compressor.flush())


def _write_frame(codec: str, pieces: Pieces, part: Writer) -> None:
    with WritableFile("", nullcontext(part)) as file, pa.CompressedOutputStream(file, codec) as stream:
        for piece in pieces:
            stream.write(piece)


def _write_bgzf(pieces: Pieces, part: Writer) -> None:
    for block in _blocks(pieces, BGZF_BLOCK_BYTES):
        part.write(_bgzf_member(block))
    # An empty member marks the end.
    part.write(_bgzf_member(b""))


def _bgzf_member(block: bytes | memoryview) -> bytes:
    body = zlib.compress(block, wbits=-zlib.MAX_WBITS) + struct.pack("<II", zlib.crc32(block), len(block))
    # The size of the whole member, less one.
    return _BGZF_HEADER + struct.pack("<H", len(_BGZF_HEADER) + len(body) + 1) + body


def _write_hadoop_snappy(pieces: Pieces, part: Writer) -> None:
    for block in _blocks(pieces, SNAPPY_BLOCK_BYTES):
        chunk = pa.compress(block, "snappy", asbytes=True)
        part.write(struct.pack(">II", len(block), len(chunk)) + chunk)


def _blocks(pieces: Pieces, size: int) -> Iterator[memoryview]:
    for piece in pieces:
        for start in range(0, len(piece), size):
            yield memoryview(piece)[start : start + size]


_WRITERS: dict[str, Callable[[Pieces, Writer], None]] = {
    **dict.fromkeys(["gz", "gzip"], partial(_write_deflated, 16 + zlib.MAX_WBITS)),
    **dict.fromkeys(["zst", "zstd"], partial(_write_frame, "zstd")),
    **dict.fromkeys(["bz2", "bzip2"], partial(_write_frame, "bz2")),
    "bgz": _write_bgzf,
    "lz4": partial(_write_frame, "lz4"),
    "deflate": partial(_write_deflated, zlib.MAX_WBITS),
    "snappy": _write_hadoop_snappy,
}
