"""What it gains to read each block where it lies."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

from deploy import links
from deploy.bench.lab import Data, Lab
from deploy.bench.ledger import Metrics
from deploy.bench.model import Average, Cell, Claim, Experiment, figure, ratio
from deploy.bench.profiles import MIB
from deploy.bench.verdicts import LEAST_RUNS

_INPUTS = {"wordcount": "text", "protein": "fasta"}
_SERIES = {
    "blind": ("--placement=blind",),
    "paper": ("--placement=paper",),
    "optimal": (),
    "blind, no direct reads": ("--placement=blind", "--no-direct"),
    "optimal, no direct reads": ("--no-direct",),
}
_TRENDS = (("wordcount", "small", 3, 8), ("protein", "small", 3, 8), ("wordcount", "large", 3, 32))


def _flags(series: str) -> tuple[str, ...]:
    """Any other series is a researcher's planner."""
    return _SERIES.get(series, (f"--placement={series}",))


def _own_planner(lab: Lab) -> list[str]:
    return [lab.profile.placement] if lab.profile.placement else []


def _run(lab: Lab, app: str, data: Data, series: str, ranks: int, link: str) -> Metrics:
    lab.shape(link)
    return lab.job(app, data, "-n", ranks, *_flags(series))


def _group(app: str, replication: int, ranks: int = 8, size: str = "large") -> str:
    return f"{app}, replication {replication}, {ranks} ranks, {size}"


TRACED = _group("wordcount", 3)


def _run_staged(lab: Lab, app: str, size: str, replication: int, ranks: int, series: str) -> Metrics:
    data = lab.on_hdfs(_INPUTS[app], lab.profile.scaled(lab.profile.sizes[size == "large"]), replication)
    lab.shape("1gbit")
    job = partial(lab.traced_job, series) if _group(app, replication, ranks, size) == TRACED else lab.job
    return job(app, data, "-n", ranks, *_flags(series))


def _locality_cells(lab: Lab) -> Iterator[Cell]:
    for app, size, replication, ranks in product(_INPUTS, ("small", "large"), (1, 3), (8, 16, 32, 64)):
        series = ["blind", "paper", "optimal"]
        runs = 1 if (app, replication) == ("protein", 1) else None
        if (app, replication) == ("wordcount", 1) and not lab.profile.whole_matrix:
            series = ["blind", "paper"]
            runs = LEAST_RUNS
        if not lab.profile.whole_matrix and (size, ranks) != ("large", 8):
            # Starting many ranks takes far longer than their map, so one pair of runs must show the trend.
            if (app, size, replication, ranks) not in _TRENDS:
                continue
            series = ["blind", "optimal"]
            runs = 1
        for each in series + _own_planner(lab):
            measure = partial(_run_staged, lab, app, size, replication, ranks, each)
            yield Cell(_group(app, replication, ranks, size), each, measure, runs)


def _gain(app: str, replication: int, series: str = "paper") -> Callable[[Average], float]:
    return ratio("map seconds", (_group(app, replication), "blind"), (_group(app, replication), series))


def _read_gain(app: str) -> Callable[[Average], float]:
    return ratio("read MiB/s", (_group(app, 3), "paper"), (_group(app, 3), "blind"))


def _over(above: Callable[[Average], float], below: Callable[[Average], float]) -> Callable[[Average], float]:
    return lambda average: above(average) / below(average)


def _locality_claims() -> Iterator[Claim]:
    paper = partial(Claim, source="paper")
    for app, least in (("wordcount", 1.5), ("protein", 2.5)):
        group = _group(app, 3)
        yield paper(f"The map is about 25% faster ({app}: blind's time over paper's)", _gain(app, 3), 1.25)
        yield Claim(f"{app} map at 1 Gbit/s: blind's time over optimal's", _gain(app, 3, "optimal"), least)
        yield Claim(
            f"{app} map: optimal's time over paper's",
            ratio("map seconds", (group, "optimal"), (group, "paper")),
            most=1.1,
        )
    yield paper("Word count reads 50% faster (paper's throughput over blind's)", _read_gain("wordcount"), 1.5)
    yield paper(
        "Protein's reads gain less (its gain over word count's)",
        _over(_read_gain("protein"), _read_gain("wordcount")),
        most=1,
    )
    replicas = ratio("read seconds", (_group("wordcount", 3), "paper"), (_group("wordcount", 1), "paper"))
    yield paper("More replicas do not shorten reads (time at replication 3 over 1)", replicas, 0.9)
    yield paper(
        "The map gains more at replication 3 (gain at 3 over gain at 1)",
        _over(_gain("wordcount", 3), _gain("wordcount", 1)),
        1,
    )
    yield paper(
        "Protein's map gains more (its gain over word count's)", _over(_gain("protein", 3), _gain("wordcount", 3)), 1
    )


