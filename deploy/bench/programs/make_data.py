"""make_data.py KIND SIZE FILE: writes seeded data unless it is there, and prints its size and the right answers.

The answers come from the generator's own draws, or from Python's `re`, and owe nothing to the jobs under test.
"""

import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import digest
import numpy as np

from mpiloc.apps.proteingen import protein_fasta
from mpiloc.apps.textgen import vocabulary, zipf_places, zipf_text
from mpiloc.kernels.columns import fixed_width_bytes
from mpiloc.kernels.tera import tera_checksum, tera_records

SEED = 1
# Searching with `re` is slow, so the file repeats so much of distinct proteins.
FASTA_UNIT = 32 << 20
PATTERNS = {"RGDS": rb"RGDS", "[AG]-x(4)-G-K-[ST]": rb"[AG].{4}GK[ST]"}

Answers = dict[str, str]


def text(file: BinaryIO, size: int, distinct: int) -> Answers:
    drawn = np.zeros(distinct, np.int64)
    counts: Counter[bytes] = Counter()
    for piece, places in zip(zipf_text(size, distinct=distinct, seed=SEED), zipf_places(distinct, SEED), strict=False):
        file.write(piece)
        if file.tell() < size:
            np.add.at(drawn, places, 1)
        else:
            counts.update(piece.split())
    counts.update(dict(zip(vocabulary(distinct, SEED), drawn.tolist(), strict=True)))
    return {"wordcount": digest.of_lines(b"%s\t%d\n" % row for row in counts.items() if row[1])}


def unique_words(file: BinaryIO, size: int) -> Answers:
    def rows() -> Iterator[bytes]:
        for number in range(size // 64):
            file.write((word := b"%063x" % (number * 0x9E3779B97F4A7C15)) + b"\n")
            yield word + b"\t1\n"

    return {"wordcount": digest.of_lines(rows())}


def fasta(file: BinaryIO, size: int) -> Answers:
    copies = max(1, round(size / FASTA_UNIT))
    unit = b"".join(protein_fasta(size // copies, seed=SEED))
    file.writelines([unit] * copies)
    records = [(text.split()[0], text.partition(b"\n")[2].replace(b"\n", b"")) for text in unit.split(b">")[1:]]

    def hits(expression: bytes) -> Iterator[bytes]:
        for name, sequence in records:
            for match in re.finditer(b"(?=(%s))" % expression, sequence):
                yield b"%s\t%d\t%d\t%s\n" % (name, match.start() + 1, match.end(1), match[1])

    return {pattern: digest.of_lines(hits(expression), copies) for pattern, expression in PATTERNS.items()}


def tera(file: BinaryIO, size: int) -> Answers:
    rows = size // 100
    total = 0
    for first in range(0, rows, 10_000):
        records = tera_records(first, min(10_000, rows - first))
        file.write(fixed_width_bytes(records))
        total += tera_checksum(records)[0]
    return {"terasort": f"{rows}:{total}"}


def counters(file: BinaryIO, size: int) -> Answers:
    file.writelines(np.arange(first, first + (1 << 17)).data for first in range(0, size // 8, 1 << 17))
    return {}


KINDS: dict[str, Callable[[BinaryIO, int], Answers]] = {
    "text": partial(text, distinct=1_000_000),
    "few-words": partial(text, distinct=100),
    "unique-words": unique_words,
    "fasta": fasta,
    "tera": tera,
    "counters": counters,
}

path = Path(sys.argv[3])
summary = Path(f"{sys.argv[3]}.json")
if not summary.exists():
    with path.open("wb") as output:
        answers = KINDS[sys.argv[1]](output, int(sys.argv[2]))
    summary.write_text(json.dumps([path.stat().st_size, answers]))
print(summary.read_text())
