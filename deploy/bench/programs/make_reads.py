"""make_reads.py SIZE FOLDER: writes seeded FASTQ, plain and as BGZF, unless it is there. Prints paths and sizes.

The reads cover both strands of a random genome about 25 times, with a wrong base in 500.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

READ = 150
READS_A_PIECE = 10_000
ERROR_RATE = 0.002
LETTERS = np.frombuffer(b"ACGT", np.uint8)
# A read's qualities may begin as a header or a separator does.
QUALITIES = np.frombuffer(b"IIIIIIIIIIHHGF@+", np.uint8)

size = int(sys.argv[1])
folder = Path(sys.argv[2])
plain, packed, summary = (folder / f"reads-{size}{suffix}" for suffix in (".fq", ".fq.gz", ".json"))

if not summary.exists():
    random = np.random.default_rng(1)
    genome = random.integers(0, 4, max(2 * READ, size // 53), np.uint8)
    windows = np.lib.stride_tricks.sliding_window_view(genome, READ)
    number = 0
    with plain.open("wb") as file:
        while file.tell() < size:
            reads = windows[random.integers(0, len(windows), READS_A_PIECE)]
            reads[::2] = 3 - reads[::2, ::-1]
            errors = random.integers(0, reads.size, int(reads.size * ERROR_RATE))
            reads.ravel()[errors] ^= random.integers(1, 4, len(errors), np.uint8)
            qualities = QUALITIES[random.integers(0, len(QUALITIES), reads.shape, np.uint8)]
            for number, (bases, quality) in enumerate(zip(LETTERS[reads], qualities, strict=True), number + 1):  # noqa: B020
                file.write(b"@read.%08d\n%s\n+\n%s\n" % (number, bases.tobytes(), quality.tobytes()))
    with packed.open("wb") as file:
        subprocess.run(["bgzip", "--threads=2", "--stdout", plain], stdout=file, check=True)
    summary.write_text(
        json.dumps({"plain": [str(plain), plain.stat().st_size], "BGZF": [str(packed), packed.stat().st_size]})
    )
print(summary.read_text())
