"""What MPI-IO costs over the clients below it, and what many writers gain."""

from collections.abc import Callable, Iterator
from functools import partial
from math import gcd

from deploy.bench.lab import Lab
from deploy.bench.ledger import Metrics
from deploy.bench.model import Average, Cell, Claim, Experiment, ratio
from deploy.bench.profiles import MIB

_REQUESTS = (1, 128)
_JAVA = ("java", "-Xmx1g", "-Dhadoop.log.level=ERROR", "-cp", "/etc/hadoop:/opt/hadoop/web:/opt/hadoop/lib/*")


def _written(lab: Lab) -> str:
    return f"{lab.hdfs}/data/written"


def _move(
    lab: Lab,
    way: str,
    url: str,
    size: int,
    request: int,
    *hints: str,
    ranks: int = 0,
    link: str = "",
    tries: int = 1,
    in_c: bool = False,
    figure: str = "seconds",
) -> Metrics:
    """With no ranks it runs on the launcher, which holds no replica."""
    lab.shape(link)
    if url != _written(lab):
        lab.warm(url)
    start = ["mpiexec", "-n", ranks] if ranks else []
    program = [*_JAVA, "ClientBench"] if way.startswith("java") else ["python", lab.program("connector")]
    if in_c:
        start = start or ["mpiexec", "-n", 1, "-hosts", "localhost"]
        program = ["mpiloc", "exec", lab.compiled("connector")]
    # Requests of a scaled-down file shrink until they divide each rank's share.
    result = lab.answer_of(*start, *program, way, url, size, gcd(request * MIB, size // (ranks or 1)), tries, *hints)
    return {"MiB/s": size / MIB / result[figure]}


def _cells(lab: Lab) -> Iterator[Cell]:
    size = lab.profile.scaled(lab.profile.file_bytes)
    url = lab.on_hdfs("counters", size, 1, ranks=1).url
    spread = lab.on_hdfs("counters", size, 3).url
    java = [("Java client", "java")] if lab.has_testbed else []
    yield Cell("remote read, one stream", "bare client", partial(_move, lab, "bare-stream", url, size, 1))
    for request in _REQUESTS:
        few = lab.profile.whole_matrix or request == 1
        for name, way in [("bare client", "bare"), *java]:
            yield Cell(f"remote read, {request} MiB", name, partial(_move, lab, f"{way}-read", url, size, request), 1)
        for way in ("Read", "Read_at", "Read_shared") if few else ("Read_at",):
            runs = None if way == "Read_at" else 1
            yield Cell(f"remote read, {request} MiB", way, partial(_move, lab, way, url, size, request), runs)
        yield Cell(f"local read, {request} MiB", "Read_at", partial(_move, lab, "Read_at", url, size, request, ranks=1))
        for way in ("Read_at", "Read_shared") if few else ():
            yield Cell(f"8 ranks read, {request} MiB", way, partial(_move, lab, way, spread, size, request, ranks=8))
        writers = [("bare client", "bare-write"), *((name, f"{way}-write") for name, way in java), ("Write", "Write")]
        for name, way in [*writers, *([("Write_at_all", "Write_at_all")] if few else [])]:
            measure = partial(
                _move, lab, way, _written(lab), size // 2, request, "hdfs_replication=1", ranks=1, tries=4
            )
            yield Cell(f"one rank writes, {request} MiB", name, measure, None if way in ("bare-write", "Write") else 1)


def _over_best_bare(group: str, series: str, *bare_groups: str) -> Callable[[Average], float]:
    return lambda average: (
        average(group, series, "MiB/s") / max(average(at, "bare client", "MiB/s") for at in bare_groups)
    )


def _claims() -> Iterator[Claim]:
    reads = ["remote read, one stream", *(f"remote read, {request} MiB" for request in _REQUESTS)]
    writes = [f"one rank writes, {request} MiB" for request in _REQUESTS]
    for request in _REQUESTS:
        for group, series, bare, least in (
            (f"remote read, {request} MiB", "Read_at", reads, 0.95),
            (f"local read, {request} MiB", "Read_at", reads, 6),
            (f"one rank writes, {request} MiB", "Write", writes, 0.95),
        ):
            yield Claim(f"{group}: {series} over the bare client's best", _over_best_bare(group, series, *bare), least)
        group = f"8 ranks read, {request} MiB"
        yield Claim(
            f"{group}: Read_shared over Read_at", ratio("MiB/s", (group, "Read_shared"), (group, "Read_at")), 0.8
        )


def _writer_cells(lab: Lab) -> Iterator[Cell]:
    hints = ("hdfs_replication=3", f"hdfs_blocksize={2 * MIB}")
    for ranks in (1, 8):
        measure = partial(_move, lab, "Write_at_all", _written(lab), 256 * MIB, 32, *hints, ranks=ranks, link="50mbit")
        yield Cell("256 MiB", f"{ranks} writing", measure)


def _language_cells(lab: Lab) -> Iterator[Cell]:
    size = lab.profile.scaled(lab.profile.file_bytes)
    url = lab.on_hdfs("counters", size, 1, ranks=1).url
    mean = partial(_move, lab, tries=6, figure="mean seconds")
    written = _written(lab), size // 2, 1, "hdfs_replication=1"
    for language, in_c in (("Python", False), ("C", True)):
        yield Cell("remote read", language, partial(mean, "Read_at", url, size, 1, tries=2, in_c=in_c))
        yield Cell("local read", language, partial(mean, "Read_at", url, size, 1, ranks=1, in_c=in_c))
        yield Cell("write", language, partial(mean, "Write", *written, ranks=1, in_c=in_c))
    yield Cell("write", "read-write, with a new header", partial(mean, "Write+header", *written, ranks=1))


LANGUAGES = Experiment(
    name="languages",
    title="C through libmpiloc, and a rewritten header",
    method="As in the connector's experiment, with requests of 1 MiB on one rank. A run is the mean of six tries, or "
    "of two remote reads. The best try would favour the handle that closes one part over the one that closes two, "
    "since each close may sleep.",
    plotted="MiB/s",
    cells=_language_cells,
    claims=[
        *(
            Claim(f"{group}: C over Python", ratio("MiB/s", (group, "C"), (group, "Python")), 0.9)
            for group in ("remote read", "local read", "write")
        ),
        Claim(
            "a read-write handle that rewrites its header, over a write-only one",
            ratio("MiB/s", ("write", "read-write, with a new header"), ("write", "Python")),
            0.9,
        ),
    ],
    needs_testbed=True,
)

CONNECTOR = Experiment(
    name="connector",
    title="Connector overhead (paper, figures 3 to 5)",
    method="One file is moved in requests of the size named, timed from before Open to after Close. The bare client "
    "is hdfs-native, on which the connector stands. Remote reads run on the launcher; writes have replication 1. "
    "A run of writes is the best of four, since every client sleeps in about half of its closes, for longer than the "
    "clients differ.",
    plotted="MiB/s",
    cells=_cells,
    claims=list(_claims()),
)

WRITERS = Experiment(
    name="writers",
    title="Many ranks write one file",
    method="Write_at_all at replication 3, in blocks of 2 MiB, so 16 for each of 8 ranks, on links of 50 Mbit/s.",
    plotted="MiB/s",
    cells=_writer_cells,
    claims=[
        Claim("8 ranks write one file, over 1", ratio("MiB/s", ("256 MiB", "8 writing"), ("256 MiB", "1 writing")), 3)
    ],
    needs_testbed=True,
)
