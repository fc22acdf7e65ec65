"""The real planners, on clusters that exist only as lists of blocks."""

from collections.abc import Iterator
from functools import partial

from deploy.bench.lab import Lab
from deploy.bench.model import Cell, Claim, Experiment, figure

_CLUSTERS = ((8, 128), (100, 1600), (1000, 1_000_000), (10_000, 160_000))


def _cells(lab: Lab) -> Iterator[Cell]:
    for nodes, blocks in _CLUSTERS:
        for placement in ("blind", "paper", "optimal"):
            measure = partial(lab.answer_of, "python", lab.program("plan_at_scale"), placement, nodes, blocks)
            yield Cell(f"{nodes:,} nodes, {blocks:,} blocks", placement, measure, 1)


SCALE = Experiment(
    name="scale",
    title="Planning at scale (simulated)",
    method="Blocks of 64 MiB, one in ten shorter, with three replicas on random nodes, and one rank on each node. "
    "The table has the balance, as the busiest rank over the mean, and the planning time.",
    plotted="local %",
    cells=_cells,
    claims=[
        Claim(
            "seconds to plan 1,000,000 blocks on 1,000 nodes",
            figure("1,000 nodes, 1,000,000 blocks", "optimal", "seconds"),
            most=10,
        )
    ],
)
