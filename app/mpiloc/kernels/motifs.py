"""Finding motifs; src/motifs.cpp explains how."""

from array import array
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

import _mpiloc_native as native
from mpiloc.kernels.columns import row_offsets
from mpiloc.kernels.extents import Ints

UNBOUNDED = 2**31 - 1
_STOP_CODE = 27


class Element(NamedTuple):
    """So many of these upper-case `letters`, or of any others. Failing that, the sequence's start or end may do."""

    letters: str
    is_negated: bool = False
    least: int = 1
    most: int = 1
    or_start: bool = False
    or_end: bool = False


class Motif(NamedTuple):
    elements: tuple[Element, ...]
    at_start: bool
    at_end: bool


class Hits(NamedTuple):
    """Starts and ends are places in the column's data. They are ordered by start, and then by motif."""

    starts: Ints
    motifs: Ints
    ends: Ints
    rows: Ints


class MotifFinder:
    """Gives a hit for each place where a match starts, with each repeat taken as far as it can go.

    Without `keeps_included`, it drops a hit that lies within another of its motif. A final `*` is no residue, except
    to a motif that asks for one.
    """

    def __init__(self, motifs: Sequence[Motif], *, keeps_included: bool) -> None:
        self._finder = native.MotifFinder(list(map(_described, motifs)), keeps_included)

    def find(self, sequences: pa.Array) -> Hits:
        """They are a binary column without nulls."""
        found = self._finder.find(sequences.buffers()[2], row_offsets(sequences).data)
        return Hits(*np.frombuffer(found, np.int32).reshape(-1, 4).T.astype(np.int64, order="C"))


def _described(motif: Motif) -> tuple[bytes, bool, bool, bool]:
    sees_stop = any("*" in element.letters and not element.is_negated for element in motif.elements)
    return b"".join(map(_packed, motif.elements)), motif.at_start, motif.at_end, sees_stop


@cache
def _packed(element: Element) -> bytes:
    residues = sum(1 << (_STOP_CODE if letter == "*" else ord(letter) & 31) for letter in set(element.letters))
    return array("I", [residues ^ 0xFFFFFFFF if element.is_negated else residues, *element[2:]]).tobytes()
