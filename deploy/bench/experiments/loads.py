"""Lake tables, small files, and `mpiloc.scan`."""

import sys
from collections.abc import Iterator
from functools import cache, partial

from deploy import links, pfs
from deploy.bench.experiments.peers import cores_of
from deploy.bench.lab import Data, Lab
from deploy.bench.ledger import Metrics
from deploy.bench.model import Cell, Claim, Experiment, figure, ratio
from deploy.bench.profiles import GIB
from deploy.testbed import execute, step

_LAKES = ("delta", "iceberg")
_FILE_COUNTS = (10_000, 100_000)
_FEW_FILES, _MANY_FILES = (("small files", f"{count:,}") for count in _FILE_COUNTS)
_CACHE = "/scratch/bench/epochs"
# It pins other releases of some libraries, so it lies apart.
_WITH_DATASETS = ("env", "PYTHONPATH=/opt/loader", "HF_HUB_OFFLINE=1")


@cache
def _samples(lab: Lab) -> Data:
    size = lab.profile.scaled(GIB)
    path = f"{lab.folder}/data/samples-{size}/rows.parquet"
    with step(f"Generating {path}"):
        return Data(path, *lab.answer_of("python", lab.program("make_samples"), path, size))


@cache
def _tables(lab: Lab) -> dict[str, str]:
    url = lab.staged(_samples(lab), 3).url
    return dict(lab.answer_of("python", lab.program("lakes"), "make", url, f"{lab.hdfs}/lakes"))


def _query(lab: Lab, kind: str) -> Metrics:
    answers = _samples(lab).answers
    tables = _tables(lab)
    lab.shape("")
    lab.warm(tables["parquet"])
    measured = lab.answer_of("mpiexec", "python", lab.program("lakes"), kind, tables[kind])
    if measured["rows"] != [{"n": int(answers["rows"]), "a": answers["a"], "b": int(answers["rows"])}]:
        sys.exit(f"Wrong answer from {kind}: {measured['rows']}")
    return dict(measured["figures"])


def _read_files(lab: Lab, count: int) -> Metrics:
    folder = f"{lab.folder}/data/files-{count}"
    out = f"{lab.folder}/out"
    answer = lab.answer_of("python", lab.program("make_files"), folder, count)
    job = "Job(map=lambda row: [(row['content'][:7], len(row['content']) // 8)], reduce=SUM)"
    program = f"import sys; from mpiloc import *; {job}.run(files(sys.argv[1]), tsv(sys.argv[2]))"
    command = "mpiexec", "python", "-c", program, folder, out
    return {"seconds": lab.timed(command, output=out, check="lines", expected=answer)["seconds"]}


def _lake_cells(lab: Lab) -> Iterator[Cell]:
    for kind in ("parquet", *_LAKES):
        yield Cell("a query", kind, partial(_query, lab, kind))
    for count in _FILE_COUNTS:
        yield Cell("small files", f"{count:,}", partial(_read_files, lab, count), 1)


def _epoch(lab: Lab, data: Data, reader: str, *more: str, start: tuple[object, ...] = ("mpiexec",)) -> Metrics:
    command = (*start, "python", lab.program("epoch"), reader, data.url, *more)
    measured = lab.answer_of(*command, on_peers=start != ("mpiexec",))
    if measured["a"] != data.answers["a"]:
        sys.exit(f"Wrong answer from {reader}: {measured['a']}")
    return dict(measured["figures"])


def _on_hdfs(lab: Lab, reader: str) -> Metrics:
    data = lab.staged(_samples(lab), 3)
    lab.shape("")
    lab.warm(data.url)
    return _epoch(lab, data, reader)


def _second_epoch(lab: Lab) -> Metrics:
    source = _samples(lab)
    data = source._replace(url=source.url.replace(lab.folder, lab.pfs))
    links.shape_storage(lab.testbed, "")
    if not lab.answer_of("python", lab.program("files"), "exists", data.url):
        lab.run("mpiloc", "copy", source.url, data.url, "-n", 1)
    for node in lab.testbed.nodes().values():
        execute(node, "rm", "-rf", _CACHE)
    _epoch(lab, data, "scan", _CACHE)
    pfs.drop_client_pages(lab.testbed, data.url)
    before = links.bytes_received(lab.testbed)
    seconds = _epoch(lab, data, "scan", _CACHE)["seconds"]
    return {"seconds": seconds, "% on the network": 100 * (links.bytes_received(lab.testbed) - before) / data.size}


def _scan_cells(lab: Lab) -> Iterator[Cell]:
    for reader in ("job", "scan"):
        yield Cell("HDFS", reader, partial(_on_hdfs, lab, reader))
    yield Cell("the cache", "second epoch", partial(_second_epoch, lab), 1)


def _race(lab: Lab, reader: str, *environment: str) -> Metrics:
    lab.warm(_samples(lab).url)
    return _epoch(lab, _samples(lab), reader, start=(*environment, "mpiexec", "-n", cores_of(lab)))


def _peer_cells(lab: Lab) -> Iterator[Cell]:
    yield Cell("an epoch", "mpiloc", partial(_race, lab, "scan"))
    yield Cell("an epoch", "datasets", partial(_race, lab, "datasets", *_WITH_DATASETS))


LAKES = Experiment(
    name="lakes",
    title="Lake tables and small files",
    method="A query on 1 GiB of Parquet on HDFS, bare and as the one file of a Delta and of an Iceberg table: the mean "
    "of three runs after the first of a session. The small files have 4 KiB each and lie in the shared directory; "
    "their time is that of the whole process.",
    plotted="seconds",
    cells=_lake_cells,
    claims=[
        *(Claim(f"{kind}: local %", figure("a query", kind, "local %"), 99) for kind in _LAKES),
        *(
            Claim(
                f"{kind}: time over bare Parquet's",
                ratio("seconds", ("a query", kind), ("a query", "parquet")),
                most=1.15,
            )
            for kind in _LAKES
        ),
        Claim("ten times the files: time", ratio("seconds", _MANY_FILES, _FEW_FILES), most=12),
    ],
    needs_testbed=True,
)

SCAN = Experiment(
    name="scan",
    title="A training loop's batches",
    method="One epoch of 1 GiB of Parquet with 60 floats a row, shuffled and in batches of 256, beside a job that "
    "only maps the same file. The second epoch reads MooseFS through the cache, with the clients' pages dropped.",
    plotted="seconds",
    cells=_scan_cells,
    claims=[
        Claim("scan's speed over a job's", ratio("seconds", ("HDFS", "job"), ("HDFS", "scan")), 0.7),
        Claim("scan: local %", figure("HDFS", "scan", "local %"), 95),
        Claim("second epoch: % on the network", figure("the cache", "second epoch", "% on the network"), most=5),
    ],
    needs_testbed=True,
    needs_pfs=True,
)

PEERS = Experiment(
    name="peers-scan",
    title="Peers: a training loop's batches",
    method="The same epoch from a local file, with a rank for each core. Hugging Face's datasets streams it as Arrow, "
    "with a shard for each row group and a shuffle buffer of as many rows.",
    plotted="seconds",
    cells=_peer_cells,
    claims=[
        Claim("datasets' time over mpiloc's", ratio("seconds", ("an epoch", "datasets"), ("an epoch", "mpiloc")), 1)
    ],
    needs_testbed=True,
    needs_peers=True,
)
