from collections import Counter
from itertools import permutations
from random import Random

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from mpiloc.placement import Split
from mpiloc.placement.slabs import hosts_near_slabs


def random_case(random, hosts, most_slots, most_blocks):
    """Some blocks lie on a host that has no slot, and some on none."""
    names = [f"node{number}" for number in range(hosts + 1)]
    slots = [name for name in names[1:] for _ in range(random.randint(1, most_slots))]
    random.shuffle(slots)
    blocks, offset = [], 0
    for _ in range(random.randint(0, most_blocks)):
        holders = tuple(random.sample(names, random.randint(0, min(3, hosts))))
        blocks.append(Split(0, offset, random.choice([8, 8, random.randint(1, 20)]), holders))
        offset = blocks[-1].end
    ranks = random.choice([len(slots), random.randint(1, len(slots))])
    holders_of_byte = [block.hosts for block in blocks for _ in range(block.length)]
    slabs = [holders_of_byte[offset * rank // ranks : offset * (rank + 1) // ranks] for rank in range(ranks)]
    return blocks, slots, [Counter(host for holders in slab for host in holders) for slab in slabs]


def local_bytes(held, hosts):
    return sum(counts[host] for counts, host in zip(held, hosts, strict=True))


def test_no_assignment_is_more_local():
    for seed in range(300):
        blocks, slots, held = random_case(Random(seed), 1 + seed % 3, 2, 9)
        hosts = hosts_near_slabs(blocks, slots, len(held))
        assert Counter(hosts) <= Counter(slots), seed
        best = max(local_bytes(held, order) for order in set(permutations(slots, len(held))))
        assert local_bytes(held, hosts) == best, seed


@pytest.mark.parametrize("seed", range(20))
def test_larger_cases_are_as_local_as_scipys_assignment(seed):
    blocks, slots, held = random_case(Random(seed), 40, 4, 400)
    gains = np.array([[counts[host] for host in slots] for counts in held])
    hosts = hosts_near_slabs(blocks, slots, len(held))
    assert Counter(hosts) <= Counter(slots)
    assert local_bytes(held, hosts) == gains[linear_sum_assignment(gains, maximize=True)].sum()


def test_without_locations_the_slots_keep_their_order():
    assert hosts_near_slabs([Split(0, 0, 100, ())], ["a", "a", "b", "a", "c"], 4) == ["a", "a", "b", "a"]
