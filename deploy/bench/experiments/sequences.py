"""Sequencing reads and many motifs. KMC's counts are the right ones."""

from collections.abc import Iterator
from functools import cache, partial

from deploy.bench.experiments.peers import cores_of, faster
from deploy.bench.lab import Data, Lab, figures_of
from deploy.bench.ledger import Metrics
from deploy.bench.model import Cell, Claim, Experiment, figure, ratio
from deploy.bench.profiles import MIB
from deploy.testbed import step

K = 21
FORMS = ("plain", "BGZF")
# Each peer's count, and the dump that is needed only to check it. They take the reads, a folder and the cores.
PEERS = {
    "KMC": (
        # With -t in the place of -sf, -sp and -sr, it takes a third longer.
        f'kmc -k{K} -ci1 -cs65535 -fq -r -hp -m2 -p7 -sf1 -sp"$3" -sr"$3" "$1" "$2/counts" "$2"',
        'kmc_tools -hp transform "$2/counts" dump "$2/dump"',
    ),
    "Jellyfish": (
        f'count="jellyfish count -m {K} -C -s 32M -t $3"; case "$1" in '
        '*.gz) bgzip -dc "$1" | $count -o "$2/counts" /dev/stdin ;; *) $count -o "$2/counts" "$1" ;; esac',
        'jellyfish dump -c -t -o "$2/dump" "$2/counts"',
    ),
}


@cache
def _reads(lab: Lab) -> dict[str, Data]:
    with step("Generating reads"):
        size = lab.profile.scaled(512 * MIB)
        made = lab.answer_of("python", lab.program("make_reads"), size, f"{lab.folder}/data", on_peers=True)
    return {form: Data(path, size, {}) for form, (path, size) in made.items()}


def _run_peer(lab: Lab, peer: str, form: str) -> tuple[float, str]:
    """Give the seconds of its count, and the digest of its dump."""
    reads = _reads(lab)[form].url
    out = f"{lab.folder}/out"
    count, dump = (
        ("sh", "-c", f'mkdir -p "$2" && {script}', "sh", reads, out, cores_of(lab)) for script in PEERS[peer]
    )
    lab.warm(reads)
    seconds = lab.timed(count, output=out, on_peers=True)["seconds"]
    lab.run(*dump, on_peers=True)
    return seconds, lab.digest(f"{out}/dump", "kmers")


@cache
def _answer(lab: Lab) -> str:
    return _run_peer(lab, "KMC", "plain")[1]


def _peer(lab: Lab, peer: str, form: str) -> Metrics:
    seconds, digest = _run_peer(lab, peer, form)
    if digest != _answer(lab):
        raise SystemExit(f"Wrong answer from {peer}: {digest}, and not {_answer(lab)}")
    return {"seconds": seconds}


def _ours(lab: Lab, reads: Data, out: str, *flags: object, on_peers: bool = False) -> Metrics:
    expected = _answer(lab)
    lab.warm(reads.url)
    command = ("mpiloc", "kmers", reads.url, "-k", K, "-o", out, "--report={report}", *flags)
    result = lab.timed(command, output=out, check="kmers", expected=expected, on_peers=on_peers)
    return {"seconds": result["seconds"], **figures_of(result["report"])}


def _peer_cells(lab: Lab) -> Iterator[Cell]:
    for form, reads in _reads(lab).items():
        yield Cell(
            form, "mpiloc", partial(_ours, lab, reads, f"{lab.folder}/out", "-n", cores_of(lab), on_peers=True), 5
        )
        for peer in PEERS:
            yield Cell(form, peer, partial(_peer, lab, peer, form), 3)


def _kmer_cells(lab: Lab) -> Iterator[Cell]:
    plain, packed = (_reads(lab)[form] for form in FORMS)
    yield Cell("BGZF on HDFS", "mpiloc", partial(_ours, lab, lab.staged(packed, 3), lab.hdfs_out, "--replication=1"))
    small = ("-n", cores_of(lab), "--memory=32MiB")
    yield Cell("on 32 MiB", "mpiloc", partial(_ours, lab, plain, f"{lab.folder}/out", *small, on_peers=True))


def _motif_cells(lab: Lab) -> Iterator[Cell]:
    with step("Generating proteins and patterns"):
        size = lab.profile.scaled(256 * MIB)
        proteins, made = lab.answer_of("python", lab.program("make_motifs"), size, f"{lab.folder}/data")

    def find(patterns: str, expected: str) -> Metrics:
        lab.warm(proteins)
        out = f"{lab.folder}/out"
        command = ("mpiloc", "protein", proteins, "--patterns", patterns, "-o", out, "-n", cores_of(lab))
        result = lab.timed((*command, "--report={report}"), output=out, check="hits", expected=expected)
        return {"seconds": result["seconds"], "map seconds": result["report"]["seconds"]["map"]}

    for name, (patterns, expected) in made.items():
        kind, _, share = name.partition(": ")
        yield Cell(kind, share, partial(find, patterns, expected))


RACE = Experiment(
    name="peers-kmers",
    title="Peers: canonical 21-mers of 512 MiB of FASTQ",
    method="Whole processes in one container, with as many ranks or threads as cores. mpiloc writes its counts as "
    "text. The peers write only their own databases, which are dumped and checked after the clock has stopped.",
    plotted="seconds",
    cells=_peer_cells,
    claims=[faster(form, peer, "local", least) for form in FORMS for peer, least in (("KMC", 3), ("Jellyfish", 5))],
    needs_testbed=True,
    needs_peers=True,
)

KMERS = Experiment(
    name="kmers",
    title="K-mers on HDFS, and on a small budget",
    method="The same reads, as one BGZF file at replication 3 with a rank on each node; and plain, on local ranks.",
    plotted="seconds",
    cells=_kmer_cells,
    claims=[
        Claim("BGZF on HDFS: local %", figure("BGZF on HDFS", "mpiloc", "local %"), 99),
        Claim("BGZF on HDFS: the busiest rank over the mean", figure("BGZF on HDFS", "mpiloc", "imbalance"), most=1.05),
        Claim("on 32 MiB: a rank's peak MiB", figure("on 32 MiB", "mpiloc", "peak MiB"), most=232),
    ],
    needs_testbed=True,
    needs_peers=True,
)

MOTIFS = Experiment(
    name="motifs",
    title="Many patterns",
    method="256 MiB of proteins, with 1,300 generated motifs like PROSITE's or 10,000 peptides, and a tenth of those.",
    plotted="seconds",
    cells=_motif_cells,
    claims=[
        Claim(f"{kind}: ten times as many, in {metric}", ratio(metric, (kind, "all"), (kind, "a tenth")), most=10)
        for kind in ("motifs", "peptides")
        for metric in ("seconds", "map seconds")
    ],
)
