"""What MPI-IO costs over the clients below it, and what many writers gain."""

from collections.abc import Callable, Iterator
from functools import partial
from math import gcd

from deploy.bench.lab import Lab
from deploy.bench.ledger import Metrics
from deploy.bench.model import Average, Cell, Claim, Experiment, figure, ratio
from deploy.bench.profiles import MIB

_REQUESTS = (1, 128)
_WRITERS = {"Write": "Write", "Java client": "java-write", "Java client, syncing": "java-write+sync"}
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
    return {"MiB/s": size / MIB / result["mean seconds"]}


def _cells(lab: Lab) -> Iterator[Cell]:
    size = lab.profile.scaled(lab.profile.file_bytes)
    url = lab.on_hdfs("counters", size, 1, ranks=1).url
    spread = lab.on_hdfs("counters", size, 3).url
    java = [("Java client", "java")] if lab.has_testbed else []
    yield Cell("remote read, one stream", "bare client", partial(_move, lab, "bare-stream", url, size, 1))
    for request in _REQUESTS:
        read = partial(_move, lab, url=url, size=size, request=request)
        shared_read = partial(_move, lab, url=spread, size=size, request=request, ranks=8)
        write = partial(_write, lab, size=size // 2, request=request)
        for name, way in [("bare client", "bare"), *java]:
            yield Cell(f"remote read, {request} MiB", name, partial(read, f"{way}-read"), 1)
        yield Cell(f"remote read, {request} MiB", "Read_at", partial(read, "Read_at"))
        yield Cell(f"local read, {request} MiB", "Read_at", partial(read, "Read_at", ranks=1))
        yield Cell(f"one rank writes, {request} MiB", "bare client", partial(write, "bare-write"))
        yield Cell(f"one rank writes, {request} MiB", "Write", partial(write, "Write"))
        if lab.profile.whole_matrix or request == 1:
            for way in ("Read_shared", "Read"):
                yield Cell(f"remote read, {request} MiB", way, partial(read, way), 1)
            for way in ("Read_at", "Read_shared"):
                yield Cell(f"8 ranks read, {request} MiB", way, partial(shared_read, way))
            yield Cell(f"one rank writes, {request} MiB", "Write_at_all", partial(write, "Write_at_all"), 1)


def _write(lab: Lab, way: str, size: int, request: int) -> Metrics:
    return _move(lab, way, _written(lab), size, request, "hdfs_replication=1", ranks=1)


def _write_cells(lab: Lab) -> Iterator[Cell]:
    size = lab.profile.scaled(lab.profile.file_bytes) // 2
    for replication in (1, 3):
        hint = f"hdfs_replication={replication}"
        for name, way in _WRITERS.items():
            measure = partial(_move, lab, way, _written(lab), size, 1, hint, ranks=1, tries=3)
            yield Cell(f"replication {replication}", name, measure)
    yield Cell("a small file", "mpiloc.open", partial(_write_small_files, lab, "mpiloc.open"))
    yield Cell("a small file", "bare client", partial(_write_small_files, lab, "bare client"), 1)


def _write_small_files(lab: Lab, writer: str) -> Metrics:
    # Or each file's sync would wait for what the large writes have left for the disk.
    lab.run("sync")
    figures: Metrics = lab.answer_of(
        "mpiexec", "-n", 1, "python", lab.program("small_files"), writer, f"{lab.hdfs}/data/small"
    )
    return figures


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
    mean = partial(_move, lab, tries=4)
    written = _written(lab), size // 2, 1, "hdfs_replication=1"
    for language, in_c in (("Python", False), ("C", True)):
        yield Cell("remote read", language, partial(mean, "Read_at", url, size, 1, tries=2, in_c=in_c))
        yield Cell("local read", language, partial(mean, "Read_at", url, size, 1, ranks=1, in_c=in_c))
        yield Cell("write", language, partial(mean, "Write", *written, ranks=1, in_c=in_c))
    yield Cell("write", "read-write, with a new header", partial(mean, "Write+header", *written, ranks=1))


LANGUAGES = Experiment(
    name="languages",
    title="C through libmpiloc, and a rewritten header",
    method="As in the connector's experiment, with requests of 1 MiB on one rank. A run is the mean of four tries, or "
    "of two remote reads.",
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
    "Each process moves the file once before the clock starts.",
    plotted="MiB/s",
    cells=_cells,
    claims=list(_claims()),
)

WRITES = Experiment(
    name="writes",
    title="One rank's write, with its close",
    method="256 MiB in requests of 1 MiB, on a DataNode's host. A run is the mean of three tries, after one that does "
    "not count. hdfs-native has the DataNodes sync each block to disk; the Java client does that only where it is "
    "called syncing. The small files are 40 of 1 KiB, at replication 1.",
    plotted="MiB/s",
    cells=_write_cells,
    claims=[
        *(
            Claim(f"{group}: Write over the Java client", ratio("MiB/s", (group, "Write"), (group, "Java client")), 1)
            for group in ("replication 1", "replication 3")
        ),
        Claim(
            "a small file: the mean time over the best", figure("a small file", "mpiloc.open", "mean over best"), most=2
        ),
    ],
    needs_testbed=True,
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
