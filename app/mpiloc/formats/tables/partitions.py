"""Hive's partition columns: directories named `column=value`."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Container, Iterable
from contextlib import suppress
from datetime import date
from urllib.parse import unquote

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.types import common_field, fields_by_name, plain_type

_NOTE = b"mpiloc.partition_types"
_NOTE_VERSION = 1
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,19})\.[0-9]{1,18}")
_NULL = "__HIVE_DEFAULT_PARTITION__"
# Hive's list. Spark would not read other characters' bytes back as UTF-8.
_ESCAPED = re.compile(r"""[\0-\x1f"#%'*/:=?\\\x7f{\[\]^]""")


def folder_name(column: str, text: str | None) -> str:
    name, value = (_ESCAPED.sub(lambda mark: f"%{ord(mark[0]):02X}", each) for each in (column, text or _NULL))
    # A name that begins with a dot would be hidden.
    return f"{'%2E' if name.startswith('.') else name[:1]}{name[1:]}={value}"


def values_in(url: str, bases: Container[str]) -> dict[str, str | None]:
    """Only the directories below the input's own path count, as in Spark. The bases end in no slash."""
    below = list[str]()
    directory = url.rpartition("/")[0]
    while directory not in bases:
        if not directory:
            return {}
        directory, _, name = directory.rpartition("/")
        below.append(name)
    pairs = (name.partition("=") for name in reversed(below))
    return {unquote(name): None if text == _NULL else unquote(text) for name, mark, text in pairs if name and mark}


def type_of(texts: Iterable[str | None], *, infers_more: bool = False) -> pa.DataType:
    """Integers or dates only if each is written just as it would be again, so `007` stays text.

    If it `infers_more`, there are also booleans, decimals of one scale, and all integers of 64 bits.
    """
    known = {text for text in texts if text is not None}
    if not known:
        return pa.string()
    if all(_INTEGER.fullmatch(text) and abs(int(text)) < (2**63 if infers_more else 10**18) for text in known):
        return pa.int64()
    with suppress(ValueError):
        if all(date.fromisoformat(text).isoformat() == text for text in known):
            return pa.date32()
    if infers_more and known <= {"true", "false"}:
        return pa.bool_()
    scales = {len(text.partition(".")[2]) for text in known}
    if infers_more and len(scales) == 1 and all(map(_DECIMAL.fullmatch, known)):
        return pa.decimal128(38, scales.pop())
    return pa.string()


def with_partition_types(schema: pa.Schema, partitions: pa.Schema) -> pa.Schema:
    """Note in a part's schema the types of the columns that only its directories' names hold."""
    note = {"format_version": _NOTE_VERSION, "schema": b64encode(partitions.serialize()).decode()}
    return schema.with_metadata({**(schema.metadata or {}), _NOTE: json.dumps(note).encode()})


def noted_partition_types(schemas: Iterable[pa.Schema]) -> dict[str, pa.DataType]:
    """Give the types that the parts have noted, where they have one in common."""
    all_metadata = (schema.metadata or {} for schema in schemas)
    notes = dict.fromkeys(metadata[_NOTE] for metadata in all_metadata if _NOTE in metadata)
    noted = []
    for note in map(json.loads, notes):
        if note["format_version"] == _NOTE_VERSION:
            noted.append(pa.ipc.read_schema(pa.py_buffer(b64decode(note["schema"]))))
    types = {}
    for name, fields in fields_by_name(noted).items():
        with suppress(MpilocError):
            kind = common_field(fields).type
            is_narrow = pa.types.is_integer(kind) and kind != pa.uint64()
            types[name] = pa.int64() if is_narrow else plain_type(kind)
    return types


def without_note(metadata: dict[bytes, bytes] | None) -> dict[bytes, bytes] | None:
    return {key: value for key, value in (metadata or {}).items() if key != _NOTE} or None
