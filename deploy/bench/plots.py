"""The report's pictures, as SVG."""

import io
from collections.abc import Callable, Mapping, Sequence
from statistics import median
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from deploy.bench.ledger import Runs
from deploy.bench.verdicts import number

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#E69F00", "#0072B2", "#009E73", "#56B4E9", "#CC79A7", "#D55E00", "#999999", "#F0E442")
_SPLIT_COLOURS = {"local split": "#0072B2", "remote split": "#E69F00"}


def bar_chart(groups: Runs, metric: str, average: Callable[[Sequence[float]], float]) -> str:
    """A bar for each average, with a line from the least to the greatest run."""
    bars = [
        (group, series, values)
        for group, each in groups.items()
        for series, runs in each.items()
        if (values := [run[metric] for run in runs if metric in run])
    ]
    colours = {name: _COLOURS[at % len(_COLOURS)] for at, name in enumerate(dict.fromkeys(bar[1] for bar in bars))}
    names = list(dict.fromkeys(bar[0] for bar in bars))
    picture = Figure(figsize=(9, 1.1 + 0.2 * (len(bars) + len(names))), layout="constrained")
    axes = picture.subplots()
    places = dict[str, list[int]]()
    for index, (group, series, values) in enumerate(bars):
        place = index + names.index(group)
        middle = average(values)
        places.setdefault(group, []).append(place)
        axes.barh(place, middle, 0.9, color=colours[series])
        axes.plot([min(values), max(values)], [place, place], color="#222", linewidth=1)
        label = f"{number(middle)}  {series}"
        axes.annotate(label, (max(values), place), (3, 0), textcoords="offset points", va="center", fontsize=8)
    axes.set_yticks([median(each) for each in places.values()], list(places), fontsize=9)
    axes.set(xlabel=metric, xlim=(0, 1.3 * max(max(values) for *_, values in bars)), ylim=(place + 1, -1))
    axes.spines[["top", "right"]].set_visible(False)
    return _svg(picture, metric)


def timelines(traces: Mapping[str, Any]) -> str:
    """For each placement's trace, a row for each rank with its splits, on one axis of time."""
    picture = Figure(figsize=(9, 0.8 + 1.6 * len(traces)), layout="constrained")
    panels = picture.subplots(len(traces), sharex=True, squeeze=False)[:, 0]
    for axes, (placement, trace) in zip(panels, traces.items(), strict=True):
        events = trace["traceEvents"]
        began = min(event["ts"] for event in events if event["name"] == "map")
        for split in (event for event in events if event["name"] in _SPLIT_COLOURS):
            left = (split["ts"] - began) / 1e6
            colour = _SPLIT_COLOURS[split["name"]]
            axes.barh(split["pid"] - 1, split["dur"] / 1e6, 0.8, left, color=colour, edgecolor="white", linewidth=0.3)
        ranks = max(event["pid"] for event in events)
        axes.set_yticks(range(0, ranks, -(-ranks // 8)))
        axes.set(ylabel="rank", ylim=(ranks - 0.4, -0.6))
        axes.set_title(placement, loc="left", fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    panels[-1].set(xlabel="seconds since the map began", xlim=(0, None))
    keys = [Patch(color=colour, label=name) for name, colour in _SPLIT_COLOURS.items()]
    picture.legend(handles=keys, loc="outside upper right", ncols=2, frameon=False)
    return _svg(picture, "timeline")


def _svg(picture: Figure, salt: str) -> str:
    text = io.StringIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": salt}):
        picture.savefig(text, format="svg", metadata={"Date": None})
    return text.getvalue()
