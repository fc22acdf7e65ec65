"""Grouping and joining TPC-H's tables. DuckDB's answers are the right ones."""

from collections.abc import Iterator
from functools import cache, partial

from deploy.bench.experiments.peers import cores_of, faster, hadoop_command
from deploy.bench.lab import Data, Lab, figures_of
from deploy.bench.ledger import Metrics
from deploy.bench.model import Cell, Claim, Experiment, figure, ratio
from deploy.bench.profiles import MIB
from deploy.testbed import step

QUERIES = {
    "few groups": ["lineitem.csv"],
    "many groups": ["lineitem.parquet"],
    "join": ["lineitem.parquet", "orders.parquet"],
    "small join": ["lineitem.parquet", "supplier.parquet"],
}
RACED = ("few groups", "many groups", "join")


@cache
def tpch_tables(lab: Lab) -> dict[str, Data]:
    with step("Generating TPC-H's tables"):
        made = lab.answer_of(
            "python", lab.program("make_tables"), f"{2 * lab.profile.scale:g}", f"{lab.folder}/data", on_peers=True
        )
    return {name: Data(path, size, {}) for name, (path, size) in made.items()}


def _urls(lab: Lab, tables: list[Data]) -> list[str]:
    for table in tables:
        lab.warm(table.url)
    return [*(table.url for table in tables), ""][:2]


@cache
def _answer(lab: Lab, query: str) -> str:
    out = f"{lab.folder}/out"
    urls = _urls(lab, [tpch_tables(lab)[name] for name in QUERIES[query]])
    command = ("python", lab.program("peer_tables"), "DuckDB", query, *urls, out)
    return str(
        lab.answer_of(
            "python", lab.program("timed"), out, "table", f"{lab.folder}/report.json", *command, on_peers=True
        )["digest"]
    )


def _race(lab: Lab, query: str, *program: object) -> Metrics:
    out = f"{lab.folder}/out"
    expected = _answer(lab, query)
    command = (*program, query, *_urls(lab, [tpch_tables(lab)[name] for name in QUERIES[query]]), out)
    return {"seconds": lab.timed(command, output=out, check="table", expected=expected, on_peers=True)["seconds"]}


def _check_files_of_spark_and_hadoop(lab: Lab) -> None:
    with step("Exchanging files with Spark and Hadoop"):
        folder = f"{lab.hdfs}/exchange"
        lab.timed(("python", lab.program("spark_exchange"), folder), output=folder, on_peers=True)
        text = lab.on_hdfs("text", 8 * MIB, 1)
        for codec in ("Default", "Snappy", "Lz4"):
            prefix = "-Dmapreduce.output.fileoutputformat.compress"
            settings = (f"{prefix}=true", f"{prefix}.codec=org.apache.hadoop.io.compress.{codec}Codec")
            lab.timed(hadoop_command(lab, "wordcount", *settings, text.url, folder), output=folder, on_peers=True)
            copy = (
                "python",
                "-c",
                "import sys; from mpiloc import *; Job().run(lines(sys.argv[1]), to_text(sys.argv[2]))",
            )
            lab.timed(
                (*copy, folder, lab.hdfs_out), output=lab.hdfs_out, check="lines", expected=text.answers["wordcount"]
            )


def _peer_cells(lab: Lab) -> Iterator[Cell]:
    _check_files_of_spark_and_hadoop(lab)
    for query in RACED:
        yield Cell(
            query,
            "mpiloc",
            partial(_race, lab, query, "mpiexec", "-n", cores_of(lab), "python", lab.program("tables")),
            5,
        )
        for peer, runs in (("DuckDB", 5), ("ClickHouse", 5), ("Spark", 3)):
            yield Cell(query, peer, partial(_race, lab, query, "python", lab.program("peer_tables"), peer), runs)


def _on_hdfs(lab: Lab, query: str) -> Metrics:
    expected = _answer(lab, query)
    tables = [lab.staged(tpch_tables(lab)[name], 3) for name in QUERIES[query]]
    command = ("mpiexec", "python", lab.program("tables"), query, *_urls(lab, tables), lab.hdfs_out, "{report}")
    result = lab.timed(command, output=lab.hdfs_out, check="table", expected=expected)
    report = result["report"]
    moved = report["shuffle_bytes"] + report["remote_bytes"] + sum(rank["overlap_bytes"] for rank in report["ranks"])
    return {
        "seconds": result["seconds"],
        "local %": figures_of(report)["local %"],
        "moved %": 100 * moved / tables[0].size,
    }


PEERS = Experiment(
    name="peers-tables",
    title="Peers: grouping and joining local files",
    method="Whole processes in one container, with as many ranks or threads as cores, on TPC-H at scale 2. Few groups: "
    "8 million rows of lineitem as CSV, by flag and status. Many groups: lineitem as Parquet, by part and supplier. "
    "Join: lineitem with orders, summed by customer. Each writes Parquet. The peers are told the CSV's types.",
    plotted="seconds",
    cells=_peer_cells,
    claims=[
        *(faster(query, "Spark", "local", 10) for query in RACED),
        *(
            Claim(
                f"{query}: mpiloc's time over DuckDB's",
                ratio("seconds", (query, "mpiloc"), (query, "DuckDB")),
                most=1.5,
            )
            for query in RACED
        ),
    ],
    needs_testbed=True,
    needs_peers=True,
)

ON_HDFS = Experiment(
    name="tables",
    title="Grouping and joining on HDFS",
    method="The same queries with a rank on each node, at replication 3, and a join of lineitem with the small table "
    "supplier. Moved: all that is shuffled, broadcast, read remotely or read outside a split, over lineitem's size.",
    plotted="seconds",
    cells=lambda lab: (Cell(query, "mpiloc", partial(_on_hdfs, lab, query)) for query in QUERIES),
    claims=[
        *(Claim(f"{query}: local %", figure(query, "mpiloc", "local %"), 99) for query in QUERIES),
        Claim("small join: moved %", figure("small join", "mpiloc", "moved %"), most=5),
    ],
    needs_testbed=True,
    needs_peers=True,
)
