"""synced_steps.py FILE STEPS ENDING: adds synced steps to a file, writes some more, and ends in the way named."""

import os
import signal
import sys
import time

from handles import COMM, RANK, RANKS, UPDATE, opened

from mpiloc.storage import Location

location, ending = Location.parse(sys.argv[1]), sys.argv[3]
# An erasure-coded block holds at least one cell of 1 MiB.
fh = opened(location, UPDATE, hdfs_blocksize="1MiB" if location.scheme == "hdfs" else 4096)
fh.Read_at_all(0, count := bytearray(1))
for step in range(count[0], count[0] + int(sys.argv[2])):
    fh.Write_at_all(1 + 5000 * (step * RANKS + RANK), bytes([step]) * 5000)
    fh.Write_at_all(0, bytes([step + 1]) * (RANK == 0))
    fh.Sync()
if ending == "close":
    fh.Close()
    sys.exit()
fh.Write_at_all(0, b"not synced")
if ending == "abort":
    COMM.Abort(5)
if ending.startswith("SIG"):
    os.kill(os.getpid(), signal.Signals[ending])
    time.sleep(30)
