"""The node-local cache, over the parallel file system."""

import json
from collections.abc import Callable, Iterator
from functools import cache, partial

from deploy import links, pfs
from deploy.bench.lab import Data, Lab
from deploy.bench.ledger import Metrics
from deploy.bench.model import Average, Cell, Claim, Experiment, figure, ratio
from deploy.bench.profiles import GIB, MIB
from deploy.testbed import execute

_INPUTS = {"wordcount": "text", "protein": "fasta"}
_DROPPED = "no cache, pages dropped"
_PAGES = "no cache, pages warm"
_DIRECTORY = "/scratch/bench"
_PASSES = 10
_FILE_COUNTS = (300, 3000)


def _on_nodes(lab: Lab, script: str) -> None:
    for node in lab.testbed.nodes().values():
        execute(node, "sh", "-c", script, user="mpi")


def _empty_cache(lab: Lab, name: str) -> str:
    _on_nodes(lab, f"rm -rf {_DIRECTORY}/{name}")
    return f"--cache={_DIRECTORY}/{name}"


def _from_servers(lab: Lab, data: Data, rate: str = links.STORAGE_LINK) -> None:
    """Have the next run read from the storage servers, unless mpiloc's cache serves it."""
    lab.shape("")
    links.shape_storage(lab.testbed, rate)
    pfs.drop_client_pages(lab.testbed, data.url)


@cache
def _filled_by_job(lab: Lab, app: str, kind: str, size: int) -> str:
    data = lab.on_pfs(kind, size)
    flag = _empty_cache(lab, kind)
    _from_servers(lab, data, "")
    lab.job(app, data, flag)
    return flag


def _uncached(lab: Lab, app: str, size: int, *, has_pages: bool) -> Metrics:
    data = lab.on_pfs(_INPUTS[app], size)
    _from_servers(lab, data, "" if has_pages else links.STORAGE_LINK)
    if has_pages:
        lab.job(app, data)
        links.shape_storage(lab.testbed)
    return lab.job(app, data)


def _cold(lab: Lab, app: str, size: int) -> Metrics:
    data = lab.on_pfs(_INPUTS[app], size)
    _from_servers(lab, data)
    figures = lab.job(app, data, _empty_cache(lab, "cold"))
    # Or the kernel would write those blocks out during the next run.
    _empty_cache(lab, "cold")
    return figures


def _warm(lab: Lab, app: str, kind: str, size: int, *flags: object) -> Metrics:
    data = lab.on_pfs(kind, size)
    flag = _filled_by_job(lab, app, kind, size)
    # As HDFS's replicas are, before their runs.
    _on_nodes(lab, f"sync; find {_DIRECTORY}/{kind} -type f -exec cat {{}} + >/dev/null")
    _from_servers(lab, data)
    before = links.bytes_received(lab.testbed)
    figures = lab.job(app, data, flag, f"--hostfile={lab.reversed_hostfile()}", *flags)
    return {**figures, "% on the network": 100 * (links.bytes_received(lab.testbed) - before) / data.size}


def _on_hdfs(lab: Lab, app: str, size: int) -> Metrics:
    return lab.job(app, lab.on_hdfs(_INPUTS[app], size, 3))


