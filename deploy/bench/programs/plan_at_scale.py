"""plan_at_scale.py PLACEMENT NODES BLOCKS: runs a real planner on blocks with three random replicas each."""

import json
import sys
import time

import numpy as np

from mpiloc.placement import Split, place

BLOCK_BYTES = 64 << 20

placement = sys.argv[1]
nodes = int(sys.argv[2])
count = int(sys.argv[3])
hosts = [f"node{number}" for number in range(nodes)]
random = np.random.default_rng(1)
holders = random.integers(0, nodes, (count, 3))
while (twice := (np.diff(np.sort(holders)) == 0).any(axis=1)).any():
    holders[twice] = random.integers(0, nodes, (twice.sum(), 3))
# One block in ten is a file's short last one.
lengths = np.where(random.random(count) < 0.1, random.integers(1, BLOCK_BYTES, count), BLOCK_BYTES).tolist()
blocks = [
    Split(file, 0, length, (hosts[a], hosts[b], hosts[c]))
    for file, (length, (a, b, c)) in enumerate(zip(lengths, holders.tolist(), strict=True))
]

began = time.perf_counter()
plan = place(blocks, hosts, placement)
seconds = time.perf_counter() - began

loads = [sum(split.length for split in splits) for splits in plan]
local = sum(split.length for splits, host in zip(plan, hosts, strict=True) for split in splits if host in split.hosts)
if sum(loads) != sum(lengths):
    sys.exit("the plan does not cover the blocks")
print(
    json.dumps({"seconds": seconds, "local %": 100 * local / sum(loads), "imbalance": max(loads) * nodes / sum(loads)})
)
