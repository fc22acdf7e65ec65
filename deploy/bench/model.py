"""What an experiment is made of."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import mean, median
from typing import NamedTuple

from deploy.bench.lab import Lab
from deploy.bench.ledger import Metrics

# Gives the average of a group, a series and a metric, or raises KeyError if that cell was not measured.
Average = Callable[[str, str, str], float]


class Cell(NamedTuple):
    """One bar of a plot. `measure` makes one run, and exits if its answer is wrong."""

    group: str
    series: str
    measure: Callable[[], Metrics]
    runs: int | None = None


class Claim(NamedTuple):
    """A figure that should lie between two bounds: a target of ours, or a finding of a paper's."""

    text: str
    value: Callable[[Average], float]
    least: float | None = None
    most: float | None = None
    source: str = "target"


@dataclass(frozen=True, kw_only=True)
class Experiment:
    name: str
    title: str
    method: str
    plotted: str
    cells: Callable[[Lab], Iterable[Cell]]
    claims: Iterable[Claim] = ()
    # It shapes links, limits containers or starts the peers' image, which it cannot do on an inventory.
    needs_testbed: bool = False
    needs_peers: bool = False
    needs_kerberos: bool = False
    # On the testbed, it uses the parallel file system.
    needs_pfs: bool = False
    # Each round has new replicas, and its figures are means over those stagings.
    restages: bool = False

    def average(self, values: Sequence[float]) -> float:
        return mean(values) if self.restages else median(values)


def ratio(metric: str, above: tuple[str, str], below: tuple[str, str]) -> Callable[[Average], float]:
    return lambda average: average(*above, metric) / average(*below, metric)


def figure(group: str, series: str, metric: str) -> Callable[[Average], float]:
    return lambda average: average(group, series, metric)
