"""plan_cached.py HOSTS BLOCKS RUN: rank 0's planning for a file whose runs of blocks lie in random hosts' caches."""

import json
import pickle
import sys
import time
from random import Random

from plan_checks import local_percent

from mpiloc import lines
from mpiloc.engine.options import Options
from mpiloc.engine.scheduling.tasks import plan_job
from mpiloc.storage.cache.entries import BLOCK_BYTES
from mpiloc.storage.cache.holders import bridged, with_holders
from mpiloc.storage.cache.local import Run
from mpiloc.storage.protocol import StoredFile

count, blocks, run = map(int, sys.argv[1:])
hosts = [f"node{number}" for number in range(count)]
held: dict[str, list[Run]] = {host: [] for host in hosts}
random = Random(1)
for first in range(0, blocks, run):
    held[random.choice(hosts)].append((0, first, first + run))
answers = [pickle.dumps(runs) for runs in held.values()]
file = StoredFile("/corpus", BLOCK_BYTES * blocks, is_remote=True)

began = time.perf_counter()
(cached,) = with_holders([file], dict(zip(hosts, map(pickle.loads, answers), strict=True)))
plan = plan_job({0: lines(file.url)}, [(0, bridged(cached))], hosts, Options(cache="/scratch"))
sent = sum(len(pickle.dumps(share)) for share in plan)
seconds = time.perf_counter() - began

local = local_percent(plan, hosts, file.size)
print(json.dumps({"seconds": seconds, "cached %": local, "sent MiB": sent / (1 << 20)}))
