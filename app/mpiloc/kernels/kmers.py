"""Counting k-mers; src/super_kmers.hpp explains how."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import _mpiloc_native as native
from mpiloc.kernels.columns import as_column, binary_array, fixed_width_array, row_offsets

LONGEST_K = 63
# So that a chromosome's k-mers come in batches too.
BASES_A_BATCH = 4 << 20
ENTRIES_A_BATCH = 1 << 14

# A row for each k-mer: its one or two words, and its count.
Entries = NDArray[np.uint64]


def binned_kmers(sequences: pa.Array, k: int) -> Iterator[pa.RecordBatch]:
    """Give rows of a `bin` and some `kmers`, packed. Both strands of a k-mer always have the same bin."""
    column = as_column(sequences)
    offsets = row_offsets(sequences)
    for start in range(0, offsets[-1] - offsets[0], BASES_A_BATCH):
        bins, kmers = native.bin_kmers(column, k, start, start + BASES_A_BATCH)
        yield pa.RecordBatch.from_arrays([fixed_width_array(pa.int64(), bins), binary_array(kmers)], ["bin", "kmers"])


class KmerCounter:
    """Its table takes up to `table_bytes`, half as much again while it grows or is emptied, and 256 KiB besides.

    A bin with more k-mers than that is divided, by two bases at a time, among files in `spill_dir`.
    """

    def __init__(self, k: int, *, canonical: bool, table_bytes: int, spill_dir: str | None = None) -> None:
        self._k = k
        self._columns = 2 if k <= 32 else 3
        self._spill_dir = spill_dir
        self._table = (native.ShortKmerTable if k <= 32 else native.LongKmerTable)(k, canonical, table_bytes)

    def count(self, packed: Iterable[pa.Array]) -> Iterator[Entries]:
        """Take all the `kmers` of a bin, and give each k-mer once."""
        spans = ((memoryview(column.buffers()[2]).cast("B"), row_offsets(column)) for column in packed)
        return self._counted((data[at[0] : at[-1]] for data, at in spans), self._table.add_super_kmers, 0)

    def rows(self, entries: Entries) -> pa.RecordBatch:
        """Give the columns `kmer` and `count`."""
        letters = fixed_width_array(pa.binary(self._k), self._table.spell(entries.ravel().data))
        counts = fixed_width_array(pa.int64(), entries[:, -1].copy().view(np.uint8).data)
        return pa.RecordBatch.from_arrays([letters, counts], ["kmer", "count"])

    def _counted(self, pieces: Iterable[memoryview], add: Callable[[memoryview], int], depth: int) -> Iterator[Entries]:
        with ExitStack() as stack:
            files: list[IO[bytes]] = []
            for piece in pieces:
                while piece := piece[add(piece) :]:
                    files = files or [
                        stack.enter_context(tempfile.TemporaryFile(dir=self._spill_dir)) for _ in range(16)
                    ]
                    self._spill(files, depth)
            if not files:
                yield from self._drained()
                return
            self._spill(files, depth)
            for file in files:
                file.seek(0)
                spilled = iter(partial(file.read, 8 * self._columns * ENTRIES_A_BATCH), b"")
                yield from self._counted(map(memoryview, spilled), self._table.add_entries, depth + 1)

    def _spill(self, files: list[IO[bytes]], depth: int) -> None:
        for entries in self._drained():
            digits = entries[:, depth // 16] >> np.uint64(4 * (depth % 16)) & np.uint64(15)
            for digit, file in enumerate(files):
                file.write(entries[digits == digit].tobytes())

    def _drained(self) -> Iterator[Entries]:
        entries = np.frombuffer(self._table.drain(), np.uint64).reshape(-1, self._columns)
        return (entries[first : first + ENTRIES_A_BATCH] for first in range(0, len(entries), ENTRIES_A_BATCH))
