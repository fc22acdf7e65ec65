"""Hive's partition columns: directories named `column=value`."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date
from urllib.parse import unquote

import pyarrow as pa

_NULL = "__HIVE_DEFAULT_PARTITION__"


def values_in(url: str, bases: Sequence[str]) -> dict[str, str | None]:
    """Only the directories below the input's own path count, as in Spark."""
    base = max((base for base in bases if url.startswith(base.rstrip("/") + "/")), key=len, default=url)
    pairs = (name.partition("=") for name in url.removeprefix(base).split("/")[:-1])
    return {unquote(name): None if text == _NULL else unquote(text) for name, mark, text in pairs if name and mark}


def type_of(texts: Iterable[str | None]) -> pa.DataType:
    """Integers or dates only if each is written just as it would be again, so `007` stays text."""
    known = {text for text in texts if text is not None}
    if known and all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in known):
        return pa.int64()
    with suppress(ValueError):
        if known and all(date.fromisoformat(text).isoformat() == text for text in known):
            return pa.date32()
    return pa.string()


def value_of(text: str | None, kind: pa.DataType) -> int | date | str | None:
    if text is None or kind == pa.string():
        return text
    return int(text) if kind == pa.int64() else date.fromisoformat(text)
