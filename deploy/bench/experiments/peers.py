"""The race with other tools, on the same cores and the same files."""

import sys
from collections.abc import Iterator
from functools import partial

from deploy.bench.lab import MOTIF, Data, Lab
from deploy.bench.ledger import Metrics
from deploy.bench.model import Cell, Claim, Experiment, ratio
from deploy.bench.profiles import GIB, MIB

_SEQKIT_FLAGS = {"RGDS": ("-p", "RGDS"), MOTIF: ("-r", "-p", '"[AG].{4}GK[ST]"')}


def _peer(lab: Lab, data: Data, answer: str, check: str, output: str, *command: object) -> Metrics:
    lab.warm(data.url)
    return {
        "seconds": lab.timed(command, output=output, check=check, expected=data.answers[answer], on_peers=True)[
            "seconds"
        ]
    }


def _ours(lab: Lab, *arguments: object, **options: object) -> Metrics:
    return {"seconds": lab.job(*arguments, **options)["seconds"]}  # type: ignore[arg-type]


def cores_of(lab: Lab) -> int:
    return int(lab.run("nproc"))


def _file_cells(lab: Lab) -> Iterator[Cell]:
    cores = cores_of(lab)
    out = f"{lab.folder}/out"
    scaled = lab.profile.scaled
    text = lab.local("text", scaled(GIB))
    small = lab.local("text", scaled(256 * MIB))
    fasta = lab.local("fasta", scaled(GIB))
    count = partial(_peer, lab, text, "wordcount", "lines", out)
    yield Cell("word count", "mpiloc", partial(_ours, lab, "wordcount", text, "-n", cores, on_peers=True), 5)
    for peer in ("ClickHouse", "DuckDB"):
        yield Cell("word count", peer, partial(count, "python", lab.program("peer_wordcount"), peer, text.url, out), 5)
    count = partial(_peer, lab, small, "wordcount", "lines", out)
    example = "/opt/mpiloc/examples/word_count.py"
    yield Cell(
        "word count in Python", "mpiloc", partial(count, "mpiexec", "-n", cores, "python", example, small.url, out)
    )
    yield Cell(
        "word count in Python",
        "PySpark RDD",
        partial(count, "python", lab.program("spark"), "rdd", f"file://{small.url}", f"file://{out}"),
    )
    for pattern, flags in _SEQKIT_FLAGS.items():
        yield Cell(
            pattern, "mpiloc", partial(_ours, lab, "protein", fasta, "-n", cores, pattern=pattern, on_peers=True)
        )
        seqkit = ("seqkit", "locate", "-j", cores, "-t", "protein", "-P", *flags, fasta.url, "-o", out)
        yield Cell(pattern, "seqkit", partial(_peer, lab, fasta, pattern, "seqkit", out, *seqkit))


def hadoop_command(lab: Lab, program: str, *arguments: object) -> tuple[object, ...]:
    """The local job runner spares Hadoop YARN's daemons, and a JVM for each task."""
    cores = cores_of(lab)
    settings = {
        "mapreduce.local.map.tasks.maximum": cores,
        "mapreduce.local.reduce.tasks.maximum": cores,
        "mapreduce.job.maps": cores,
        "mapreduce.job.reduces": cores,
        "mapreduce.task.io.sort.mb": 1024,
        "mapreduce.task.io.sort.factor": 100,
        "mapreduce.input.fileinputformat.split.minsize": 512 * MIB,
        "mapreduce.client.completion.pollinterval": 100,
        "mapreduce.terasort.output.replication": 1,
        "dfs.replication": 1,
    }
    return ("hadoop-example", program, *(f"-D{name}={value}" for name, value in settings.items()), *arguments)


