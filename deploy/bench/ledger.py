"""The runs made so far. It is saved after each, so that a long profile can go on where it stopped."""

import csv
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import quote

FORMAT_VERSION = 1

# The figures of one run.
Metrics = Mapping[str, float]
# By group and by series, the runs.
Runs = dict[str, dict[str, list[Metrics]]]


@dataclass
class Ledger:
    folder: Path
    machine: str = ""
    experiments: dict[str, Runs] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: Path) -> Self:
        saved = json.loads((folder / "results.json").read_text()) if (folder / "results.json").exists() else {}
        return cls(folder, saved.get("machine", ""), saved.get("experiments", {}))

    def runs(self, experiment: str, group: str, series: str) -> list[Metrics]:
        return self.experiments.setdefault(experiment, {}).setdefault(group, {}).setdefault(series, [])

    def values(self, experiment: str, group: str, series: str, metric: str) -> list[float]:
        """Raise KeyError if the cell has not been run."""
        if values := [run[metric] for run in self.experiments[experiment][group][series]]:
            return values
        raise KeyError(series)

    def trace_of(self, series: str) -> Path:
        return self.folder / f"trace-{quote(series, safe='')}.json"

    def save_trace(self, series: str, trace: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.trace_of(series).write_text(trace)

    def save(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        staged = self.folder / ".results.json"
        content = {"format_version": FORMAT_VERSION, "machine": self.machine, "experiments": self.experiments}
        staged.write_text(json.dumps(content, indent=1))
        staged.replace(self.folder / "results.json")

    def write_csv(self) -> None:
        with (self.folder / "results.csv").open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["experiment", "group", "series", "run", "metric", "value"])
            writer.writerows(
                [experiment, group, series, number, metric, value]
                for experiment, groups in self.experiments.items()
                for group, all_series in groups.items()
                for series, runs in all_series.items()
                for number, run in enumerate(runs, 1)
                for metric, value in run.items()
            )
