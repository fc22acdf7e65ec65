"""Lists of byte ranges, as arrays."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import _mpiloc_native as native

Ints = NDArray[np.int64]


class Extents(NamedTuple):
    offsets: Ints
    lengths: Ints

    @classmethod
    def of(cls, offsets: Sequence[int], lengths: Sequence[int]) -> "Extents":
        return cls(np.array(offsets, np.int64), np.array(lengths, np.int64))

    @classmethod
    def joined(cls, lists: Sequence["Extents"]) -> "Extents":
        return cls(*map(np.concatenate, zip(cls.of([], []), *lists, strict=True))).merged()

    @property
    def ends(self) -> Ints:
        return self.offsets + self.lengths

    @property
    def total(self) -> int:
        return int(self.lengths.sum())

    def select(self, which: slice | np.ndarray) -> "Extents":
        return Extents(self.offsets[which], self.lengths[which])

    def placed_at(self, origins: Ints) -> "Extents":
        """Repeat the extents, moved by each origin in turn."""
        return Extents(np.add.outer(origins, self.offsets).ravel(), np.tile(self.lengths, len(origins))).merged()

    def merged(self) -> "Extents":
        """Drop empty extents, and join each to the one before it where they touch."""
        kept = self.select(self.lengths > 0)
        if len(kept.offsets) < 2:
            return kept
        firsts = np.flatnonzero(np.r_[True, kept.offsets[1:] != kept.ends[:-1]])
        return Extents(kept.offsets[firsts], np.add.reduceat(kept.lengths, firsts))

    def moved(self, distance: int) -> "Extents":
        return Extents(self.offsets + distance, self.lengths)

    def by_interval(self, step: int, packed: memoryview) -> Iterator[tuple[int, "Extents", memoryview]]:
        """Cut at the multiples of a step. Give each row of extents in one interval, with its number and their bytes."""
        first = self.offsets // step
        last = (self.ends - 1) // step
        return self._cut(first, last, lambda intervals: intervals * step, packed)

    def by_bounds(self, bounds: Ints, packed: memoryview) -> Iterator[tuple[int, "Extents", memoryview]]:
        """The same at rising bounds that enclose all the extents."""
        first, last = (np.searchsorted(bounds, offsets, "right") - 1 for offsets in (self.offsets, self.ends - 1))
        return self._cut(first, last, bounds.__getitem__, packed)

    def _cut(
        self, first: Ints, last: Ints, start_of: Callable[[Ints], Ints], packed: memoryview
    ) -> Iterator[tuple[int, "Extents", memoryview]]:
        cut = self
        intervals = first
        if (first != last).any():
            origin = np.repeat(np.arange(len(first)), last - first + 1)
            intervals = first[origin] + ramps(last - first + 1)
            starts = np.maximum(self.offsets[origin], start_of(intervals))
            cut = Extents(starts, np.minimum(self.ends[origin], start_of(intervals + 1)) - starts)
        breaks = (np.flatnonzero(intervals[1:] != intervals[:-1]) + 1).tolist()
        for start, stop in pairwise([0, *breaks, len(intervals)]):
            row = cut.select(slice(start, stop))
            yield int(intervals[start]), row, packed[: (total := row.total)]
            packed = packed[total:]

    def gather(self, spread: memoryview, packed: memoryview) -> None:
        """Copy these ranges of one buffer to the start of another. Raise IndexError if they exceed either."""
        native.gather(spread, self.offsets, self.lengths, packed)

    def each(self, packed: memoryview) -> Iterator[tuple[int, memoryview]]:
        """Give each extent's offset with its bytes."""
        for offset, length in zip(self.offsets.tolist(), self.lengths.tolist(), strict=True):
            yield offset, packed[:length]
            packed = packed[length:]

    def runs(self, widest_gap: int) -> Iterator["Extents"]:
        """Divide into runs in which each extent starts at most so far after the last one's end, and not before it."""
        gaps = self.offsets[1:] - self.ends[:-1]
        breaks = (np.flatnonzero((gaps < 0) | (gaps > widest_gap)) + 1).tolist()
        for start, stop in pairwise([0, *breaks, len(self.offsets)]):
            yield self.select(slice(start, stop))


def ramps(counts: Ints) -> Ints:
    """Count from 0 up to each count in turn: [2, 3] gives [0, 1, 0, 1, 2]."""
    return np.asarray(np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts), np.int64)
