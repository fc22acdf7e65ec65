import csv
import re
from types import SimpleNamespace

import pytest

from deploy.bench.experiments.locality import LOCALITY, TRACED
from deploy.bench.ledger import Ledger
from deploy.bench.model import Cell, Experiment
from deploy.bench.profiles import choose_profile
from deploy.bench.report import write_report
from deploy.bench.suite import measure_in_turns
from deploy.bench.verdicts import verdicts
from mpiloc.engine.report.timeline import Span, to_trace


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
    for series, times in {"mpiloc": [1.9, 2, 2.3], "Spark": [48], "Hadoop": [40], "not run yet": []}.items():
        ledger.runs("peers-wordcount", "word count", series).extend({"seconds": time} for time in times)
    page = write_report(ledger, choose_profile("", "", ""), on_testbed=True).read_text()
    assert re.findall(r'(\w+)&#39;s time over.*?≥.*?"figure">(.*?)\s*<td[^>]*>(\w+)', page, re.S) == [
        ("Spark", "24 (20.9 to 25.3)", "met"),
        ("Hadoop", "20 (17.4 to 21.1)", "missed"),
    ]
    assert "2 (1.9 to 2.3)" in page
    assert "<svg" in page
    assert "<b>" not in page
    assert not re.search(r'(src|href)="[^#]', page)
    ledger.write_csv()
    with (tmp_path / "results.csv").open() as file:
        assert [row["value"] for row in csv.DictReader(file)] == ["1.9", "2", "2.3", "48", "40"]


@pytest.mark.parametrize(
    ("blind", "outcome"),
    [([1.5, 1.6, 1.7], "holds"), ([1.3, 1.6, 1.7], "inconclusive"), ([1, 1.1, 1.1], "missed"), ([9], "inconclusive")],
)
def test_a_papers_finding_needs_its_whole_spread_on_one_side(tmp_path, blind, outcome):
    ledger = Ledger(tmp_path)
    for series, times in {"blind": blind, "paper": [0.9, 1, 1.1]}.items():
        ledger.runs("locality", TRACED, series).extend({"map seconds": time} for time in times)
    assert [verdict.outcome for verdict in verdicts(ledger, [LOCALITY])] == [outcome]


def test_each_round_has_its_own_staging(tmp_path):
    calls = []
    cells = [Cell("group", name, lambda name=name: calls.append(name) or {}) for name in "ab"]
    experiment = Experiment(name="x", title="", method="", plotted="", cells=lambda _: cells, restages=True)
    lab = SimpleNamespace(profile=choose_profile("", "", ""), shape=str, drop_replicated=lambda: calls.append("|"))
    measure_in_turns(experiment, lab, Ledger(tmp_path))
    assert "".join(calls) == "ab|ba|ab"


@pytest.mark.parametrize(
    "settings", [("huge", "", ""), ("", "0", ""), ("", "two", ""), ("", "", "-1"), ("", "", "nan")]
)
def test_bad_settings_are_named(settings):
    with pytest.raises(SystemExit, match=r"PROFILE|RUNS"):
        choose_profile(*settings)


def test_a_planner_is_raced_beside_the_three_and_its_ranks_are_drawn(tmp_path):
    profile, ledger = choose_profile("", "1", "", "mine:plan"), Ledger(tmp_path)
    cells = LOCALITY.cells(SimpleNamespace(profile=profile))
    assert [cell.series for cell in cells if cell.group == TRACED] == ["blind", "paper", "optimal", "mine:plan"]
    ledger.runs("locality", TRACED, "mine:plan").append({"map seconds": 3})
    spans = [Span("phase", "map", 1, 3, {}), *(Span("split", f"{at} split", 1, 1, {}) for at in ("local", "remote"))]
    ledger.save_trace("mine:plan", to_trace(["a", "b"], [spans, spans[:2]]))
    page = write_report(ledger, profile, on_testbed=True).read_text()
    picture = (tmp_path / "timeline.svg").read_text()
    # The legend has one patch of each colour too.
    assert [picture.count(f"fill: {colour}") for colour in ("#0072b2", "#e69f00")] == [3, 2]
    assert "seconds since the map began" in page
