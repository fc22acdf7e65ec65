"""nightly_table.py ACTION ARGUMENT...: a table of eight days, of which a job replaces the first six.

load SOURCE TABLE   replaces those with TeraSort's records, under `mpiloc exec`
seed TABLE          writes the old rows, one for each day
repair TABLE        runs a job that writes no row
look TABLE          prints each day's digest as JSON, or null if the table is refused
answers SOURCE      prints what those are before and after the load, from a local copy of the records
"""

import json
import sys
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa

import mpiloc
from mpiloc import Job, MpilocError, Result, fixed_width, to_parquet
from mpiloc.kernels.columns import numbers_of
from mpiloc.storage import Location, find_files

DAYS = 8
LOADED_DAYS = 6
WIDTH = 100


def with_days(batch: pa.RecordBatch) -> pa.RecordBatch:
    first_bytes = numbers_of(batch["record"], np.uint8)[::WIDTH]
    return batch.append_column("day", pa.array(first_bytes.astype(np.int64) % LOADED_DAYS))


def load(source: str, table: str) -> None:
    sink = to_parquet(table, partition_by="day", compression="none")
    Job(map_batch=with_days).run(fixed_width(source, width=WIDTH), sink, overwrite="partitions", progress=False)


def seed(table: str, days: int = DAYS) -> None:
    rows = pa.table({"record": pa.array([bytes(WIDTH)] * days, pa.binary(WIDTH)), "day": np.arange(days)})
    Job().run(Result.of(rows), to_parquet(table, partition_by="day"), overwrite="partitions", progress=False)


def repair(table: str) -> None:
    seed(table, days=0)


def look(table: str) -> None:
    from pyarrow.parquet import ParquetFile

    try:
        files = find_files(Location.parse(table))
    except MpilocError:
        print("null")
        return
    digests: dict[str, int] = {}
    for entry in files:
        day = entry.path.split("/")[-2]
        with mpiloc.open(f"hdfs://{entry.path}") as file:
            records = ParquetFile(file).read()["record"].to_pylist()
        digests[day] = digests.get(day, 0) + sum(map(zlib.crc32, records))
    print(json.dumps(digests))


def answers(source: str) -> None:
    old = {f"day={day}": zlib.crc32(bytes(WIDTH)) for day in range(DAYS)}
    new = old | {f"day={day}": 0 for day in range(LOADED_DAYS)}
    with Path(source).open("rb") as file:
        while record := file.read(WIDTH):
            new[f"day={record[0] % LOADED_DAYS}"] += zlib.crc32(record)
    print(json.dumps([old, new]))


try:
    globals()[sys.argv[1]](*sys.argv[2:])
except OSError as error:
    sys.exit(str(error))
