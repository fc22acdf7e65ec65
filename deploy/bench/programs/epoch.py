"""epoch.py job|scan|datasets PATH [CACHE]: reads a table once on all the ranks, and sums its column `a`."""

import json
import sys
import time
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from mpi4py import MPI

BATCH_SIZE = 256
# About as many rows as mpiloc's buffer holds.
SHUFFLED_ROWS = 65_536

reader, path, *cache = sys.argv[1:]
comm = MPI.COMM_WORLD
total = local_bytes = remote_bytes = 0


def add(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    global total
    total += int(np.asarray(batch["a"]).sum())
    return iter(())


def await_all_ranks() -> None:
    """A blocking call would spin, and take the cores from the ranks that are still reading."""
    request = comm.Ibarrier()
    while not request.Test():
        time.sleep(0.001)


if reader == "datasets":
    import datasets
    from datasets.distributed import split_dataset_by_node
else:
    import mpiloc

    # The peer has loaded its libraries by now, too.
    mpiloc.Job().run(mpiloc.Result.of([]))
    list(mpiloc.scan(mpiloc.Result.of([]), seed=1))
await_all_ranks()
began = time.perf_counter()
if reader == "job":
    mpiloc.Job(map_batch=add).run(mpiloc.parquet(path), progress=False)
elif reader == "scan":
    share = mpiloc.scan(mpiloc.parquet(path), batch_size=BATCH_SIZE, seed=1, cache=cache[0] if cache else None)
    for batch in share:
        add(batch)
    local_bytes = share.local_bytes
    remote_bytes = share.remote_bytes
else:
    rows = datasets.load_dataset("parquet", data_files=path, split="train", streaming=True).reshard()
    own = split_dataset_by_node(rows.shuffle(seed=1, buffer_size=SHUFFLED_ROWS), comm.rank, comm.size)
    for batch in own.with_format("arrow").iter(BATCH_SIZE):
        add(batch)
own_seconds = time.perf_counter() - began
await_all_ranks()
ranks = comm.gather((total, local_bytes, remote_bytes, own_seconds))
if ranks:
    totals, local, remote, seconds = zip(*ranks, strict=True)
    figures = {"seconds": max(seconds)}
    if reader == "scan":
        figures["local %"] = 100 * sum(local) / max(1, sum(local) + sum(remote))
    print(json.dumps({"a": str(sum(totals)), "figures": figures}))
