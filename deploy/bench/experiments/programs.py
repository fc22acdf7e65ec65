"""Unmodified C programs under `mpiloc exec`: short calls, and slabs."""

import json
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import permutations

from deploy.bench.lab import Data, Lab
from deploy.bench.ledger import Metrics
from deploy.bench.model import Average, Cell, Claim, Experiment, ratio
from deploy.bench.profiles import MIB

_RANKS = {"one rank": 1, "two ranks": 2}
_WRITERS = {"written by all the nodes": None, "written by one node": 1}
# Every order of them is tried.
_MOST_HOSTS = 8


def _short_calls(lab: Lab, path: str, ranks: int) -> Metrics:
    lab.shape("")
    calls = lab.profile.scaled(64 * MIB) // 64 // ranks
    times = lab.answer_of("mpiloc", "exec", "-n", ranks, lab.compiled("short_calls"), path, calls)
    figures = {}
    for verb, (wall, processor) in times.items():
        figures[f"{verb} µs"] = wall
        figures[f"{verb} processor µs"] = processor
    return figures


def _short_call_cells(lab: Lab) -> Iterator[Cell]:
    for group, ranks in _RANKS.items():
        yield Cell(group, "POSIX", partial(_short_calls, lab, "/tmp/mpiloc-short-calls", ranks))
        yield Cell(group, "HDFS", partial(_short_calls, lab, f"{lab.hdfs}/data/short-calls", ranks))


def _best_share(lab: Lab, data: Data, hosts: list[str]) -> float:
    """By brute force, and so apart from the code under test."""
    (file,) = json.loads(lab.run("mpiloc", "locate", "--json", data.url))["files"]
    held = [Counter[str]() for _ in hosts]
    for rank, counts in enumerate(held):
        start = data.size * rank // len(hosts)
        end = data.size * (rank + 1) // len(hosts)
        for block in file["blocks"]:
            overlap = min(end, block["offset"] + block["length"]) - max(start, block["offset"])
            counts.update(dict.fromkeys(block["hosts"], max(0, overlap)))
    best = max(sum(counts[host] for counts, host in zip(held, order, strict=True)) for order in permutations(hosts))
    return 100 * best / data.size


def _read_slabs(lab: Lab, data: Data, *flags: str) -> Metrics:
    hosts = lab.hosts[:_MOST_HOSTS]
    hostfile = lab.reversed_hostfile(hosts)
    report = f"{lab.folder}/slab-report.json"
    lab.warm(data.url)
    lab.shape("1gbit")
    launch = ["mpiloc", "exec", "--hostfile", hostfile, "--report", report, *flags]
    seconds = lab.answer_of(*launch, lab.compiled("slab_reader"), data.url)["seconds"]
    local_bytes = json.loads(lab.run("cat", report))["local_bytes"]
    return {"seconds": seconds, "local %": 100 * local_bytes / data.size, "best local %": _best_share(lab, data, hosts)}


def _slab_cells(lab: Lab) -> Iterator[Cell]:
    size = lab.profile.scaled(lab.profile.file_bytes)
    for group, writers in _WRITERS.items():
        data = lab.on_hdfs("counters", size // 2 if writers else size, 3, ranks=writers)
        yield Cell(group, "default", partial(_read_slabs, lab, data))
        yield Cell(group, "--near", partial(_read_slabs, lab, data, "--near", data.url))


def _over_best(group: str, average: Average) -> float:
    return average(group, "--near", "local %") / average(group, "--near", "best local %")


SHORT_CALLS = Experiment(
    name="short-calls",
    title="Sequential calls of 64 bytes from C",
    method="Each rank writes its part of 64 MiB with MPI_File_write, and reads it back with MPI_File_read. Beside "
    "that, it uses write and read on its own disk. Times are the slowest rank's for one call, without opening "
    "and closing. Two ranks share the HDFS file.",
    plotted="write µs",
    cells=_short_call_cells,
    claims=[
        Claim(
            f"{group}: a 64-byte {verb} on HDFS over POSIX's",
            ratio(f"{verb} µs", (group, "HDFS"), (group, "POSIX")),
            most=5,
        )
        for group in _RANKS
        for verb in ("write", "read")
    ],
)

NEAR = Experiment(
    name="near",
    title="An unmodified slab reader under --near",
    method="One rank on each node reads its slab of a file of 16 blocks at replication 3, on links of 1 Gbit/s, timed "
    "from after Open to after Close. The hostfile has the reverse of the writers' order. The local share is that of "
    "--report, and the best share is found by trying every order of the hosts.",
    plotted="seconds",
    cells=_slab_cells,
    claims=[
        Claim(f"{group}: the local share under --near over the best assignment's", partial(_over_best, group), 0.999)
        for group in _WRITERS
    ],
    needs_testbed=True,
)
