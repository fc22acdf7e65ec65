"""The claims against the figures, and one self-contained page."""

import io
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from jinja2 import Environment
from matplotlib import rc_context
from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Table

from deploy.bench.experiments import EXPERIMENTS
from deploy.bench.ledger import Ledger, Runs
from deploy.bench.model import Experiment
from deploy.bench.profiles import Profile

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#E69F00", "#0072B2", "#009E73", "#56B4E9", "#CC79A7", "#D55E00", "#999999", "#F0E442")


class Verdict(NamedTuple):
    source: str
    text: str
    bound: str
    value: str
    holds: bool


def verdicts(ledger: Ledger, experiments: Iterable[Experiment]) -> Iterator[Verdict]:
    for experiment in experiments:
        for text, compute, least, most, source in experiment.claims:
            try:
                value = compute(partial(ledger.median, experiment.name))
            except KeyError:
                continue
            bounds = [f"{sign} {bound:g}" for sign, bound in (("≥", least), ("≤", most)) if bound is not None]
            holds = (least is None or value >= least) and (most is None or value <= most)
            yield Verdict(source, text, ", ".join(bounds), _number(value), holds)


def print_claims(ledger: Ledger, experiments: Iterable[Experiment]) -> None:
    table = Table("", "claim", "wanted", "measured", "")
    for source, text, bound, value, holds in verdicts(ledger, experiments):
        table.add_row(source, text, bound, value, "holds" if holds else "MISSED")
    if table.rows:
        Console(markup=False, highlight=False).print(table)


def write_report(ledger: Ledger, profile: Profile, *, on_testbed: bool) -> Path:
    sections = []
    for name, experiment in EXPERIMENTS.items():
        cells = [
            (group, series, runs)
            for group, each in ledger.experiments.get(name, {}).items()
            for series, runs in each.items()
            if runs
        ]
        if cells:
            svg = _plot(ledger.experiments[name], experiment.plotted)
            (ledger.folder / f"{name}.svg").write_text(svg)
            metrics = list(dict.fromkeys(metric for *_, runs in cells for metric in runs[0]))
            rows = [
                [
                    group,
                    series,
                    len(runs),
                    *(_spread([run[metric] for run in runs if metric in run]) for metric in metrics),
                ]
                for group, series, runs in cells
            ]
            sections.append(
                {"experiment": experiment, "svg": svg[svg.index("<svg") :], "metrics": metrics, "rows": rows}
            )
    template = Environment(autoescape=True).from_string(Path(__file__).with_name("report.html.jinja").read_text())
    found = list(verdicts(ledger, EXPERIMENTS.values()))
    page = ledger.folder / "report.html"
    page.write_text(
        template.render(
            profile=profile, machine=ledger.machine, on_testbed=on_testbed, sections=sections, verdicts=found
        )
    )
    return page


def _plot(groups: Runs, metric: str) -> str:
    """A bar for each median, with a line from the least to the greatest run."""
    bars = [
        (group, series, values)
        for group, each in groups.items()
        for series, runs in each.items()
        if (values := [run[metric] for run in runs if metric in run])
    ]
    colours = {name: _COLOURS[at % len(_COLOURS)] for at, name in enumerate(dict.fromkeys(bar[1] for bar in bars))}
    names = list(dict.fromkeys(bar[0] for bar in bars))
    picture = Figure(figsize=(9, 1.1 + 0.2 * (len(bars) + len(names))), layout="constrained")
    axes, places = picture.subplots(), dict[str, list[int]]()
    for number, (group, series, values) in enumerate(bars):
        place, middle = number + names.index(group), median(values)
        places.setdefault(group, []).append(place)
        axes.barh(place, middle, 0.9, color=colours[series])
        axes.plot([min(values), max(values)], [place, place], color="#222", linewidth=1)
        label = f"{_number(middle)}  {series}"
        axes.annotate(label, (max(values), place), (3, 0), textcoords="offset points", va="center", fontsize=8)
    axes.set_yticks([median(each) for each in places.values()], list(places), fontsize=9)
    axes.set(xlabel=metric, xlim=(0, 1.3 * max(max(values) for *_, values in bars)), ylim=(place + 1, -1))
    axes.spines[["top", "right"]].set_visible(False)
    text = io.StringIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": metric}):
        picture.savefig(text, format="svg", metadata={"Date": None})
    return text.getvalue()


def _spread(values: list[float]) -> str:
    if not values:
        return ""
    ends = _number(min(values)), _number(max(values))
    return _number(median(values)) + (f" ({ends[0]} to {ends[1]})" if ends[0] != ends[1] else "")


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
