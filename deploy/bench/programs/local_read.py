"""local_read.py URL: reads a file of counters, and prints a pass's mean seconds and its bytes by each way."""

import json
import socket
import sys
import time
from contextlib import closing

import numpy as np

from mpiloc.storage import HostNames, Location, ReadCount

PASSES = 5

at = Location.parse(sys.argv[1])
host = socket.gethostname()
buffer = np.empty(1 << 17, np.int64)
file = at.fs.locate(at.fs.stat(at.path), HostNames([host]))
counts = []
began = time.perf_counter()
for _ in range(PASSES):
    with closing(at.fs.open(file, host=host)) as reader:
        for offset in range(0, file.size, buffer.nbytes):
            counts.append(reader.read_into(offset, buffer.data.cast("B")))
            if buffer[0] != offset // 8:
                sys.exit(f"wrong bytes at {offset}")
seconds = (time.perf_counter() - began) / PASSES
print(
    json.dumps(
        {"seconds": seconds, **ReadCount(*(sum(each) // PASSES for each in zip(*counts, strict=True)))._asdict()}
    )
)
