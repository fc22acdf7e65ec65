"""plan_job.py RANKS BLOCKS: all of rank 0's planning for one file, with the messages for the ranks."""

import json
import pickle
import sys
import time
from random import Random

from plan_checks import local_percent

from mpiloc import lines
from mpiloc.engine.options import Options
from mpiloc.engine.scheduling.tasks import plan_job
from mpiloc.storage.protocol import Block, BlockId, StoredFile

BLOCK_BYTES = 64 << 20

ranks, count = map(int, sys.argv[1:])
hosts = [f"node{number}" for number in range(ranks)]
random = Random(1)
blocks = [Block(BLOCK_BYTES * number, BLOCK_BYTES, tuple(random.sample(hosts, 3))) for number in range(count)]
ids = [BlockId("BP-1234567890-10.0.0.1-1700000000000", (1 << 30) + number, 1000 + number) for number in range(count)]
file = StoredFile("hdfs:///corpus", BLOCK_BYTES * count, BLOCK_BYTES, 3, blocks, ids)

began = time.perf_counter()
plan = plan_job({0: lines(file.url)}, [(0, file)], hosts, Options())
sent = sum(len(pickle.dumps(share)) for share in plan)
seconds = time.perf_counter() - began

local = local_percent(plan, hosts, file.size)
print(json.dumps({"seconds": seconds, "local %": local, "sent MiB": sent / (1 << 20)}))
