"""As much of Thrift's compact protocol as it takes to cut Parquet's footer, and to find its pages' checksums.

Reading raises ValueError for damaged bytes.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import _mpiloc_native as native

_STRUCT = 12


class Field(NamedTuple):
    """Where a field's value lies, and the value if it is an integer."""

    start: int
    end: int
    value: int


def read_struct(data: bytes | memoryview, offset: int = 0) -> tuple[dict[int, Field], int]:
    """Give a struct's fields by their ids, and its end."""
    fields, end = native.thrift_struct(data, offset)
    return {number: Field(*field) for number, field in fields.items()}, end


def read_list(data: bytes, offset: int) -> list[bytes]:
    """Give a list's items, each as it is encoded."""
    return [data[start:end] for start, end in pairwise(native.thrift_list(data, offset))]


def encode_count(number: int) -> bytes:
    """Encode an integer field's value that is not negative."""
    return _varint(2 * number)


def encode_structs(items: Sequence[bytes]) -> bytes:
    """Make a list of structs that are encoded already."""
    header = bytes([len(items) << 4 | _STRUCT]) if len(items) < 15 else bytes([0xF0 | _STRUCT]) + _varint(len(items))
    return b"".join([header, *items])


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 128:
        encoded.append(number & 127 | 128)
        number >>= 7
    return bytes([*encoded, number])
