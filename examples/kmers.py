"""Counts k-mers, an Arrow batch at a time: mpiexec python kmers.py FASTA K OUT"""

import sys
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view

from mpiloc import COUNT, Job, fasta, tsv

K = int(sys.argv[2])
STEP = 100_000


def kmers(records: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    text = np.frombuffer(b"\n".join(records["sequence"].to_pylist()).upper(), np.uint8)
    # In steps, so that a whole chromosome needs no more memory than a read.
    for start in range(0, len(text) - K + 1, STEP):
        windows = sliding_window_view(text[start : start + STEP + K - 1], K)
        within = windows[(windows != ord("\n")).all(axis=1)]
        yield pa.record_batch({"kmer": pa.Array.from_buffers(pa.binary(K), len(within), [None, pa.py_buffer(within)])})


Job(map_batch=kmers, reduce=COUNT).run(fasta(sys.argv[1]), tsv(sys.argv[3]))
