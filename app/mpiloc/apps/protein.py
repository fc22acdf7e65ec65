"""Finds peptides and motifs in sequences: one hit for each place where a match starts."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import pyarrow as pa

import mpiloc
from mpiloc.apps.pattern_files import Pattern
from mpiloc.apps.prosite import parse_motif, with_ambiguous_residues
from mpiloc.errors import MpilocError
from mpiloc.kernels.columns import binary_column, fixed_width_array, gather_column, int32_array, row_offsets
from mpiloc.kernels.motifs import Hits, MotifFinder
from mpiloc.kernels.row_sizes import cuts
from mpiloc.kernels.take import taker
from mpiloc.sizes import MIB

# A scan that finds many hits hands them on in parts, which bounds the memory of their rows.
BATCH_BYTES = 4 * MIB
BYTES_A_HIT = 64


def protein_job(patterns: Sequence[Pattern], *, scanprosite: bool = False) -> mpiloc.Job:
    """Raise MpilocError if there is no pattern, or a malformed one."""
    if not patterns:
        raise MpilocError("there is nothing to find: give --pattern or --patterns")
    return mpiloc.Job(map_batch=Matcher(list(dict.fromkeys(patterns)), scanprosite=scanprosite))


class Matcher:
    def __init__(self, patterns: Sequence[Pattern], *, scanprosite: bool) -> None:
        self._motifs = [parse_motif(pattern.text) for pattern in patterns]
        self._keeps_included = not scanprosite
        self._names = binary_column(pattern.name.encode() for pattern in patterns)
        if scanprosite:
            self._motifs = list(map(with_ambiguous_residues, self._motifs))

    @cached_property
    def _finder(self) -> MotifFinder:
        """Made late, since a checkpoint could not tell one from another."""
        return MotifFinder(self._motifs, keeps_included=self._keeps_included)

    def __call__(self, records: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        hits = self._finder.find(records["sequence"])
        for first, last in cuts(hits.ends - hits.starts + BYTES_A_HIT, len(hits.rows), BATCH_BYTES):
            yield self._rows(records, Hits(*(column[first:last] for column in hits)))

    def _rows(self, records: pa.RecordBatch, hits: Hits) -> pa.RecordBatch:
        firsts = row_offsets(records["sequence"])[hits.rows]
        columns = {
            "id": taker(records["id"])(int32_array(hits.rows)),
            "pattern": taker(self._names)(int32_array(hits.motifs)),
            "start": fixed_width_array(pa.int64(), (hits.starts - firsts + 1).data.cast("B")),
            "end": fixed_width_array(pa.int64(), (hits.ends - firsts).data.cast("B")),
            "match": gather_column(memoryview(records["sequence"].buffers()[2]), hits.starts, hits.ends),
        }
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