def _check_with_hadoops_own(lab: Lab, rows: Data) -> None:
    """We sort what Hadoop's TeraGen writes, and its TeraValidate must accept that."""
    generated = f"{lab.hdfs}/hadoop-rows"
    verdict = f"{lab.hdfs}/hadoop-verdict"
    lab.timed(hadoop_command(lab, "teragen", rows.size // 100, generated), output=generated, on_peers=True)
    lab.job("terasort", rows._replace(url=generated), "--replication=1", output=lab.hdfs_out)
    lab.timed(
        hadoop_command(lab, "teravalidate", "-Dmapreduce.job.reduces=1", lab.hdfs_out, verdict),
        output=verdict,
        on_peers=True,
    )
    found = lab.run("hdfs", "dfs", "-cat", f"{verdict}/part-*").split()
    if found != ["checksum", f"{int(rows.answers['terasort'].partition(':')[2]):x}"]:
        sys.exit(f"Hadoop's TeraValidate says: {found[:20]}")


def _wordcount_cells(lab: Lab) -> Iterator[Cell]:
    text = lab.on_hdfs("text", lab.profile.scaled(2 * GIB), 3)
    spark = ("python", lab.program("spark"))
    count = partial(_peer, lab, text, "wordcount", "lines", lab.hdfs_out)
    yield Cell("word count", "mpiloc", partial(_ours, lab, "wordcount", text, "--replication=1", output=lab.hdfs_out))
    yield Cell("word count", "Spark", partial(count, *spark, "dataframe", text.url, lab.hdfs_out))
    # It takes over twice as long as Spark, and so is no headline.
    yield Cell("word count", "Hadoop", partial(count, *hadoop_command(lab, "wordcount", text.url, lab.hdfs_out)), 1)


def _terasort_cells(lab: Lab) -> Iterator[Cell]:
    _check_with_hadoops_own(lab, lab.local("tera", lab.profile.scaled(64 * MIB)))
    rows = lab.on_hdfs("tera", lab.profile.scaled(2 * 10**9 + 8 * MIB), 1)
    spark = ("python", lab.program("spark"))
    yield Cell(
        "TeraSort",
        "mpiloc",
        partial(_ours, lab, "terasort", rows, "--replication=1", "--memory=2GiB", output=lab.hdfs_out),
        5,
    )
    yield Cell(
        "TeraSort",
        "Spark",
        partial(_peer, lab, rows, "terasort", "sorted-101", lab.hdfs_out, *spark, "sort", rows.url, lab.hdfs_out),
    )
    hadoop = hadoop_command(lab, "terasort", rows.url, lab.hdfs_out)
    yield Cell("TeraSort", "Hadoop", partial(_peer, lab, rows, "terasort", "sorted-100", lab.hdfs_out, *hadoop))


def faster(group: str, peer: str, where: str, least: float) -> Claim:
    return Claim(
        f"{group}, {where}: {peer}'s time over mpiloc's", ratio("seconds", (group, peer), (group, "mpiloc")), least
    )


ON_FILES = Experiment(
    name="peers-files",
    title="Peers, on a local file",
    method="Whole processes in one container, with as many ranks or threads as cores. Word count and the two patterns "
    "run on 1 GiB; word count a record at a time in Python runs on 256 MiB.",
    plotted="seconds",
    cells=_file_cells,
    claims=[
        faster("word count", "ClickHouse", "local", 3.5),
        faster("word count", "DuckDB", "local", 5),
        faster("word count in Python", "PySpark RDD", "local", 3),
        faster("RGDS", "seqkit", "local", 10),
        faster(MOTIF, "seqkit", "local", 15),
    ],
    needs_testbed=True,
    needs_peers=True,
)

_ON_HDFS = (
    "Whole processes, writing at replication 1 over unshaped links. mpiloc runs a rank on each node. Spark and Hadoop "
    "run in one JVM with a task for each core, which is their cheapest form on one machine, and read through "
    "the DataNodes."
)

WORDCOUNT = Experiment(
    name="peers-wordcount",
    title="Peers: word count of 2 GiB on HDFS",
    method=_ON_HDFS,
    plotted="seconds",
    cells=_wordcount_cells,
    claims=[faster("word count", "Spark", "HDFS", 20), faster("word count", "Hadoop", "HDFS", 25)],
    needs_testbed=True,
    needs_peers=True,
)

TERASORT = Experiment(
    name="peers-terasort",
    title="Peers: TeraSort of 2 GB on HDFS",
    method=_ON_HDFS,
    plotted="seconds",
    cells=_terasort_cells,
    claims=[faster("TeraSort", "Spark", "HDFS", 4), faster("TeraSort", "Hadoop", "HDFS", 6)],
    needs_testbed=True,
    needs_peers=True,
)
