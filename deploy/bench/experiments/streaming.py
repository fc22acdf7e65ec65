"""Commands as mappers and reducers."""

from collections.abc import Iterator
from functools import partial

from deploy.bench.experiments.peers import cores_of
from deploy.bench.lab import Data, Lab
from deploy.bench.ledger import Metrics
from deploy.bench.model import Cell, Claim, Experiment, figure
from deploy.bench.profiles import GIB, MIB

MAPPER = """awk '{for (i = 1; i <= NF; i++) print $i "\\t" 1}'"""
# The empty string makes awk compare words that look like numbers as text.
REDUCER = """awk -F '\\t' '
    $1 "" != word {if (n) print word "\\t" n; word = $1 ""; n = 0}
    {n += $2}
    END {print word "\\t" n}'"""


def _stream(lab: Lab, text: Data, expected: str, *flags: str) -> Metrics:
    lab.warm(text.url)
    out = f"{lab.folder}/out"
    command = ("mpiloc", "stream", text.url, "-o", out, "-n", cores_of(lab), *flags)
    seconds = lab.timed(command, output=out, check="lines", expected=expected)["seconds"]
    return {"seconds": seconds, "MiB/s": text.size / MIB / seconds}


def _cells(lab: Lab) -> Iterator[Cell]:
    large, small = (lab.local("text", lab.profile.scaled(size)) for size in (2 * GIB, 256 * MIB))
    yield Cell("cat", "mpiloc", partial(_stream, lab, large, lab.digest(large.url, "input"), "--mapper=cat"), 5)
    commands = f"--mapper={MAPPER}", f"--reducer={REDUCER}"
    yield Cell("awk word count", "mpiloc", partial(_stream, lab, small, small.answers["wordcount"], *commands))


STREAM = Experiment(
    name="stream",
    title="Any command as a mapper",
    method="Whole processes with as many ranks as cores, from and to the shared directory: 2 GiB of text through cat, "
    "and a word count of 256 MiB with awk as the mapper and the reducer.",
    plotted="MiB/s",
    cells=_cells,
    claims=[Claim("cat: MiB/s", figure("cat", "mpiloc", "MiB/s"), 500)],
)
