"""The real planners, on clusters that exist only as lists of blocks."""

from collections.abc import Iterator
from functools import partial

from deploy.bench.lab import Lab
from deploy.bench.model import Cell, Claim, Experiment, figure, ratio

_CLUSTERS = ((8, 128), (100, 1600), (1000, 1_000_000), (10_000, 160_000))
_FEW = "a whole plan, 100 ranks"
_MANY = "a whole plan, 1,000 ranks"


def _cells(lab: Lab) -> Iterator[Cell]:
    for nodes, blocks in _CLUSTERS:
        for placement in ("blind", "paper", "optimal"):
            measure = partial(lab.answer_of, "python", lab.program("plan_at_scale"), placement, nodes, blocks)
            yield Cell(f"{nodes:,} nodes, {blocks:,} blocks", placement, measure, 1)
    for group, ranks in ((_FEW, 100), (_MANY, 1000)):
        measure = partial(lab.answer_of, "python", lab.program("plan_job"), ranks, 16_384)
        yield Cell(group, "optimal", measure)


SCALE = Experiment(
    name="scale",
    title="Planning at scale (simulated)",
    method="Blocks of 64 MiB, one in ten shorter, with three replicas on random nodes, and one rank on each node. "
    "The table has the balance, as the busiest rank over the mean, and the planning time. A whole plan is "
    "that of one file, with the messages that the ranks are sent.",
    plotted="local %",
    cells=_cells,
    claims=[
        Claim(
            "seconds to plan 1,000,000 blocks on 1,000 nodes",
            figure("1,000 nodes, 1,000,000 blocks", "optimal", "seconds"),
            most=10,
        ),
        Claim("seconds for a whole plan of 16,384 blocks on 1,000 ranks", figure(_MANY, "optimal", "seconds"), most=3),
        Claim(
            "bytes sent to 1,000 ranks over those to 100",
            ratio("sent MiB", (_MANY, "optimal"), (_FEW, "optimal")),
            most=2,
        ),
    ],
)
