"""Decodes JSON Lines with Python's parser, which takes NaN and broken text. Those may be in no column that is read."""

import json
import re
from collections.abc import Iterator
from typing import Any

from mpiloc.formats.tables.text_records import ConversionError

_LINE = re.compile(r"[^\r\n]+")
_SPACE = re.compile(r"\s*", re.ASCII)
_ONE_A_LINE = "JSON Lines has one whole object on each line"


class Members(list[tuple[str, Any]]):
    """An object's keys and values. A dict would hide a key that comes twice."""

    __slots__ = ()


class Integer(str):
    """A number as it is written, like `Real`."""

    __slots__ = ()


class Real(str):
    __slots__ = ()


PLAIN = json.JSONDecoder(object_pairs_hook=Members, strict=False)
VERBATIM = json.JSONDecoder(
    object_pairs_hook=Members, parse_int=Integer, parse_float=Real, parse_constant=Real, strict=False
)


def objects_in(text: memoryview, decoder: json.JSONDecoder) -> Iterator[Members]:
    """Raise ConversionError for a line that has anything else. Bytes that are not UTF-8 become surrogates."""
    for line in _LINE.findall(str(text, "utf-8", "surrogateescape")):
        at = _after_space(line, 0)
        while at < len(line):
            if line[at] != "{":
                raise ConversionError(f"it is not a JSON object; {_ONE_A_LINE}, and no array around them")
            try:
                members, end = decoder.raw_decode(line, at)
            except json.JSONDecodeError as error:
                raise ConversionError(
                    f"it is not JSON at character {error.pos + 1} ({error.msg}); {_ONE_A_LINE}"
                ) from None
            except (ValueError, RecursionError) as error:
                raise ConversionError(f"it cannot be decoded: {error}") from None
            yield members
            at = _after_space(line, end)


def as_json(value: Any) -> str:
    """Write again what VERBATIM has decoded."""
    if isinstance(value, Integer | Real):
        return str(value)
    if isinstance(value, Members):
        return "{" + ",".join(f"{as_json(key)}:{as_json(each)}" for key, each in value) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(as_json, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def _after_space(line: str, at: int) -> int:
    return _SPACE.match(line, at).end()  # type: ignore[union-attr]
