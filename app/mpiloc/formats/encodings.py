"""Whether bytes are text, and in which encodings that can be split."""

import codecs
import re

from mpiloc.errors import MpilocError

HEAD_BYTES = 4096

# Read as UTF-8 text, these files would give a wrong answer and no error.
_NOT_PLAIN_TEXT = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "is UTF-32; add --encoding utf-32 (encoding= in Python)",
    rb"\xff\xfe|\xfe\xff": "is UTF-16; add --encoding utf-16 (encoding= in Python)",
    rb"([\t-~]\0){8}": "looks like UTF-16; add --encoding utf-16-le (encoding= in Python)",
    rb"(\0[\t-~]){8}": "looks like UTF-16; add --encoding utf-16-be (encoding= in Python)",
    rb"\x1f\x8b\x08|BZh\d1AY&SY|\x28\xb5\x2f\xfd": "is compressed twice",
    rb"\xfd7zXZ\0|PK\x03\x04|(?s:.{257})ustar[\0 ]": "is an xz, zip or tar archive; unpack it first",
    rb"\x89LZO\0|\xff\x06\0\0sNaPpY": "is compressed by lzop or in Snappy's framing; unpack it first",
    rb"PAR1\x15": "is Parquet, not text; read it with mpiloc.parquet",
    rb"SEQ[\x04-\x06]": "is a Hadoop SequenceFile, not text",
    rb"ORC(?s:.{,16})\0": "is ORC, not text",
    rb"Obj\x01(?s:.*)avro\.schema": "is Avro, not text",
    rb"ARROW1\0\0": "is an Arrow file, not text",
    rb"BAM\x01(?s:...)\0|CRAM[\x01-\x04][\0\x01]": "is BAM or CRAM, not text",
    rb"\x89HDF\r\n|CDF[\x01\x02\x05]\0": "is HDF5 or netCDF, not text",
    rb"\x93NUMPY": "is a NumPy array, not text",
    rb"%PDF-\d": "is a PDF, not text",
}
# Not white space, the escape of terminals' colours, or what Hive and ASCII itself separate fields with.
_NEVER_IN_TEXT = re.compile(rb"[\0\x04-\x08\x0e-\x1a]")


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


def refuse_known_formats(head: bytes, url: str) -> None:
    for signature, problem in _NOT_PLAIN_TEXT.items():
        if re.match(signature, head):
            raise MpilocError(f"{url} {problem}")


def refuse_binary(head: bytes, url: str) -> None:
    """Random bytes have one in fourteen such characters, and of many kinds. A log may have a run of zeros."""
    strange = _NEVER_IN_TEXT.findall(head)
    if len(set(strange)) >= 8 and 32 * len(strange) >= len(head):
        raise MpilocError(f"{url} is binary data, not text; --encoding latin-1 (encoding= in Python) takes any bytes")