def _speed_cells(lab: Lab) -> Iterator[Cell]:
    # With an even number of chunks for each rank, all the ranks would wait for the same server.
    size = lab.profile.scaled(3 * GIB // 2)
    for app, kind in _INPUTS.items():
        yield Cell(app, _PAGES, partial(_uncached, lab, app, size, has_pages=True))
        yield Cell(app, _DROPPED, partial(_uncached, lab, app, size, has_pages=False))
        yield Cell(app, "cold", partial(_cold, lab, app, size))
        yield Cell(app, "warm", partial(_warm, lab, app, kind, size), 5)
        yield Cell(app, "HDFS", partial(_on_hdfs, lab, app, size), 5)


def _speed_claims() -> Iterator[Claim]:
    for app, least in (("wordcount", 3), ("protein", 5)):

        def times(above: str, below: str, app: str = app) -> Callable[[Average], float]:
            return ratio("map seconds", (app, above), (app, below))

        yield Claim(f"{app} map: no cache, with the clients' pages dropped, over warm", times(_DROPPED, "warm"), least)
        yield Claim(f"{app} map: warm over HDFS's local reads", times("warm", "HDFS"), most=1.1)
        yield Claim(f"{app} map: cold over no cache", times("cold", _DROPPED), most=1.15)


def _read_slabs(lab: Lab, size: int) -> Metrics:
    data = lab.on_pfs("counters", size)
    flag = f"--cache={_DIRECTORY}/slabs"
    _from_servers(lab, data, "")
    lab.run("mpiloc", "cache", "load", data.url, flag)
    program = lab.compiled("slab_reader")
    report = f"{lab.folder}/slab-report.json"
    flags = (flag, f"--hostfile={lab.reversed_hostfile()}", f"--near={data.url}", f"--report={report}")
    _from_servers(lab, data)
    before = links.bytes_received(lab.testbed)
    seconds = lab.answer_of("mpiloc", "exec", *flags, program, data.url)["seconds"]
    return {
        "% on the network": 100 * (links.bytes_received(lab.testbed) - before) / data.size,
        "cached %": 100 * json.loads(lab.run("cat", report))["cache_bytes"] / data.size,
        "seconds": seconds,
    }


def _network_cells(lab: Lab) -> Iterator[Cell]:
    size = lab.profile.scaled(lab.profile.file_bytes)
    ranks = len(lab.hosts) * 3 // 2
    yield Cell("warm", "word count", partial(_warm, lab, "wordcount", "few-words", size, "-n", ranks))
    yield Cell("warm", "a C reader under --near", partial(_read_slabs, lab, size))


def _iterate(lab: Lab, size: int, room: int) -> Metrics:
    data = lab.on_pfs("few-words", size)
    _empty_cache(lab, "passes")
    _from_servers(lab, data, "")
    before = links.bytes_received(lab.testbed)
    program = lab.program("passes"), data.url, _PASSES, f"{_DIRECTORY}/passes", room // len(lab.hosts)
    digests, shares = lab.answer_of("mpiexec", "python", *program)
    if set(digests) != {data.answers["wordcount"]}:
        raise SystemExit(f"Wrong answers from the passes: {digests}")
    return {
        "inputs on the network": (links.bytes_received(lab.testbed) - before) / data.size,
        "least cached % of a later pass": 100 * min(shares[1:]),
    }


def _pass_cells(lab: Lab) -> Iterator[Cell]:
    size = lab.profile.scaled(256 * MIB)
    yield Cell("ten passes", "room for all", partial(_iterate, lab, size, 2 * size), 1)
    yield Cell("ten passes", "room for half", partial(_iterate, lab, size, size // 2), 1)


def _count_files(lab: Lab, count: int) -> Metrics:
    folder = f"{lab.pfs}/data/files-{count}"
    answer = lab.answer_of("python", lab.program("make_files"), folder, count)
    flag = _empty_cache(lab, "files")
    links.shape_storage(lab.testbed, "")
    figures = {}
    for run in ("cold", "warm"):
        command = ["mpiloc", "wordcount", folder, "-o", f"{lab.folder}/out", "--report={report}", flag]
        with pfs.counting_operations(lab.testbed) as made:
            report = lab.timed(command, output=f"{lab.folder}/out", check="lines", expected=answer)["report"]
        figures[f"{run} seconds"] = report["seconds"]["total"]
        figures[f"{run} operations a file"] = made.total() / count
        figures[f"{run} opens a file"] = made["open"] / count
    return figures


def _scale_cells(lab: Lab) -> Iterator[Cell]:
    for series, run_blocks in (("in runs of a split", 16), ("each on a random host", 1)):
        measure = partial(lab.answer_of, "python", lab.program("plan_cached"), 1000, 1_000_000, run_blocks)
        yield Cell("a million blocks", series, measure, 1)
    for count in _FILE_COUNTS:
        yield Cell("small files", f"{count:,}", partial(_count_files, lab, count), 1)


_FEW_FILES, _MANY_FILES = (("small files", f"{count:,}") for count in _FILE_COUNTS)
_experiment = partial(Experiment, needs_testbed=True, needs_pfs=True)

SPEED = _experiment(
    name="cache",
    title="The cache's speed",
    method="1.5 GiB on MooseFS, whose two storage servers send 1 Gbit/s in all, with a rank on each node. A warm run "
    "has its hosts in the reverse of the order that filled the caches. The clients' page cache is dropped before every "
    "run but those that say otherwise, which follow a run with the same ranks. HDFS has three replicas. Its replicas, "
    "the caches' blocks and the servers' chunks are all in the machine's page cache.",
    plotted="map seconds",
    cells=_speed_cells,
    claims=list(_speed_claims()),
)

NETWORK = _experiment(
    name="cache-network",
    title="The cache, by the kernel's own count",
    method="All that the nodes' interfaces receive during a warm run, over the input's size. Word count has 100 "
    "distinct words, so that little is shuffled; eight ranks have filled the caches, and twelve run in the reverse "
    "order. The slab reader follows `mpiloc cache load`, also with its hostfile reversed.",
    plotted="% on the network",
    cells=_network_cells,
    claims=[
        Claim(f"{series}: % of the input on the network", figure("warm", series, "% on the network"), most=3)
        for series in ("word count", "a C reader under --near")
    ],
)

PASSES = _experiment(
    name="cache-passes",
    title="An iterative job",
    method="One program counts the words of 256 MiB ten times, and drops its page cache before each pass.",
    plotted="inputs on the network",
    cells=_pass_cells,
    claims=[
        Claim(
            "the bytes that ten passes receive, over the input's",
            figure("ten passes", "room for all", "inputs on the network"),
            most=1.2,
        ),
        Claim(
            "% of each later pass that a cache of half the input serves",
            figure("ten passes", "room for half", "least cached % of a later pass"),
            40,
        ),
    ],
)

SCALE = _experiment(
    name="cache-scale",
    title="The cache at scale",
    method="Planning is all of rank 0's work, from 1,000 simulated hosts' answers to the ranks' messages. The small "
    "files have 4 KiB each and lie on MooseFS; their times are the job's own, and its operations those that the nodes' "
    "clients count.",
    plotted="warm seconds",
    cells=_scale_cells,
    claims=[
        *(
            Claim(f"seconds to plan a million blocks, {series}", figure("a million blocks", series, "seconds"), most=5)
            for series in ("in runs of a split", "each on a random host")
        ),
        *(
            Claim(
                f"{text} for ten times the files, {run}", ratio(f"{run} {metric}", _MANY_FILES, _FEW_FILES), most=most
            )
            for run in ("cold", "warm")
            for text, metric, most in (("the time", "seconds", 12), ("operations a file", "operations a file", 1.1))
        ),
    ],
)
