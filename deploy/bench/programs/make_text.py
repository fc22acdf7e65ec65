"""make_text.py FILE SIZE DISTINCT: writes seeded text, and beside it the digest of its right word count.

The counts come from the generator's own draws, and owe nothing to any program under test.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
from digest import digest

from mpiloc.apps.textgen import vocabulary, zipf_places, zipf_text

SEED = 1

path, size, distinct = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
drawn = np.zeros(distinct, np.int64)
counts: Counter[bytes] = Counter()
with path.open("wb") as file:
    for text, places in zip(zipf_text(size, distinct=distinct, seed=SEED), zipf_places(distinct, SEED), strict=False):
        file.write(text)
        if file.tell() < size:
            drawn += np.bincount(places, minlength=distinct)
        else:
            counts.update(text.split())
counts.update(dict(zip(vocabulary(distinct, SEED), drawn.tolist(), strict=True)))
Path(f"{path}.answer").write_text(digest(b"%s\t%d\n" % row for row in counts.items() if row[1]))
