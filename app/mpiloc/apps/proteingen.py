"""Seeded FASTA whose lengths and residues are spread about as those of natural proteins."""

from collections.abc import Iterator

import numpy as np

_RESIDUES = b"LAGVESIKRDTPNQFYMHCW"
# Their frequencies, in thousandths.
_WEIGHTS = (97, 83, 71, 69, 67, 66, 59, 58, 55, 55, 54, 47, 41, 39, 39, 29, 24, 23, 13, 11)
_MEDIAN_LENGTH = 300
_LINE = 60
_RECORDS_A_PIECE = 4096


def protein_fasta(size: int, *, seed: int) -> Iterator[bytes]:
    """Give whole records, until there are at least `size` bytes."""
    random = np.random.default_rng(seed)
    by_chance = np.repeat(np.frombuffer(_RESIDUES, np.uint8), _WEIGHTS)
    number = 0
    while size > 0:
        lengths = random.lognormal(np.log(_MEDIAN_LENGTH), 0.7, _RECORDS_A_PIECE).clip(20, 35_000).astype(np.int64)
        residues = by_chance[random.integers(0, len(by_chance), lengths.sum(), np.uint16)]
        ends = lengths.cumsum()
        residues[ends - lengths] = ord("M")
        text = residues.tobytes()
        records = []
        for start, end in zip((ends - lengths).tolist(), ends.tolist(), strict=True):
            number += 1
            header = b">syn|S%09d|GEN%d_SYNTH Generated protein of %d residues" % (number, number % 9973, end - start)
            records.append(
                b"\n".join([header, *(text[at : min(end, at + _LINE)] for at in range(start, end, _LINE)), b""])
            )
            size -= len(records[-1])
            if size <= 0:
                break
        yield b"".join(records)
