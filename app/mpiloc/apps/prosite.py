"""The syntax of peptides and of PROSITE's patterns."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NoReturn

from mpiloc.errors import MpilocError
from mpiloc.kernels.motifs import UNBOUNDED, Element, Motif

MOST_REPEATS = 1000

# After a plain letter, and as a pattern's last character, a star is the next element: a stop.
_ELEMENT = re.compile(
    r"(?:(?P<one>[a-z*])|\[(?P<start><)?(?P<among>[a-z*]+)(?P<end>>)?\]|\{(?P<other>[a-z*]+)\})"
    r"(?:\((?P<least>\d{1,9})(?:, ?(?P<most>\d{1,9}))?\)|(?<=[]}x])(?P<star>\*))?",
    re.IGNORECASE | re.ASCII,
)
# As much of a bad element as could still begin a good one.
_BEGINNING = re.compile(r"\[<?(?:[a-z*]+>?)?|\{[a-z*]*|\((?:\d+(?:, ?\d*)?)?|", re.IGNORECASE | re.ASCII)
_AMBIGUOUS = {"B": "ND", "Z": "QE"}


def parse_motif(text: str) -> Motif:
    """Dashes between the elements and the final period are optional, so a peptide is a pattern too.

    Raise MpilocError with the position of a fault.
    """
    body = text.removesuffix(".")
    at_start = body.startswith("<")
    at_end = body.endswith(">")
    elements = []
    for found in _elements(text, at_start, len(body) - at_end):
        elements.append(element := _element(found[0]))
        if not (element.least <= element.most <= MOST_REPEATS or found["star"]):
            _refuse(text, found.start("least"), f"a repeat goes from less to more, and up to {MOST_REPEATS}")
        if (element.or_start and found.start()) or (element.or_end and found.end() < len(body)):
            _refuse(text, found.start(), "only the first element may hold '<', and only the last one '>'")
    if not (at_start and at_end) and not any(each.least and not (each.or_start or each.or_end) for each in elements):
        _refuse(text, 0, "it would match where there is no residue")
    return Motif(tuple(elements), at_start, at_end)


def with_ambiguous_residues(motif: Motif) -> Motif:
    """As ScanProsite reads B and Z. In a sequence they match where either of their residues is wanted."""
    return motif._replace(elements=tuple(map(_ambiguous, motif.elements)))


@cache
def _ambiguous(element: Element) -> Element:
    letters = element.letters
    for code, residues in _AMBIGUOUS.items():
        if code in element.letters:
            letters += residues
        elif not element.is_negated and set(residues) & set(element.letters):
            letters += code
    return element._replace(letters=letters)


@cache
def _element(text: str) -> Element:
    found = _ELEMENT.fullmatch(text.upper())
    assert found is not None
    least = 0 if found["star"] else int(found["least"] or 1)
    most = UNBOUNDED if found["star"] else int(found["most"] or least)
    letters = found["one"] or found["among"] or ""
    is_negated = not letters or "X" in letters
    letters = (found["other"] or "") if is_negated else letters
    return Element(letters, is_negated, least, most, bool(found["start"]), bool(found["end"]))


def _elements(text: str, at: int, end: int) -> Iterator[re.Match[str]]:
    while True:
        element = _ELEMENT.match(text, at, end)
        if element and element["star"] and text[element.end() :] in ("", "."):
            element = _ELEMENT.match(text, at, element.start("star"))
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
