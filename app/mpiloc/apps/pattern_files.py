"""Files of patterns: one on each line, perhaps with a name, or PROSITE's own prosite.dat."""

import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import mpiloc
from mpiloc.apps.prosite import parse_motif
from mpiloc.errors import MpilocError, MpilocWarning

_ENTRY = re.compile(r"(ID|AC|PA|CC)   |//")
_NAMED = re.compile(r"([^\t]+?)\s*\t\s*(.*)|([^\s(]+) +(.*)")


class Pattern(NamedTuple):
    """Its hits carry the `name`."""

    name: str
    text: str


def read_patterns(url: str) -> list[Pattern]:
    """Warn of the entries that are profiles. Raise MpilocError, with its line, for a pattern that is malformed."""
    patterns = []
    skipped = 0
    try:
        with mpiloc.open(url, "r", encoding="utf-8-sig") as file:
            for number, line in (lines := enumerate(file, 1)):
                try:
                    if _ENTRY.match(line):
                        pattern = _entry(chain([line], (line for _, line in lines)))
                    else:
                        pattern = _line(line.partition("#")[0].strip())
                    if pattern and pattern.text:
                        parse_motif(pattern.text)
                        patterns.append(pattern)
                    skipped += bool(pattern and not pattern.text)
                except MpilocError as error:
                    raise MpilocError(f"{url}, line {number}: {error}") from None
    except UnicodeError:
        raise MpilocError(f"{url} is not UTF-8 text; unpack it, or if it is UTF-16, save it again as UTF-8") from None
    if skipped:
        entries = "entry, which is a profile" if skipped == 1 else "entries, which are profiles"
        warnings.warn(f"{url}: skipped {skipped} {entries} and not patterns", MpilocWarning, 2)
    return patterns


def _line(line: str) -> Pattern | None:
    if not (named := _NAMED.fullmatch(line)):
        return Pattern(line, line) if line else None
    name, text = filter(None, named.groups())
    # Most words are peptides too, so the two could be taken for each other.
    is_capitalised = [each.replace("x", "").isupper() for each in (name, text)]
    if ("\t" not in line or is_capitalised == [True, False]) and _is_pattern(name):
        raise MpilocError(f"{line!r} begins with a pattern; a name goes first, before a tab, and a comment after '#'")
    return Pattern(name, text)


def _is_pattern(text: str) -> bool:
    try:
        parse_motif(text)
    except MpilocError:
        return False
    return True


def _entry(lines: Iterator[str]) -> Pattern | None:
    """Take an entry's lines. A profile has no text, and the notice at the file's head is no entry."""
    fields: dict[str, str] = {}
    for code, value in _fields(lines):
        if code in ("ID", "AC") and code in fields:
            raise MpilocError("this entry has no // at its end")
        fields[code] = fields.get(code, "") + value
    name = fields.get("AC", fields.get("ID", "")).partition(";")[0]
    text = fields.get("PA", "")
    if ("PATTERN" in fields.get("ID", "").partition(";")[2] or text) and not (
        text.endswith(".") or (text and "//" in fields)
    ):
        raise MpilocError(f"the entry {name} is cut short: it has no whole PA")
    return Pattern(name or text, text) if name or text else None


def _fields(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    for line in lines:
        if line[:2] in ("ID", "AC", "PA", "//"):
            yield line[:2], line[2:].strip()
        if line.startswith("//"):
            return
        if line[2:5].strip() and not line.startswith("#"):
            raise MpilocError(f"this entry has no // before {line.strip()!r:.60}")
