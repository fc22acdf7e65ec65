"""nightly.py TABLE DAY FIRST_ID replace|append|killed: loads ten sales of one day.

`killed` appends, and dies when one of its parts is in the table.
"""

import os
import signal
import sys
from datetime import date

from mpi4py import MPI

from mpiloc import Job, Result, to_parquet
from mpiloc.storage import Location

table, day, first, how = sys.argv[1:]
ids = range(int(first), int(first) + 10)[MPI.COMM_WORLD.rank :: MPI.COMM_WORLD.size]
sales = Result.of([{"id": each, "day": date(2031, 1, int(day)), "shop": each % 2} for each in ids])
if how == "killed":
    fs = Location.parse(table).fs
    rename = fs.rename

    def rename_and_die(source, target, **options):
        rename(source, target, **options)
        if target.endswith(".parquet") and not os.environ.get("MPILOC_JOB", "").endswith("x1"):
            os.kill(os.getpid(), signal.SIGKILL)

    fs.rename = rename_and_die
options = {"overwrite": "partitions"} if how == "replace" else {"append": True}
Job().run(sales, to_parquet(table, partition_by=["day", "shop"]), progress=False, **options)
