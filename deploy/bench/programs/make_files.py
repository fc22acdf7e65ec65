"""make_files.py DIRECTORY COUNT: writes small files of words unless they are there, and prints their counts' digest."""

import json
import sys
from pathlib import Path

from digest import of_lines

REPEATS = 512

directory = Path(sys.argv[1])
count = int(sys.argv[2])
words = [b"%07d" % number for number in range(count)]
if not directory.exists():
    unfinished = directory.with_suffix(".unfinished")
    unfinished.mkdir(parents=True, exist_ok=True)
    for word in words:
        (unfinished / word.decode()).write_bytes((word + b"\n") * REPEATS)
    unfinished.rename(directory)
print(json.dumps(of_lines(b"%s\t%d\n" % (word, REPEATS) for word in words)))
