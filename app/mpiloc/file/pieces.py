"""Lists of byte ranges, as arrays."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mpiloc.kernels.pieces import Ints


class Pieces(NamedTuple):
    offsets: Ints
    lengths: Ints

    @classmethod
    def of(cls, offsets: Sequence[int], lengths: Sequence[int]) -> "Pieces":
        return cls(np.array(offsets, np.int64), np.array(lengths, np.int64))

    @classmethod
    def joined(cls, lists: Sequence["Pieces"]) -> "Pieces":
        return cls(*map(np.concatenate, zip(cls.of([], []), *lists, strict=True))).merged()

    @property
    def ends(self) -> Ints:
        return self.offsets + self.lengths

    @property
    def total(self) -> int:
        return int(self.lengths.sum())

    def select(self, which: slice | np.ndarray) -> "Pieces":
        return Pieces(self.offsets[which], self.lengths[which])

    def placed_at(self, origins: Ints) -> "Pieces":
        """Repeat the pieces, moved by each origin in turn."""
        return Pieces(np.add.outer(origins, self.offsets).ravel(), np.tile(self.lengths, len(origins))).merged()

    def merged(self) -> "Pieces":
        """Drop empty pieces, and join each to the one before it where they touch."""
        kept = self.select(self.lengths > 0)
        if len(kept.offsets) < 2:
            return kept
        firsts = np.flatnonzero(np.r_[True, kept.offsets[1:] != kept.ends[:-1]])
        return Pieces(kept.offsets[firsts], np.add.reduceat(kept.lengths, firsts))

    def cut_at(self, bounds: Ints) -> tuple["Pieces", Ints, Ints]:
        """Cut at rising bounds that enclose all. Tell of each new piece which bound it follows, and its old piece."""
        first = np.searchsorted(bounds, self.offsets, "right") - 1
        counts = np.searchsorted(bounds, self.ends, "left") - first
        origin = np.repeat(np.arange(len(counts)), counts)
        interval = first[origin] + ramps(counts)
        starts = np.maximum(self.offsets[origin], bounds[interval])
        return Pieces(starts, np.minimum(self.ends[origin], bounds[interval + 1]) - starts), interval, origin

    def each(self, packed: memoryview) -> Iterator[tuple[int, memoryview]]:
        """Give each piece's offset with its bytes."""
        for offset, length in zip(self.offsets.tolist(), self.lengths.tolist(), strict=True):
            yield offset, packed[:length]
            packed = packed[length:]

    def runs(self, widest_gap: int) -> Iterator["Pieces"]:
        """Divide into runs in which each piece starts at most so far after the last one's end, and not before it."""
        gaps = self.offsets[1:] - self.ends[:-1]
        breaks = (np.flatnonzero((gaps < 0) | (gaps > widest_gap)) + 1).tolist()
        for start, stop in pairwise([0, *breaks, len(self.offsets)]):
            yield self.select(slice(start, stop))


def ramps(counts: Ints) -> Ints:
    """Count from 0 up to each count in turn: [2, 3] gives [0, 1, 0, 1, 2]."""
    return np.asarray(np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts), np.int64)
