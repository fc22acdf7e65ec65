"""What durable syncs cost."""

from collections.abc import Iterator
from functools import partial

from deploy.bench.lab import Lab
from deploy.bench.ledger import Metrics
from deploy.bench.model import Cell, Claim, Experiment, figure, ratio
from deploy.bench.profiles import GIB, MIB

STEPS = 20
RANKS = 4
SERIES = f"{STEPS} steps"
APPENDING = "one more step in a large file"


def _run(lab: Lab, kind: str, *numbers: int) -> Metrics:
    lab.shape("")
    ranks = min(RANKS, len(lab.hosts))
    program = "python", lab.program("syncs"), kind, f"{lab.hdfs}/synced"
    figures: Metrics = lab.answer_of("mpiloc", "exec", "-n", ranks, *program, *numbers)
    return figures


def _cells(lab: Lab) -> Iterator[Cell]:
    step = lab.profile.scaled(64 * MIB)
    yield Cell(SERIES, "no sync", partial(_run, lab, "steps", STEPS, step, 0))
    yield Cell(SERIES, "a sync after each", partial(_run, lab, "steps", STEPS, step, 1))
    yield Cell(APPENDING, "as HDF5 adds it", partial(_run, lab, "hdf5", lab.profile.scaled(2 * GIB), step), 1)


_created = figure(APPENDING, "as HDF5 adds it", "seconds to create")
_synced = figure(APPENDING, "as HDF5 adds it", "seconds until synced")

SYNCS = Experiment(
    name="syncs",
    title="Durable syncs",
    method="Four ranks write steps of 64 MiB with Write_at_all, at the cluster's replication, timed from before Open "
    "to after Close. The large file has 2 GiB. One more step is added to it with the calls that HDF5 makes: the data "
    "behind its end, and a new superblock at its start. That superblock makes Close copy the file.",
    plotted="seconds",
    cells=_cells,
    claims=[
        Claim(
            "a sync after each step, over no sync",
            ratio("seconds", (SERIES, "a sync after each"), (SERIES, "no sync")),
            most=1.3,
        ),
        Claim(
            "syncing one more step, over writing the large file",
            lambda average: _synced(average) / _created(average),
            most=0.25,
        ),
    ],
)
