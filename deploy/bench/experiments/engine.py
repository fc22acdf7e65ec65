"""The engine's promises: a quick start, a real memory budget, and help for a slow node."""

from collections.abc import Iterator
from functools import partial

from deploy.bench.lab import Data, Lab
from deploy.bench.ledger import Metrics
from deploy.bench.model import Average, Cell, Claim, Experiment, figure, ratio
from deploy.bench.profiles import GIB, MIB

_BUDGET_MIB = 32
_RECORD_CASES = {
    "values of 8 MB": "values",
    "a Parquet dictionary": "dictionary",
}
# The scheduler's period, and a node's share of it: a fifth of a core, so that eight fit on two.
_PERIOD = 20_000
_QUOTA = 4000


def _start(lab: Lab, local: bool, empty_job: bool) -> Metrics:
    # Without the variable, mpiloc and mpiexec stay on this host.
    where, ranks = (["env", "-u", "HYDRA_HOST_FILE"], 2) if local else ([], len(lab.hosts))
    if not empty_job:
        return {
            "seconds": lab.timed([*where, "mpiexec", "-n", ranks, "python", "-c", "import mpi4py.MPI, pyarrow"])[
                "seconds"
            ]
        }
    output = f"{lab.folder}/out"
    command = [*where, "mpiloc", "wordcount", f"{lab.folder}/data/empty", "-o", output, "-n", ranks]
    return {"seconds": lab.timed(command, output=output, check="lines", expected="0:0")["seconds"]}


def _startup_cells(lab: Lab) -> Iterator[Cell]:
    lab.run("touch", f"{lab.folder}/data/empty")
    for group, local in (("2 local ranks", True), ("a rank on each node", False)):
        yield Cell(group, "imports alone", partial(_start, lab, local, False), 15)
        yield Cell(group, "empty job", partial(_start, lab, local, True), 15)


def _memory_cells(lab: Lab) -> Iterator[Cell]:
    for series, size in (("1 x", 64 * MIB), ("10 x", 640 * MIB)):
        data = lab.local("unique-words", size)
        yield Cell("word count", series, partial(lab.job, "wordcount", data, "-n", 2, f"--memory={_BUDGET_MIB}MiB"))
    rows = lab.on_hdfs("tera", lab.profile.scaled(4 * 10**9 + 8 * MIB), 1)
    flags = ("-n", 8, "--memory=128MiB", "--replication=1")
    yield Cell("TeraSort", "4 GB", partial(lab.job, "terasort", rows, *flags, output=lab.hdfs_out), 1)


def _record_cells(lab: Lab) -> Iterator[Cell]:
    for series, case in _RECORD_CASES.items():
        yield Cell("one rank", series, partial(lab.answer_of, "python", lab.program("record_sizes"), case, lab.folder))


def _throttled(lab: Lab, data: Data, slowdown: int, *flags: str) -> Metrics:
    lab.warm(data.url)
    nodes = list(lab.testbed.nodes().values())
    try:
        for node in nodes:
            node.update(cpu_period=_PERIOD, cpu_quota=_QUOTA // (slowdown if node is nodes[-1] else 1))
        return lab.job("wordcount", data, *flags)
    finally:
        for node in nodes:
            node.update(cpu_quota=-1)


def _straggler_cells(lab: Lab) -> Iterator[Cell]:
    data = lab.on_hdfs("few-words", lab.profile.scaled(GIB), 3)
    yield Cell("word count", "healthy", partial(_throttled, lab, data, 1))
    yield Cell("word count", "one slow, --no-steal", partial(_throttled, lab, data, 4, "--no-steal"))
    yield Cell("word count", "one slow", partial(_throttled, lab, data, 4))


def _won_back(average: Average) -> float:
    healthy, alone, helped = (
        average("word count", series, "map seconds") for series in ("healthy", "one slow, --no-steal", "one slow")
    )
    return (alone - helped) / (alone - healthy)


STARTUP = Experiment(
    name="startup",
    title="Start-up",
    method="Word count of an empty file, as a whole process, beside an mpiexec whose ranks import mpi4py and pyarrow.",
    plotted="seconds",
    cells=_startup_cells,
    claims=[
        Claim(
            f"an empty job over the imports alone, {group}",
            ratio("seconds", (group, "empty job"), (group, "imports alone")),
            most=1.2,
        )
        for group in ("2 local ranks", "a rank on each node")
    ],
)

MEMORY = Experiment(
    name="memory",
    title="Within a memory budget",
    method=f"Word count has 2 ranks of {_BUDGET_MIB} MiB, and no word twice: in the larger input the keys alone take "
    "ten times the budgets. TeraSort has 8 ranks of 128 MiB. The peak is the largest resident size of any rank.",
    plotted="peak MiB",
    cells=_memory_cells,
    claims=[
        Claim(
            f"a rank's peak MiB, on a budget of {_BUDGET_MIB}",
            figure("word count", "10 x", "peak MiB"),
            most=_BUDGET_MIB + 200,
        ),
        Claim(
            "the time for ten times the input", ratio("seconds", ("word count", "10 x"), ("word count", "1 x")), most=11
        ),
        Claim("a rank's peak MiB, sorting 4 GB on a budget of 128", figure("TeraSort", "4 GB", "peak MiB"), most=328),
    ],
)

RECORDS = Experiment(
    name="records",
    title="Large records",
    method=f"On a budget of {_BUDGET_MIB} MiB: 60 values of 8 MB go to a reduce function, and 50,000 rows of three "
    "strings of 10 kB are counted from 4 kB of Parquet.",
    plotted="peak MiB",
    cells=_record_cells,
    claims=[
        Claim(f"the peak MiB with {series}", figure("one rank", series, "peak MiB"), most=_BUDGET_MIB + 200)
        for series in _RECORD_CASES
    ],
)

STRAGGLER = Experiment(
    name="straggler",
    title="One slow node",
    method="Every node is limited to a fifth of a core, so that idle ranks do not speed up the rest, and the slow one "
    "to a twentieth.",
    plotted="map seconds",
    cells=_straggler_cells,
    claims=[
        Claim("the share of the map's lost time that work stealing wins back", _won_back, 0.5),
        Claim("% of the bytes read locally on a healthy cluster", figure("word count", "healthy", "local %"), 99),
    ],
    needs_testbed=True,
)
