import csv
import re
from types import SimpleNamespace

import pytest

from deploy.bench.ledger import Ledger
from deploy.bench.model import Cell, Experiment
from deploy.bench.profiles import choose_profile
from deploy.bench.report import write_report
from deploy.bench.suite import measure_in_turns


def test_cells_take_turns_and_go_on_where_they_stopped(tmp_path):
    calls = []

    def cell(name):
        def measure():
            calls.append(name)
            if len(calls) == 4:
                raise KeyboardInterrupt
            return {"call": len(calls)}

        return Cell("group", name, measure)

    experiment = Experiment(name="turns", title="", method="", plotted="call", cells=lambda _: map(cell, "ab"))
    lab = SimpleNamespace(profile=choose_profile("paper", "3", ""), shape=lambda rate: None)
    with pytest.raises(KeyboardInterrupt):
        measure_in_turns(experiment, lab, Ledger.load(tmp_path))
    measure_in_turns(experiment, lab, Ledger.load(tmp_path))
    assert "".join(calls) == "abba" + "aab"
    saved = Ledger.load(tmp_path).experiments["turns"]["group"]
    assert {name: [run["call"] for run in runs] for name, runs in saved.items()} == {"a": [1, 5, 6], "b": [2, 3, 7]}


def test_the_report_judges_medians_and_needs_no_other_file(tmp_path):
    ledger = Ledger(tmp_path, "<b>host</b>")
    for series, times in {"mpiloc": [1, 2, 30], "Spark": [24], "Hadoop": [40], "not run yet": []}.items():
        ledger.runs("peers-wordcount", "word count", series).extend({"seconds": time} for time in times)
    page = write_report(ledger, choose_profile("", "", ""), on_testbed=True).read_text()
    assert re.findall(r'(\w+)&#39;s time over.*?"figure">(\d+)\s*<td[^>]*>(\w+)', page, re.S) == [
        ("Spark", "12", "met"),
        ("Hadoop", "20", "missed"),
    ]
    assert "2 (1 to 30)" in page
    assert "<svg" in page
    assert "<b>" not in page
    assert not re.search(r'(src|href)="[^#]', page)
    ledger.write_csv()
    with (tmp_path / "results.csv").open() as file:
        assert [row["value"] for row in csv.DictReader(file)] == ["1", "2", "30", "24", "40"]


@pytest.mark.parametrize(
    "settings", [("huge", "", ""), ("", "0", ""), ("", "two", ""), ("", "", "-1"), ("", "", "nan")]
)
def test_bad_settings_are_named(settings):
    with pytest.raises(SystemExit, match=r"PROFILE|RUNS"):
        choose_profile(*settings)
