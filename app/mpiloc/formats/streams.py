"""The bytes of a file that is compressed, or in another encoding than UTF-8."""

import codecs
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.base import SplitFile
from mpiloc.formats.delimited import ReadInto
from mpiloc.sizes import KIB

_CODECS = {".gz": "gzip", ".bgz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd", ".lz4": "lz4"}

# Read as UTF-8 text, these files would give a wrong answer and no error.
_NOT_PLAIN_TEXT = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "is UTF-32; add --encoding utf-32 (encoding= in Python)",
    rb"\xff\xfe|\xfe\xff": "is UTF-16; add --encoding utf-16 (encoding= in Python)",
    rb"([\t-~]\0){8}": "looks like UTF-16; add --encoding utf-16-le (encoding= in Python)",
    rb"(\0[\t-~]){8}": "looks like UTF-16; add --encoding utf-16-be (encoding= in Python)",
    rb"\x1f\x8b\x08": "holds gzip data; its name must end in .gz, and it must be compressed only once",
    rb"BZh\d1AY&SY": "holds bzip2 data; its name must end in .bz2",
    rb"\x28\xb5\x2f\xfd": "holds zstd data; its name must end in .zst",
    rb"\xfd7zXZ\0|PK\x03\x04|(?s:.{257})ustar[\0 ]": "is an xz, zip or tar archive; unpack it first",
}


def codec_of(url: str) -> str | None:
    return _CODECS.get(posixpath.splitext(url)[1].lower())


def encoding_named(name: str) -> str:
    try:
        b"\0\0\0\0".decode(name)
        return codecs.lookup(name).name.removesuffix("-sig")
    except (LookupError, UnicodeError):
        raise MpilocError(f"{name!r} is not an encoding of text that Python knows") from None


def keeps_ascii(encoding: str) -> bool:
    """Whether a delimiter can be found in the bytes, so that each split can be decoded alone."""
    ascii_bytes = bytes(range(128))
    return ascii_bytes.decode(encoding, "replace") == ascii_bytes.decode()


def refuse_other_than_text(head: bytes, url: str) -> None:
    for signature, problem in _NOT_PLAIN_TEXT.items():
        if re.match(signature, head):
            raise MpilocError(f"{url} {problem}")


@contextmanager
def whole_stream(split: SplitFile, encoding: str | None = None) -> Iterator[ReadInto]:
    """Read from the file's start: decompressed by its suffix and, given an encoding, turned into UTF-8."""
    stream = pa.input_stream(split, compression=codec_of(split.name), buffer_size=256 * KIB)
    if encoding:
        stream = pa.transcoding_input_stream(stream, encoding, "utf-8")

    def read_into(buffer: memoryview) -> int:
        try:
            return int(stream.readinto(buffer))
        except (OSError, pa.ArrowInvalid) as error:
            if getattr(error, "filename", None):
                raise
            raise MpilocError(f"{split.name} is damaged, or not {codec_of(split.name)} data: {error}") from None

    with stream:
        yield read_into
