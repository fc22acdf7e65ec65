"""The ways to choose each key's rank."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from operator import index
from random import Random
from typing import Any

import pyarrow as pa

from mpiloc.comm.group import Group
from mpiloc.errors import MpilocError
from mpiloc.kernels.columns import binary_column
from mpiloc.kernels.packed import to_python
from mpiloc.kernels.partition import hash_partitions
from mpiloc.kernels.sort import comparable, range_partitions

# Each rank keeps between one and two times so many keys, which puts a range within a few percent of its share.
SAMPLE_KEYS = 2000
SAMPLED_KEY_BYTES = 4096

PartitionFunction = Callable[[Any, int], int]
Partitioner = Callable[[pa.Array], pa.Array]


def by_hash(ranks: int) -> Partitioner:
    return lambda keys: hash_partitions(keys, ranks)


def by_function(function: PartitionFunction, ranks: int) -> Partitioner:
    def choose(key: Any) -> int:
        rank = index(function(key, ranks))
        if not 0 <= rank < ranks:
            raise MpilocError(f"the partitioner gave {rank} for the key {key!r:.80}, and there are {ranks} ranks")
        return rank

    return lambda keys: pa.array([choose(key) for key in to_python(keys)], pa.int32())


class KeySample:
    """An even sample of all that a rank has emitted: one key drawn from each stretch of `_stride` rows."""

    def __init__(self, seed: int) -> None:
        self._random = Random(seed)
        self._keys: list[bytes] = []
        self._stride = 1
        self._rows = self._next_row = 0

    def add(self, keys: pa.Array) -> None:
        first, self._rows = self._rows, self._rows + len(keys)
        if self._next_row >= self._rows:
            return
        keys = comparable(keys)
        while self._next_row < self._rows:
            self._keys.append(keys[self._next_row - first].as_py()[:SAMPLED_KEY_BYTES])
            if len(self._keys) == 2 * SAMPLE_KEYS:
                self._keys = [self._keys[at + self._random.getrandbits(1)] for at in range(0, len(self._keys), 2)]
                self._stride *= 2
            self._next_row = len(self._keys) * self._stride + self._random.randrange(self._stride)

    def by_range(self, group: Group, *, may_split_keys: bool) -> Partitioner:
        """Give rank 0 the least keys, and each rank an equal share. Collective."""
        samples = group.gather((self._keys, self._stride))
        keys, shares = group.broadcast(choose_bounds(samples, group.size))
        bounds, rows = binary_column(keys), 0

        def partitioner(keys: pa.Array) -> pa.Array:
            nonlocal rows
            rows += len(keys)
            return range_partitions(keys, bounds, shares if may_split_keys else [*map(round, shares)], rows - len(keys))

        return partitioner


def choose_bounds(samples: Sequence[tuple[list[bytes], int]], ranks: int) -> tuple[list[bytes], list[float]]:
    """Give the keys at which the ranks' ranges meet, and for each the share of its own rows that stays below."""
    weighted = sorted((key, weight) for keys, weight in samples for key in keys)
    keys, before = [key for key, _ in weighted], [0, *accumulate(weight for _, weight in weighted)]
    bounds, shares = [], []
    for rank in range(1, ranks if keys else 0):
        goal = before[-1] * rank / ranks
        bound = keys[bisect_right(before, goal) - 1]
        low, high = before[bisect_left(keys, bound)], before[bisect_right(keys, bound)]
        bounds.append(bound)
        shares.append((goal - low) / (high - low))
    return bounds, shares
