"""passes.py FILE PASSES CACHE SIZE: counts words again and again. Prints each pass's digest and cached share."""

import json
import os
import sys
from pathlib import Path

from digest import of_lines
from mpi4py import MPI

from mpiloc import passages
from mpiloc.apps.wordcount import WORDCOUNT

path, passes, cache, size = sys.argv[1:]
digests = []
shares = []
for _ in range(int(passes)):
    with Path(path).open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    result = WORDCOUNT.run(passages(path), cache=cache, cache_size=size, progress=False)
    digests.append(of_lines(b"%s\t%d\n" % row for row in result.gather(everywhere=True)))
    shares.append(result.report.cache_bytes / result.report.input_bytes)
if MPI.COMM_WORLD.rank == 0:
    print(json.dumps([digests, shares]))
