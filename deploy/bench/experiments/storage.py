"""HDFS beside a shared file system, and the four shuffles."""

from collections.abc import Iterator
from functools import partial

from deploy.bench.lab import Lab
from deploy.bench.model import Cell, Experiment, Metrics

_DFSIO_FIGURES = {
    "Throughput mb/sec": "throughput",
    "Average IO rate mb/sec": "average rate",
    "Aggregate rate mb/sec": "MiB/s",
}


def _dfsio(lab: Lab, action: str, folder: str, size: int) -> Metrics:
    flags = ("--files", len(lab.hosts), "--size", size // len(lab.hosts), "--replication=1", "--overwrite")
    rows = (line.split(":") for line in lab.run("mpiloc", "dfsio", action, f"{folder}/dfsio", *flags).splitlines())
    return {_DFSIO_FIGURES[name.strip()]: float(value) for name, value in rows if name.strip() in _DFSIO_FIGURES}


def _sort(lab: Lab, on_hdfs: bool, size: int, shuffle: str) -> Metrics:
    data = lab.on_hdfs("tera", size, 1) if on_hdfs else lab.local("tera", size)
    flags = ("--replication=1", f"--shuffle={shuffle}", f"--shuffle-dir={lab.folder}")
    figures = lab.job("terasort", data, *flags, output=lab.hdfs_out if on_hdfs else "")
    return {"MiB/s": data.size / 2**20 / figures["seconds"], "seconds": figures["seconds"]}


def _cells(lab: Lab) -> Iterator[Cell]:
    size = lab.profile.scaled(lab.profile.file_bytes // 2)
    lab.on_hdfs("tera", size, 1)
    for place, folder in (("HDFS", lab.hdfs), ("shared volume", lab.folder)):
        for action in ("write", "read"):
            yield Cell(f"TestDFSIO, {place}", action, partial(_dfsio, lab, action, folder, size), 1)
        for shuffle in (
            ("mpi", "files", "indexed", "served") if place != "HDFS" or lab.profile.whole_matrix else ("mpi",)
        ):
            yield Cell(
                f"TeraSort, {place}", f"{shuffle} shuffle", partial(_sort, lab, place == "HDFS", size, shuffle), 1
            )


STORAGE = Experiment(
    name="storage",
    title="Storage and shuffle (the Lustre talk)",
    method="Replication 1. TestDFSIO's rate is the aggregate; TeraSort's is its input over the whole process's time. "
    "The talk found TeraSort 10 to 15% faster on Lustre than on HDFS. The testbed's shared volume is a directory of "
    "the host, with no servers and no network, so it can neither confirm nor refute that.",
    plotted="MiB/s",
    cells=_cells,
)
