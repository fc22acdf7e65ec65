"""HDFS beside a parallel file system, and the four shuffles."""

from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial

from deploy import links, pfs
from deploy.bench.lab import Lab
from deploy.bench.ledger import Metrics
from deploy.bench.model import Cell, Claim, Experiment, ratio

_HDFS = "HDFS"
_PFS = "parallel file system"
_SHUFFLES = ("mpi", "files", "indexed", "served")
_DFSIO_FIGURES = {
    "Throughput mb/sec": "throughput",
    "Average IO rate mb/sec": "average rate",
    "Aggregate rate mb/sec": "MiB/s",
}


def _prepare_to_read(lab: Lab, path: str) -> None:
    if lab.has_testbed and path.startswith(lab.pfs):
        links.shape_storage(lab.testbed, "")
        pfs.drop_client_pages(lab.testbed, path)


def _dfsio(lab: Lab, action: str, folder: str, size: int) -> Metrics:
    if action == "read":
        _prepare_to_read(lab, f"{folder}/dfsio")
    flags = ("--files", len(lab.hosts), "--size", size // len(lab.hosts), "--replication=1", "--overwrite")
    rows = (line.split(":") for line in lab.run("mpiloc", "dfsio", action, f"{folder}/dfsio", *flags).splitlines())
    return {_DFSIO_FIGURES[name.strip()]: float(value) for name, value in rows if name.strip() in _DFSIO_FIGURES}


def _sort(lab: Lab, place: str, size: int, shuffle: str) -> Metrics:
    data = lab.on_hdfs("tera", size, 1) if place == _HDFS else lab.on_pfs("tera", size)
    _prepare_to_read(lab, data.url)
    flags = ("--replication=1", f"--shuffle={shuffle}", f"--shuffle-dir={lab.pfs}")
    with pfs.counting_operations(lab.testbed) if lab.has_testbed else nullcontext(Counter[str]()) as made:
        seconds = lab.job("terasort", data, *flags, output=lab.hdfs_out if place == _HDFS else f"{lab.pfs}/out")[
            "seconds"
        ]
    figures = {"MiB/s": data.size / 2**20 / seconds, "seconds": seconds}
    if made:
        figures |= {"metadata operations": made.total(), "opens": made["open"], "creates": made["create"]}
    return figures


def _cells(lab: Lab) -> Iterator[Cell]:
    size = lab.profile.scaled(lab.profile.file_bytes // 2)
    for place, folder in ((_HDFS, lab.hdfs), (_PFS, lab.pfs)):
        for action in ("write", "read"):
            yield Cell(f"TestDFSIO, {place}", action, partial(_dfsio, lab, action, folder, size))
        shuffles = _SHUFFLES if place == _PFS or lab.profile.whole_matrix else _SHUFFLES[:1]
        for shuffle in shuffles:
            yield Cell(f"TeraSort, {place}", f"{shuffle} shuffle", partial(_sort, lab, place, size, shuffle))


STORAGE = Experiment(
    name="storage",
    title="Storage and shuffle (the Lustre talk)",
    method="On the testbed, MooseFS with two storage servers stands in for Lustre. Each byte is stored once, no link "
    "is shaped, and the clients' page cache is dropped before a read. TestDFSIO's rate is the aggregate; TeraSort's is "
    "its input over the whole process's time. Metadata operations are those that the nodes' MooseFS clients count.",
    plotted="MiB/s",
    cells=_cells,
    claims=[
        Claim(
            "TeraSort is 10 to 15% faster on Lustre (HDFS's time over that of the stand-in, with a shuffle through it)",
            ratio("seconds", (f"TeraSort, {_HDFS}", "mpi shuffle"), (f"TeraSort, {_PFS}", "served shuffle")),
            1.1,
            source="paper",
        )
    ],
    needs_pfs=True,
)
