"""Peptides and PROSITE's patterns, as regular expressions over sequences that each end in a line feed."""

import re
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

from mpiloc.errors import MpilocError

MOST_REPEATS = 1000

_ELEMENT = re.compile(
    r"(?:(?P<one>[a-z*])|\[(?P<start><)?(?P<among>[a-z*]+)(?P<end>>)?\]|\{(?P<other>[a-z*]+)\})"
    r"(?:\((?P<least>\d{1,9})(?:, ?(?P<most>\d{1,9}))?\))?",
    re.IGNORECASE | re.ASCII,
)
# As much of a bad element as could still begin a good one.
_BEGINNING = re.compile(r"\[<?(?:[a-z*]+>?)?|\{[a-z*]*|\((?:\d+(?:, ?\d*)?)?|", re.IGNORECASE | re.ASCII)


class Motif(NamedTuple):
    """`length` is that of every match, or None if it varies. `backward` matches the reversed sequence."""

    text: str
    forward: bytes
    backward: bytes
    length: int | None


def parse_motif(text: str) -> Motif:
    """Dashes between the elements and the final period are optional, so a peptide is a pattern too."""
    body = text.removesuffix(".")
    at_start, at_end = body.startswith("<"), body.endswith(">")
    forward, backward, shortest, longest = "", "", 0, 0
    for element in _elements(text, at_start, len(body) - at_end):
        least = int(element["least"] or 1)
        most = int(element["most"] or least)
        if not least <= most <= MOST_REPEATS:
            _refuse(text, element.start("least"), f"a repeat goes from less to more, and up to {MOST_REPEATS}")
        if (element["start"] and element.start()) or (element["end"] and element.end() < len(body)):
            _refuse(text, element.start(), "only the first element may hold '<', and only the last one '>'")
        letters = element["one"] or element["among"] or ""
        atom = f"[{letters}]" if letters and "x" not in letters.lower() else rf"[^\n{element['other'] or ''}]"
        atom += "" if least == most == 1 else f"{{{least},{most}}}"
        edges = ["^"] * bool(element["start"]) + ["$"] * bool(element["end"])
        mirrored = ["$" if edge == "^" else "^" for edge in edges]
        forward += f"(?:{'|'.join([atom, *edges])})" if edges else atom
        backward = (f"(?:{'|'.join([atom, *mirrored])})" if edges else atom) + backward
        shortest, longest = shortest + (0 if edges else least), longest + most
    if not shortest:
        _refuse(text, 0, "it would match where there is no residue")
    forward, backward = "^" * at_start + forward + "$" * at_end, "^" * at_end + backward + "$" * at_start
    return Motif(text, forward.encode(), backward.encode(), shortest if shortest == longest else None)


def _elements(text: str, at: int, end: int) -> Iterator[re.Match[str]]:
    while True:
        element = _ELEMENT.match(text, at, end)
        if element is None:
            beginning = _BEGINNING.match(text, at, end)
            fault = beginning.end() if beginning else at
            _refuse(text, fault, f"{text[fault]!r} cannot stand here" if fault < end else "it ends too early")
        yield element
        if element.end() == end:
            return
        at = element.end() + text.startswith("-", element.end())


def _refuse(text: str, at: int, problem: str) -> NoReturn:
    raise MpilocError(f"bad pattern {text!r}, at position {at + 1}: {problem}")
