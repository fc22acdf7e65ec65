"""What is left of the locality under Kerberos."""

from collections.abc import Iterator
from functools import partial

from deploy.bench.lab import Data, Lab
from deploy.bench.ledger import Metrics
from deploy.bench.model import Cell, Claim, Experiment, ratio
from deploy.bench.profiles import GIB, MIB
from deploy.testbed import execute

_CLOSED = "/data /data/blocks /data/blocks/current/BP-*"
_WITH_DIRECT_READS = 'rm -rf "$1" && cp -r /etc/hadoop "$1" && sed -i "/xi:include/d" "$1/hdfs-site.xml"'


def _warm(lab: Lab) -> None:
    """As root, since the job user cannot find the replicas."""
    for node in lab.testbed.nodes().values():
        execute(node, "sh", "-c", "find /data -name 'blk_*' -exec cat {} + >/dev/null")


def _read(lab: Lab, data: Data, *, directly: bool) -> Metrics:
    """For a direct read, the DataNode's folder is opened for the length of the run."""
    lab.shape("")
    _warm(lab)
    node = lab.testbed.container("node1")
    settings = f"{lab.folder}/conf" if directly else "/etc/hadoop"
    command = ("env", f"HADOOP_CONF_DIR={settings}", "mpiexec", "-n", 1, "python", lab.program("local_read"), data.url)
    try:
        if directly:
            lab.run("sh", "-c", _WITH_DIRECT_READS, "sh", settings)
            execute(node, "sh", "-c", f"chmod o+rx {_CLOSED}")
        result = lab.answer_of(*command)
    finally:
        execute(node, "sh", "-c", f"chmod o-rx {_CLOSED}")
    if result["direct" if directly else "short_circuit"] != data.size:
        raise SystemExit(f"The file was read in another way: {result}")
    return {"MiB/s": data.size / MIB / result["seconds"]}


def _count(lab: Lab, data: Data, placement: str) -> Metrics:
    lab.shape("100mbit")
    _warm(lab)
    return lab.job("wordcount", data, f"--placement={placement}")


def _read_cells(lab: Lab) -> Iterator[Cell]:
    data = lab.on_hdfs("counters", lab.profile.scaled(GIB), 1, ranks=1)
    for series in ("direct", "short circuit"):
        yield Cell("local read", series, partial(_read, lab, data, directly=series == "direct"), 7)


def _count_cells(lab: Lab) -> Iterator[Cell]:
    data = lab.on_hdfs("text", lab.profile.scaled(GIB), 3)
    return (
        Cell("word count", placement, partial(_count, lab, data, placement), 3) for placement in ("blind", "optimal")
    )


SHORT_CIRCUIT = Experiment(
    name="short-circuit",
    title="Short-circuit reads",
    method="On the secure testbed, one process reads 1 GiB in local blocks of 64 MiB, in requests of 1 MiB. A run is "
    "the mean of five passes, each of which asks the DataNode for every block anew.",
    plotted="MiB/s",
    cells=_read_cells,
    claims=[
        Claim(
            "short circuit over direct", ratio("MiB/s", ("local read", "short circuit"), ("local read", "direct")), 0.9
        )
    ],
    needs_testbed=True,
    needs_kerberos=True,
)

SECURE_LINKS = Experiment(
    name="secure-links",
    title="Locality under Kerberos",
    method="Word count of 1 GiB at replication 3 on the secure testbed, with 8 ranks and links of 100 Mbit/s.",
    plotted="map seconds",
    cells=_count_cells,
    claims=[
        Claim(
            "the map: blind's time over optimal's",
            ratio("map seconds", ("word count", "blind"), ("word count", "optimal")),
            5,
        )
    ],
    needs_testbed=True,
    needs_kerberos=True,
)
