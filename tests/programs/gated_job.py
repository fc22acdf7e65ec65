"""gated_job.py PHASE GATE INPUT OUT [--flood]: counts words, and waits at the gate in mid-phase."""

import sys

from gate import wait_at
from mpi4py import MPI

import mpiloc
from mpiloc.apps.wordcount import words

PHASE, GATE, INPUT, OUT, *FLAGS = sys.argv[1:]


def gate(phase):
    if phase == PHASE:
        wait_at(GATE)


def gated_words(batch):
    gate("map")
    return words(batch)


class GatedTsv(mpiloc.tsv):
    def write(self, batches, part):
        for batch in batches:
            super().write([batch[: len(batch) // 2]], part)
            # Spaces before a word change no count. These open the pipeline, and the next fill its sockets.
            part.write(b" " * (1 << 18))
            gate("output")
            part.write(b" " * (24 << 20) * (MPI.COMM_WORLD.rank == 2 and "--flood" in FLAGS))
            super().write([batch[len(batch) // 2 :]], part)


job = mpiloc.Job(map_batch=gated_words, reduce=mpiloc.COUNT)
job.run(mpiloc.passages(INPUT), GatedTsv(OUT), direct=False, progress=False, overwrite=True, split_size="512KiB")
