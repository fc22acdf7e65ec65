"""Finds peptides and motifs in sequences: one hit for each place where a match starts."""

import io
import re
from array import array
from collections.abc import Iterator, Sequence
from functools import cache
from typing import cast

import hyperscan
import numpy as np
import pyarrow as pa

import mpiloc
from mpiloc.apps.prosite import Motif, parse_motif
from mpiloc.errors import MpilocError
from mpiloc.kernels.columns import binary_column, fixed_width_array, gather_column, int32_array, row_offsets
from mpiloc.kernels.extents import Ints
from mpiloc.kernels.take import taker
from mpiloc.kernels.text import join_lines

# A scan that finds many hits hands them on in parts, which bounds the memory of their rows.
HITS_A_BATCH = 1 << 16


def protein_job(patterns: Sequence[str]) -> mpiloc.Job:
    if not patterns:
        raise MpilocError("there is nothing to find: give --pattern or --patterns")
    return mpiloc.Job(map_batch=Matcher([parse_motif(pattern) for pattern in dict.fromkeys(patterns)]))


def read_patterns(url: str) -> list[str]:
    """One pattern a line. Blank lines, and those that begin with #, are passed over."""
    try:
        with io.TextIOWrapper(mpiloc.open(url), "utf-8-sig") as file:
            lines = [line.strip() for line in file]
    except UnicodeError:
        raise MpilocError(f"{url} is not UTF-8 text; if it is UTF-16, save it again as UTF-8") from None
    patterns = {number: line for number, line in enumerate(lines, 1) if line and not line.startswith("#")}
    for number, pattern in patterns.items():
        try:
            parse_motif(pattern)
        except MpilocError as error:
            raise MpilocError(f"{url}, line {number}: {error}") from None
    return list(patterns.values())


class Matcher:
    """Hyperscan tells where matches end. That gives the start of a motif of one length; the other motifs are sought
    backward, and Python's `re` then finds the end, taking each repeat as far as it can."""

    def __init__(self, motifs: Sequence[Motif]) -> None:
        self._motifs = motifs
        self._take_texts = taker(binary_column(motif.text.encode() for motif in motifs))
        self._lengths = np.array([motif.length or 0 for motif in motifs])
        self._forward = _compile({at: motif.forward for at, motif in enumerate(motifs) if motif.length})
        self._backward = _compile({at: motif.backward for at, motif in enumerate(motifs) if not motif.length})
        # The others are sought in the column's own bytes, which spares a copy; hits across two sequences are dropped.
        self._needs_line_feeds = any(not motif.length or {"<", ">"} & set(motif.text) for motif in motifs)

    def __call__(self, records: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        text, firsts = self._text_of(records["sequence"])
        motifs, ends = _scan(self._forward, text)
        starts = ends - self._lengths[motifs]
        if self._backward:
            others, from_the_end = _scan(self._backward, bytes(text)[::-1])
            motifs, starts = np.concatenate([motifs, others]), np.concatenate([starts, len(text) - from_the_end])
        owners = firsts.searchsorted(starts, "right") - 1
        order = np.lexsort((motifs, starts))
        order = order[(starts + self._lengths[motifs] <= firsts[owners + 1])[order]]
        for first in range(0, len(order), HITS_A_BATCH):
            part = order[first : first + HITS_A_BATCH]
            yield self._rows(records["id"], text, motifs[part], starts[part], owners[part], firsts)

    def _text_of(self, sequences: pa.Array) -> tuple[memoryview, Ints]:
        """Give the text to scan, and where each sequence begins in it, and the last one ends."""
        offsets = row_offsets(sequences).astype(np.int64)
        if self._needs_line_feeds:
            return memoryview(join_lines(sequences)), offsets - offsets[0] + np.arange(len(offsets))
        return memoryview(sequences.buffers()[2])[offsets[0] : offsets[-1]], offsets - offsets[0]

    def _rows(
        self, ids: pa.Array, text: memoryview, motifs: Ints, starts: Ints, owners: Ints, firsts: Ints
    ) -> pa.RecordBatch:
        ends = starts + self._lengths[motifs]
        for hit in np.flatnonzero(ends == starts).tolist() if self._backward else ():
            match = _greedy(self._motifs[motifs[hit]].forward).match(text, starts[hit])
            assert match is not None
            ends[hit] = match.end()
        columns = {
            "id": taker(ids)(int32_array(owners)),
            "pattern": self._take_texts(int32_array(motifs)),
            "start": fixed_width_array(pa.int64(), (starts - firsts[owners] + 1).data.cast("B")),
            "end": fixed_width_array(pa.int64(), (ends - firsts[owners]).data.cast("B")),
            "match": gather_column(text, starts, ends),
        }
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))


def _compile(expressions: dict[int, bytes]) -> hyperscan.Database | None:
    if not expressions:
        return None
    database = hyperscan.Database(mode=hyperscan.HS_MODE_BLOCK)
    flags = hyperscan.HS_FLAG_CASELESS | hyperscan.HS_FLAG_MULTILINE
    try:
        database.compile(
            expressions=list(expressions.values()), ids=list(expressions), flags=[flags] * len(expressions)
        )
    except hyperscan.error as error:
        raise MpilocError(f"the patterns are too much for the matcher: {error}") from None
    return database


def _scan(database: hyperscan.Database | None, text: bytes | memoryview) -> Ints:
    """Give the motifs' numbers and the matches' ends, as two rows."""
    found = array("q")
    if database and text:
        # It takes any buffer, though its stubs do not say so.
        database.scan(cast(bytes, text), lambda motif, _, end, *__: found.extend((motif, end)))
    return np.frombuffer(found, np.int64).reshape(-1, 2).T


@cache
def _greedy(expression: bytes) -> re.Pattern[bytes]:
    return re.compile(expression, re.IGNORECASE | re.MULTILINE)
