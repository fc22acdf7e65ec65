"""Samples of keys, and the ranges that divide them evenly."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mpiloc.kernels.columns import binary_column, int32_array, numbers_of
from mpiloc.kernels.packed import to_python
from mpiloc.kernels.sort import comparable, group_starts, sort_order
from mpiloc.kernels.take import taker
from mpiloc.sizes import KIB, MIB

# Each rank keeps between one and two times so many keys, which puts a range within a few percent of its share.
SAMPLE_KEYS = 2000
# Rank 0 gets all the samples. Long keys are cut to fit.
SAMPLED_KEY_BYTES = 4 * KIB
ALL_SAMPLES_BYTES = 256 * MIB


class KeySample:
    """An even sample: one key drawn from each stretch of `_stride` rows."""

    def __init__(self, rank: int, ranks: int) -> None:
        self._random = Random(rank)
        self._longest = max(32, min(SAMPLED_KEY_BYTES, ALL_SAMPLES_BYTES // (2 * SAMPLE_KEYS * ranks)))
        self._keys: list[bytes] = []
        self._stride = 1
        self.rows = 0

    def add(self, keys: pa.Array) -> None:
        keys = keys.drop_null() if keys.null_count else keys
        draw = self._random.random
        self.rows += len(keys)
        while self.rows > 2 * SAMPLE_KEYS * self._stride:
            halved = (at + (draw() < 0.5) for at in range(0, len(self._keys), 2))
            self._keys = [self._keys[at] for at in halved if at < len(self._keys)]
            self._stride *= 2
        if count := int(len(keys) / self._stride + draw()):
            rows = np.array([(at + draw()) * len(keys) // count for at in range(count)], np.int32)
            drawn = taker(keys)(int32_array(np.minimum(rows, len(keys) - 1)))
            self._keys += [key[: self._longest] for key in to_python(comparable(drawn))]

    def keys(self) -> pa.Array:
        return binary_column(self._keys)


class Ranges(NamedTuple):
    """The keys at which the ranges meet, and for each the share of its own rows that lies below the cut."""

    bounds: pa.Array
    shares: list[float]
    # The part of the whole that lies below each cut, and the same if the cut is moved so that it divides no key.
    cuts: list[float]
    cuts_between_keys: list[float]


def even_ranges(samples: Sequence[tuple[pa.Array, float]], count: int) -> Ranges:
    """Each sample comes with the amount that it stands for."""
    drawn = [(keys, amount) for keys, amount in samples if len(keys) and amount]
    if not drawn:
        return Ranges(binary_column([]), [], [], [])
    keys = pa.concat_arrays([keys for keys, _ in drawn])
    order = sort_order(keys)
    weights = np.concatenate([np.full(len(keys), amount / len(keys)) for keys, amount in drawn])
    before = np.concatenate([[0], np.cumsum(weights[numbers_of(order, np.int32)])])
    ordered = taker(keys)(order)
    starts = np.array([*group_starts(ordered), len(ordered)])
    edges = before[starts] / before[-1]
    goals = np.arange(1, count) / count
    within = edges.searchsorted(goals, "right") - 1
    shares = (goals - edges[within]) / (edges[within + 1] - edges[within])
    bounds = taker(ordered)(int32_array(starts[within]))
    return Ranges(bounds, shares.tolist(), goals.tolist(), edges[within + (shares > 0.5)].tolist())
