"""small_files.py mpiloc.open|'bare client' URL: writes small files into a directory, and prints their times as JSON."""

import json
import sys
import time
from statistics import mean

import hdfs_native

import mpiloc
from mpiloc.storage import Location
from mpiloc.storage.hdfs.config import HadoopConfig

FILES = 40
CONTENT = bytes(range(256)) * 4

writer = sys.argv[1]
folder = Location.parse(sys.argv[2])
site = HadoopConfig()
client = hdfs_native.Client(*site.for_native_client(site.default_authority()))


def seconds_to_write(file: Location) -> float:
    began = time.perf_counter()
    if writer == "mpiloc.open":
        with mpiloc.open(str(file), "wb", replication=1) as ours:
            ours.write(CONTENT)
    else:
        with client.create(file.path, hdfs_native.WriteOptions(replication=1)) as theirs:
            theirs.write(CONTENT)
    seconds = time.perf_counter() - began
    if file.fs.read_whole(file.path) != CONTENT:
        sys.exit(f"Wrong bytes in {file}")
    return seconds


folder.fs.remove(folder.path)
folder.fs.makedirs(folder.path)
# The first also connects.
_, *times = (seconds_to_write(folder / str(number)) for number in range(1 + FILES))
figures = {"mean ms": 1000 * mean(times), "best ms": 1000 * min(times), "mean over best": mean(times) / min(times)}
print(json.dumps(figures))
