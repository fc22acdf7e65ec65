"""TPC-H's 22 queries as SQL. DuckDB's answers are the right ones."""

from collections.abc import Iterator
from functools import cache, partial

from deploy.bench.experiments.peers import cores_of, faster
from deploy.bench.experiments.tables import tpch_tables
from deploy.bench.lab import Lab
from deploy.bench.ledger import Metrics
from deploy.bench.model import Cell, Claim, Experiment, figure, ratio

_BUDGET_MIB = 128
_LOCAL = "local files"
_HDFS = "HDFS"
_SHAPED = "100 Mbit/s"
_PLANS = "scale 1,000 on 100 hosts"
_SMALL = f"mpiloc, {_BUDGET_MIB} MiB"
# Sail's client is another release of PySpark, so it lies apart.
_SAIL = ("env", "PYTHONPATH=/opt/sail", "RUST_LOG=error", "python")


def _folder_of(urls: list[str]) -> str:
    return urls[0].rpartition("/")[0]


@cache
def _local_urls(lab: Lab) -> list[str]:
    return [table.url for name, table in tpch_tables(lab).items() if name.endswith(".parquet")]


@cache
def _hdfs_urls(lab: Lab) -> list[str]:
    """Sail needs the NameNode's name in them."""
    namenode = lab.run("hdfs", "getconf", "-confKey", "fs.defaultFS").strip()
    tables = [table for table in tpch_tables(lab).values() if table.url in _local_urls(lab)]
    return [lab.staged(table, 3).url.replace("hdfs://", namenode, 1) for table in tables]


@cache
def _answers(lab: Lab) -> str:
    folder = _folder_of(_local_urls(lab))
    lab.run("python", lab.program("tpch"), "answers", folder, f"{folder}.answers", on_peers=True)
    return f"{folder}.answers"


def _run(lab: Lab, group: str, engine: str, python: tuple[object, ...], *options: str) -> Metrics:
    answers = _answers(lab)
    urls = _local_urls(lab) if group == _LOCAL else _hdfs_urls(lab)
    lab.shape("")
    for url in urls:
        lab.warm(url)
    lab.shape("100mbit" if group == _SHAPED else "")
    command = (*python, lab.program("tpch"), engine, _folder_of(urls), answers, *options)
    return dict(lab.answer_of(*command, on_peers=group == _LOCAL or engine != "mpiloc"))


def _peer_cells(lab: Lab) -> Iterator[Cell]:
    on_cores = ("mpiexec", "-n", cores_of(lab), "python")
    local = partial(_run, lab, _LOCAL)
    on_hdfs = partial(_run, lab, _HDFS)
    yield Cell(_LOCAL, "mpiloc", partial(local, "mpiloc", on_cores))
    yield Cell(_LOCAL, "DuckDB", partial(local, "DuckDB", ("python",)))
    yield Cell(_LOCAL, "Sail", partial(local, "Sail", _SAIL))
    yield Cell(_LOCAL, _SMALL, partial(local, "mpiloc", on_cores, f"memory={_BUDGET_MIB}MiB"))
    yield Cell(_HDFS, "mpiloc", partial(on_hdfs, "mpiloc", ("mpiexec", "python")))
    yield Cell(_HDFS, "Sail", partial(on_hdfs, "Sail", _SAIL))
    # Its one run takes as long as all the others'.
    yield Cell(_HDFS, "Spark", partial(on_hdfs, "Spark", ("python",)), 1)


def _network_cells(lab: Lab) -> Iterator[Cell]:
    for placement in ("optimal", "blind"):
        measure = partial(_run, lab, _SHAPED, "mpiloc", ("mpiexec", "python"), f"placement={placement}")
        yield Cell(_SHAPED, placement, measure, 1)


def _plan_cells(lab: Lab) -> Iterator[Cell]:
    factor = 1000 / (2 * lab.profile.scale)
    command = ("python", lab.program("plan_tpch"), _folder_of(_local_urls(lab)), factor, 100)
    yield Cell(_PLANS, "mpiloc", partial(lab.answer_of, *command), 1)


PEERS = Experiment(
    name="peers-tpch",
    title="Peers: TPC-H's 22 queries at scale 2",
    method="The time of all 22 on Parquet in one session, without its start. On local files mpiloc has a rank for each "
    "core. On HDFS, in 32 MiB blocks with three replicas, it has one on each node. Sail and Spark run as one process.",
    plotted="seconds",
    cells=_peer_cells,
    claims=[
        Claim("local: mpiloc's time over DuckDB's", ratio("seconds", (_LOCAL, "mpiloc"), (_LOCAL, "DuckDB")), most=2),
        Claim(f"the peak MiB on {_BUDGET_MIB} MiB", figure(_LOCAL, _SMALL, "peak MiB"), most=_BUDGET_MIB + 200),
        faster(_HDFS, "Spark", "TPC-H", 8),
        faster(_HDFS, "Sail", "TPC-H", 1),
        Claim("HDFS: local %", figure(_HDFS, "mpiloc", "local %"), 99),
    ],
    needs_testbed=True,
    needs_peers=True,
)

LINKS = Experiment(
    name="tpch-links",
    title="TPC-H on slow links",
    method="The 22 queries at scale 2 on HDFS, with each node's link at 100 Mbit/s.",
    plotted="seconds",
    cells=_network_cells,
    claims=[Claim("blind's time over optimal's", ratio("seconds", (_SHAPED, "blind"), (_SHAPED, "optimal")), 1)],
    needs_testbed=True,
    needs_peers=True,
)

PLANS = Experiment(
    name="tpch-plans",
    title="TPC-H's plans at scale 1,000 (simulated)",
    method="The real planner cuts the 22 queries for 100 ranks of 4 GiB. The bytes are its estimates.",
    plotted="network GB",
    cells=_plan_cells,
    claims=[Claim("queries that fall back to one rank", figure(_PLANS, "mpiloc", "on one rank"), most=0)],
    needs_testbed=True,
    needs_peers=True,
)
