"""The figures on the terminal, and as one self-contained page."""

import json
from collections.abc import Iterable
from pathlib import Path

from jinja2 import Environment
from rich.console import Console
from rich.table import Table

from deploy.bench.experiments import EXPERIMENTS
from deploy.bench.experiments.locality import LOCALITY, TRACED
from deploy.bench.ledger import Ledger, Metrics
from deploy.bench.model import Experiment
from deploy.bench.plots import bar_chart, timelines
from deploy.bench.profiles import Profile
from deploy.bench.verdicts import verdicts, with_spread


def print_claims(ledger: Ledger, experiments: Iterable[Experiment]) -> None:
    table = Table("", "claim", "wanted", "measured", "")
    for verdict in verdicts(ledger, experiments):
        table.add_row(*verdict)
    if table.rows:
        Console(markup=False, highlight=False).print(table)


def print_placements(ledger: Ledger, experiment: Experiment) -> None:
    metrics = ("map seconds", "local %", "imbalance")
    table = Table("job", "placement", *metrics)
    for group, each in ledger.experiments.get(experiment.name, {}).items():
        for series, runs in each.items():
            table.add_row(group, series, *(_summary(experiment, runs, metric) for metric in metrics))
    if table.rows:
        Console(markup=False, highlight=False).print(table)


def write_report(ledger: Ledger, profile: Profile, *, on_testbed: bool) -> Path:
    template = Environment(autoescape=True).from_string(Path(__file__).with_name("report.html.jinja").read_text())
    page = ledger.folder / "report.html"
    page.write_text(
        template.render(
            profile=profile,
            machine=ledger.machine,
            on_testbed=on_testbed,
            sections=[section for each in EXPERIMENTS.values() if (section := _section(ledger, each))],
            verdicts=list(verdicts(ledger, EXPERIMENTS.values())),
        )
    )
    return page


def _section(ledger: Ledger, experiment: Experiment) -> dict[str, object] | None:
    groups = ledger.experiments.get(experiment.name, {})
    cells = [(group, series, runs) for group, each in groups.items() for series, runs in each.items() if runs]
    if not cells:
        return None
    pictures = {experiment.name: bar_chart(groups, experiment.plotted, experiment.average)}
    traces = {series: ledger.trace_of(series) for series in groups.get(TRACED, ()) if experiment is LOCALITY}
    if found := {series: json.loads(path.read_text()) for series, path in traces.items() if path.exists()}:
        pictures["timeline"] = timelines(found)
    for name, svg in pictures.items():
        (ledger.folder / f"{name}.svg").write_text(svg)
    metrics = list(dict.fromkeys(metric for *_, runs in cells for metric in runs[0]))
    return {
        "experiment": experiment,
        "pictures": [svg[svg.index("<svg") :] for svg in pictures.values()],
        "metrics": metrics,
        "rows": [
            [group, series, len(runs), *(_summary(experiment, runs, metric) for metric in metrics)]
            for group, series, runs in cells
        ],
    }


def _summary(experiment: Experiment, runs: Iterable[Metrics], metric: str) -> str:
    values = [run[metric] for run in runs if metric in run]
    return with_spread(experiment.average(values), min(values), max(values)) if values else ""
