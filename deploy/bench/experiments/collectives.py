"""What two-phase reads save, and what a small collective call costs."""

from collections.abc import Iterator
from functools import partial

from deploy.bench.lab import Lab
from deploy.bench.ledger import Metrics
from deploy.bench.model import Cell, Claim, Experiment, figure, ratio
from deploy.bench.profiles import MIB


def _collective(lab: Lab, launch: list[object], *arguments: str, link: str = "") -> Metrics:
    lab.shape(link)
    figures: Metrics = lab.answer_of("mpiexec", *launch, "python", lab.program("collectives"), *arguments)
    return figures


def _cells(lab: Lab) -> Iterator[Cell]:
    url = lab.on_hdfs("counters", lab.profile.scaled(256 * MIB), 3).url

    def bands(method: str) -> Metrics:
        lab.warm(url)
        return _collective(lab, ["-n", 8], "bands", method, url, link="100mbit")

    yield Cell("column bands", "two-phase", partial(bands, "Read_all"))
    yield Cell("column bands", "independent", partial(bands, "Read"), 1)
    two = ["-n", 2, "-hosts", lab.hosts[0]]
    yield Cell("64 bytes", "2 local ranks", partial(_collective, lab, two, "small", f"{lab.hdfs}/data/small"))


COLLECTIVES = Experiment(
    name="collectives",
    title="Collective calls",
    method="Eight ranks each read a column band, 4 KiB wide, of 256 MiB at replication 3, on links of 100 Mbit/s: "
    "by Read_all, and by Read, which sieves. The network's bytes are the kernel's count. A small call's time is the "
    "median of 200.",
    plotted="seconds",
    cells=_cells,
    claims=[
        Claim(
            "column bands: the network's bytes over the file's",
            figure("column bands", "two-phase", "network over file"),
            most=1.2,
        ),
        Claim(
            "column bands: independent reads' time over two-phase",
            ratio("seconds", ("column bands", "independent"), ("column bands", "two-phase")),
            5,
        ),
        Claim(
            "milliseconds for a collective call of 64 bytes", figure("64 bytes", "2 local ranks", "slowest ms"), most=2
        ),
    ],
    needs_testbed=True,
)
