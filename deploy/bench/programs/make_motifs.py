"""make_motifs.py SIZE FOLDER: writes seeded proteins and files of patterns, and prints each one's path and answer.

The answers are those of Python's `re`. That is slow, so the proteins repeat.
"""

import json
import re
import sys
from pathlib import Path
from random import Random

import digest

from mpiloc.apps.proteingen import protein_fasta

UNIT = 1 << 20
RESIDUES = "ACDEFGHIKLMNPQRSTVWY"

size = int(sys.argv[1])
folder = Path(sys.argv[2])
proteins = folder / f"motifs-{size}.fasta"
summary = folder / f"motifs-{size}.json"
random = Random(1)


def motif() -> str:
    """Like one of PROSITE's: a dozen residues and classes, with gaps, of which some vary."""
    elements = []
    for _ in range(random.randint(6, 16)):
        letters = "".join(random.sample(RESIDUES, random.choice([1, 1, 2, 2, 3, 4, 5, 7])))
        gap = random.choices(["", "x", f"x({random.randint(2, 6)})", f"x(2,{random.randint(3, 12)})"], [24, 8, 7, 1])[0]
        elements += [letters if len(letters) == 1 else f"[{letters}]", gap]
    return "-".join(filter(None, elements[:-1]))


def hits(pattern: str, text: bytes, names: list[bytes]) -> list[bytes]:
    expression = re.compile(pattern.translate(str.maketrans("x()", ".{}", "-")).encode())
    found = []
    at = 0
    while match := expression.search(text, at):
        at = match.start() + 1
        first = text.rfind(b"\n", 0, match.start()) + 1
        found.append(
            b"%s\t%d\t%d\t%s\n" % (names[text.count(b"\n", 0, first)], at - first, match.end() - first, match[0])
        )
    return found


if not summary.exists():
    unit = b"".join(protein_fasta(UNIT, seed=1))
    copies = max(1, size // UNIT)
    with proteins.open("wb") as file:
        file.writelines([unit] * copies)
    records = [(text.split()[0], text.partition(b"\n")[2].replace(b"\n", b"")) for text in unit.split(b">")[1:]]
    names = [name for name, _ in records]
    text = b"\n".join(sequence for _, sequence in records)
    # One peptide in a hundred is there.
    peptides = [
        random.choice(records)[1][5:14].decode() if number % 100 == 0 else "".join(random.choices(RESIDUES, k=9))
        for number in range(10_000)
    ]
    made = {}
    for kind, patterns in (("motifs", [motif() for _ in range(1300)]), ("peptides", peptides)):
        found = {pattern: hits(pattern, text, names) for pattern in patterns}
        for share, count in (("a tenth", len(patterns) // 10), ("all", len(patterns))):
            (path := folder / f"{kind}-{count}").write_text("\n".join(patterns[:count]))
            lines = (line for pattern in set(patterns[:count]) for line in found[pattern])
            made[f"{kind}: {share}"] = [str(path), digest.of_lines(lines, copies)]
    summary.write_text(json.dumps([str(proteins), made]))
print(summary.read_text())
