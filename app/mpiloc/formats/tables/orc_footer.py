"""What Arrow does not tell of an ORC file: where its stripes lie, and which calendar its dates follow."""

import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from mpiloc.formats.split_file import SplitFile

if TYPE_CHECKING:
    from pyarrow.orc import ORCFile

# The numbers of fields in ORC's protocol buffers: of the footer, and of a stripe.
_STRIPES = 3
_CALENDAR = 11
_OFFSET = 1
_INDEX_LENGTH = 2
_DATA_LENGTH = 3
_FOOTER_LENGTH = 4
_ROWS = 5
_PROLEPTIC = 2
_CHUNK_HEADER_BYTES = 3
_CODECS = {"SNAPPY": "snappy", "LZ4": "lz4_raw"}


class Stripe(NamedTuple):
    start: int
    end: int
    rows: int


class OrcFooter(NamedTuple):
    stripes: list[Stripe]
    # Whether dates before October 1582 count as in the Julian calendar, where Arrow's do not.
    is_julian: bool


def read_footer(split: SplitFile, file: "ORCFile") -> OrcFooter:
    split.seek(split.size - 1 - file.file_postscript_length - file.file_footer_length)
    footer = b"".join(_chunks(split.read(file.file_footer_length), file))
    stripes = []
    is_julian = file.writer == "ORC_JAVA"
    for number, value in _fields(footer):
        if number == _STRIPES and isinstance(value, bytes):
            stripes.append(_stripe(value))
        if number == _CALENDAR:
            is_julian = value != _PROLEPTIC
        # Arrow's codecs fill the last chunk up with any bytes.
        if number >= _CALENDAR or (len(stripes) == file.nstripes and not is_julian):
            break
    return OrcFooter(stripes, is_julian)


def _stripe(message: bytes) -> Stripe:
    numbers = {number: value for number, value in _fields(message) if isinstance(value, int)}
    length = sum(numbers.get(part, 0) for part in (_INDEX_LENGTH, _DATA_LENGTH, _FOOTER_LENGTH))
    return Stripe(numbers[_OFFSET], numbers[_OFFSET] + length, numbers.get(_ROWS, 0))


def _chunks(stored: bytes, file: "ORCFile") -> Iterator[bytes]:
    if file.compression == "UNCOMPRESSED":
        yield stored
        return
    at = 0
    while at < len(stored):
        length, is_plain = divmod(int.from_bytes(stored[at : at + _CHUNK_HEADER_BYTES], "little"), 2)
        at += _CHUNK_HEADER_BYTES + length
        chunk = stored[at - length : at]
        yield chunk if is_plain else _decompressed(chunk, file)


def _decompressed(chunk: bytes, file: "ORCFile") -> bytes:
    if file.compression == "ZLIB":
        return zlib.decompress(chunk, -zlib.MAX_WBITS)
    if file.compression == "ZSTD":
        return bytes(pa.input_stream(pa.py_buffer(chunk), "zstd").read())
    size = _varint(chunk, 0)[0] if file.compression == "SNAPPY" else file.compression_size
    return bytes(pa.decompress(chunk, size, _CODECS[file.compression]))


def _fields(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    """These messages hold only integers and strings of bytes."""
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        value, at = _varint(message, at)
        number, wire_type = divmod(tag, 8)
        if wire_type:
            at += value
        yield number, message[at - value : at] if wire_type else value


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """Give its value and its end."""
    value = 0
    for place, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << (7 * place)
        if byte < 0x80:
            return value, start + place + 1
    return value, len(data)
