"""The claims against the figures, with the spread of their runs."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import Literal, NamedTuple

from deploy.bench.ledger import Ledger
from deploy.bench.model import Claim, Experiment

# Fewer tell nothing of the spread, and a paper's finding is not judged on them.
LEAST_RUNS = 3


class Verdict(NamedTuple):
    source: str
    text: str
    bound: str
    value: str
    outcome: Literal["holds", "missed", "inconclusive"]


def verdicts(ledger: Ledger, experiments: Iterable[Experiment]) -> Iterator[Verdict]:
    for experiment in experiments:
        for claim in experiment.claims:
            try:
                yield _judge(claim, experiment, ledger)
            except KeyError:
                continue


def with_spread(middle: float, low: float, high: float) -> str:
    return number(middle) + (f" ({number(low)} to {number(high)})" if number(low) != number(high) else "")


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _judge(claim: Claim, experiment: Experiment, ledger: Ledger) -> Verdict:
    """A figure's spread is its range over the quartiles of every cell that it uses."""
    used: dict[tuple[str, str, str], list[float]] = {}

    def average(*cell: str) -> float:
        group, series, metric = cell
        return experiment.average(used.setdefault((group, series, metric), ledger.values(experiment.name, *cell)))

    def value_with(runs: tuple[float, ...]) -> float:
        chosen = dict(zip(used, runs, strict=True))
        return claim.value(lambda group, series, metric: chosen[group, series, metric])

    middle = claim.value(average)
    extremes = [value_with(runs) for runs in product(*map(_quartiles, used.values()))]
    low = min(extremes)
    high = max(extremes)
    least = low if claim.least is None else claim.least
    most = high if claim.most is None else claim.most
    bounds = [f"{sign} {bound:g}" for sign, bound in (("≥", claim.least), ("≤", claim.most)) if bound is not None]
    verdict = Verdict(claim.source, claim.text, ", ".join(bounds), with_spread(middle, low, high), "inconclusive")
    if claim.source == "paper" and min(map(len, used.values())) < LEAST_RUNS:
        return verdict
    if least <= low and high <= most:
        return verdict._replace(outcome="holds")
    return verdict._replace(outcome="missed") if high < least or low > most else verdict


def _quartiles(values: list[float]) -> tuple[float, float]:
    """Of up to four runs, the least and the greatest. Those of many would only drift apart with more."""
    ordered = sorted(values)
    outer = (len(values) - 1) // 4
    return ordered[outer], ordered[-1 - outer]
