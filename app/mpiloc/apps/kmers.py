"""Counts k-mers: the map packs them into bins, and the reduce counts one bin at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
from mpi4py import MPI

import mpiloc
from mpiloc.kernels.kmers import KmerCounter, binned_kmers
from mpiloc.sizes import parse_size


def count_kmers(
    source: mpiloc.Format,
    output: str,
    k: int,
    *,
    min_count: int = 1,
    histogram: str | None = None,
    forward: bool = False,
    memory: int | str = "1GiB",
    **options: Any,
) -> None:
    """Write rows of k-mer and count, and a histogram of all the counts. Collective; it fails as `Job.run` does."""
    # With its growth, that is the share of the budget which a reduce leaves free.
    table_bytes = parse_size(memory) // 8
    counter = partial(
        KmerCounter, k, canonical=not forward, table_bytes=table_bytes, spill_dir=options.get("spill_dir")
    )
    reducer = _Reducer(counter, min_count, keeps_spectrum=bool(histogram))
    job = mpiloc.Job(map_batch=lambda records: binned_kmers(records["sequence"], k), reduce_batches=reducer)
    also_write = {histogram: reducer.histogram} if histogram else {}
    job.run(source, mpiloc.tsv(output), memory=memory, also_write=also_write, **options)


@dataclass
class _Reducer:
    new_counter: partial[KmerCounter]
    min_count: int
    keeps_spectrum: bool
    # How many of this rank's k-mers have each count.
    spectrum: Counter[int] = field(default_factory=Counter)

    def __call__(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        counter = self.new_counter()
        for _, pieces in groupby(_by_bin(batches), itemgetter(0)):
            for entries in counter.count(packed for _, packed in pieces):
                counts = entries[:, -1].view(np.int64)
                if self.keeps_spectrum:
                    self.spectrum.update(dict(np.column_stack(np.unique(counts, return_counts=True)).tolist()))
                yield counter.rows(entries[counts >= self.min_count] if self.min_count > 1 else entries)

    def histogram(self) -> str:
        """Collective."""
        spectrum = sum(MPI.COMM_WORLD.gather(self.spectrum) or (), Counter[int]())
        return "".join(f"{count}\t{kmers}\n" for count, kmers in sorted(spectrum.items()))

    def __getstate__(self) -> None:
        """A checkpoint holds only the map's work, so it serves a later run with another budget too."""


def _by_bin(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[int, pa.Array]]:
    for batch in batches:
        bins, starts, counts = np.unique(np.from_dlpack(batch["bin"]), return_index=True, return_counts=True)
        for number, start, count in zip(bins.tolist(), starts.tolist(), counts.tolist(), strict=True):
            yield number, batch["kmers"].slice(start, count)