def _link_cells(lab: Lab) -> Iterator[Cell]:
    size = lab.profile.scaled(lab.profile.sizes[1])
    for link, app in product(("", "1gbit", "100mbit"), _INPUTS):
        data = lab.on_hdfs(_INPUTS[app], size, 3)
        apart = link == "1gbit" and (app == "wordcount" or lab.profile.whole_matrix)
        for series in [
            "blind",
            "optimal",
            *_own_planner(lab),
            *(name for name in _SERIES if apart and "direct" in name),
        ]:
            # Only small differences, and times that the link does not set, are worth a second run.
            runs = 2 if apart or (link, series) == ("100mbit", "optimal") else 1
            yield Cell(f"{app}, {link or 'unshaped'}", series, partial(_run, lab, app, data, series, 8, link), runs)


def _counted(lab: Lab, data: Data, series: str) -> Metrics:
    lab.warm(data.url)
    before = links.bytes_received(lab.testbed)
    figures = _run(lab, "wordcount", data, series, 8, "")
    return {**figures, "% on the network": 100 * (links.bytes_received(lab.testbed) - before) / data.size}


def _counter_cells(lab: Lab) -> Iterator[Cell]:
    data = lab.on_hdfs("few-words", lab.profile.scaled(1024 * MIB), 3)
    return (
        Cell("100 distinct words", series, partial(_counted, lab, data, series), 5) for series in ("blind", "optimal")
    )


LOCALITY = Experiment(
    name="locality",
    title="Read throughput and map time (paper, figures 6 to 13)",
    method="Links are 1 Gbit/s on the testbed. All placements use the same reader and kernels, and read directly "
    "whatever is local. Read throughput is the input over a rank's mean time in reads. A direct read is far cheaper "
    "than one through a DataNode, so the gains are larger than the paper's, which had none. How much blind "
    "reads locally is luck, so each round stages the input of replication 3 anew, and the figures are means. "
    "The timelines are of the last word count on such an input.",
    plotted="map seconds",
    cells=_locality_cells,
    restages=True,
    claims=list(_locality_claims()),
)

LINKS = Experiment(
    name="links",
    title="Links, and the two gains apart",
    method="The larger input at replication 3, on 8 ranks. With no direct reads, blind over optimal is the gain of "
    "placement alone; optimal without them over optimal with them is the gain of reading replicas directly.",
    plotted="map seconds",
    cells=_link_cells,
    claims=[
        Claim(
            f"{app} map at 100 Mbit/s: blind's time over optimal's",
            ratio("map seconds", (f"{app}, 100mbit", "blind"), (f"{app}, 100mbit", "optimal")),
            5,
        )
        for app in _INPUTS
    ],
    needs_testbed=True,
)

COUNTERS = Experiment(
    name="counters",
    title="Locality by the kernel's own count",
    method="Word count at replication 3 on 8 ranks, with so few words that little is shuffled. The network's share "
    "is all that the nodes' interfaces received during the job, over the input's size.",
    plotted="% on the network",
    cells=_counter_cells,
    claims=[
        Claim("% of the bytes read locally", figure("100 distinct words", "optimal", "local %"), 99),
        Claim(
            "% of the input's size seen on the network",
            figure("100 distinct words", "optimal", "% on the network"),
            most=1,
        ),
        Claim(
            "the busiest rank's input over the mean", figure("100 distinct words", "optimal", "imbalance"), most=1.02
        ),
    ],
    needs_testbed=True,
)
