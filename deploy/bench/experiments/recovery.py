"""What a checkpoint costs and saves, and that a busy link is not taken for a lost host."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from deploy import faults, links
from deploy.bench.lab import Data, Lab
from deploy.bench.ledger import Metrics
from deploy.bench.model import Cell, Claim, Experiment, figure, ratio
from deploy.bench.profiles import GIB, MIB
from deploy.testbed import execute

_KILLED_AT = 0.8
_SLOW_LINK = "10mbit"


def _killed(lab: Lab, data: Data) -> Metrics:
    testbed = lab.testbed
    (*others, name) = lab.hosts
    tally = f"{lab.folder}/bytes-read"
    lab.run("rm", "-f", tally)
    lab.warm(data.url)
    with ThreadPoolExecutor() as pool:
        watch = ["python", lab.program("kill_node"), tally]
        for slot, host in enumerate(others, 1):
            testbed.container(host).exec_run([*watch, str(slot)], user="mpi", detach=True)
        job = pool.submit(lab.job, "wordcount", data, "--retries=1", output=lab.hdfs_out)
        execute(testbed.container(name), *watch, "0", str(int(_KILLED_AT * data.size)), user="mpi")
        with faults.container_killed(testbed, name):
            figures = job.result()
    faults.await_health(testbed)
    return {"seconds": figures["seconds"], "% mapped by the retry": 100 * figures["mapped MiB"] * MIB / data.size}


def _checkpoint_cells(lab: Lab) -> Iterator[Cell]:
    data = lab.on_hdfs("text", lab.profile.scaled(2 * GIB), 3)
    count = partial(lab.job, "wordcount", data, output=lab.hdfs_out)
    yield Cell("healthy", "no checkpoint", count, 5)
    yield Cell("healthy", "on HDFS", partial(count, f"--checkpoint={lab.hdfs}"), 5)
    yield Cell("healthy", "on the shared volume", partial(count, f"--checkpoint={lab.folder}"), 5)


def _retry_cells(lab: Lab) -> Iterator[Cell]:
    data = lab.on_hdfs("text", lab.profile.scaled(2 * GIB), 3)
    yield Cell("a node killed", "--retries", partial(_killed, lab, data))


def _saturated(lab: Lab, data: Data) -> Metrics:
    lab.shape(_SLOW_LINK)
    # Into the shared directory, or checking the output would take ten times as long.
    figures = lab.job("terasort", data)
    seconds = figures["map seconds"] + figures["shuffle seconds"]
    capacity = links.bits_per_second(_SLOW_LINK) / 8 * len(lab.hosts) * seconds
    return {"seconds": seconds, "% of the links' rate": 100 * figures["shuffled MiB"] * MIB / capacity}


def _saturated_cells(lab: Lab) -> Iterator[Cell]:
    yield Cell(
        "TeraSort", _SLOW_LINK, partial(_saturated, lab, lab.on_hdfs("tera", lab.profile.scaled(512 * MIB), 3)), 1
    )


CHECKPOINT = Experiment(
    name="checkpoint",
    title="The cost of a checkpoint",
    method="Word count of 2 GiB at replication 3, in which nothing fails.",
    plotted="seconds",
    cells=_checkpoint_cells,
    claims=[
        Claim(
            f"the time with a checkpoint {where}, over that without",
            ratio("seconds", ("healthy", where), ("healthy", "no checkpoint")),
            most=1.15,
        )
        for where in ("on HDFS", "on the shared volume")
    ],
)

RETRY = Experiment(
    name="retry",
    title="A node killed in the map",
    method=f"Word count of 2 GiB at replication 3. A node is killed when the ranks have read {_KILLED_AT:.0%} of it. "
    "What the retry maps includes the input that nobody had reached.",
    plotted="% mapped by the retry",
    cells=_retry_cells,
    claims=[
        Claim(
            "% of the input that the retry maps", figure("a node killed", "--retries", "% mapped by the retry"), most=35
        )
    ],
    needs_testbed=True,
)

SATURATED = Experiment(
    name="saturated",
    title="A saturated link",
    method=f"TeraSort of 512 MiB on links of {_SLOW_LINK}/s. It must finish, although its shuffle fills every link for "
    "several times as long as a host may be silent.",
    plotted="seconds",
    cells=_saturated_cells,
    claims=[
        Claim("seconds of full links", figure("TeraSort", _SLOW_LINK, "seconds"), 36),
        Claim("% of their rate that the shuffle used", figure("TeraSort", _SLOW_LINK, "% of the links' rate"), 75),
    ],
    needs_testbed=True,
)
