"""Tables of a file's pieces: disjoint rows in order, each a range of the file and where its bytes lie."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

Pieces = NDArray[np.int64]

# The columns. A byte's offset in its source is its offset in the file less the origin.
START, END, SOURCE, ORIGIN = range(4)
# The source that is the base. Any other is the id of a data file.
BASE = 0


def table(rows: Sequence[Sequence[int]] = ()) -> Pieces:
    return np.array(rows, np.int64).reshape(-1, 4)


def merged(tables: Iterable[Pieces]) -> Pieces:
    """Make one of tables that do not overlap."""
    rows = np.concatenate([table(), *tables])
    return rows[np.argsort(rows[:, START], kind="stable")]


def within(pieces: Pieces, start: int, end: int) -> Pieces:
    """Give the pieces that overlap a range, cut to it."""
    first = np.searchsorted(pieces[:, END], start, "right")
    stop = np.searchsorted(pieces[:, START], end)
    cut = pieces[first:stop].copy()
    cut[:, :SOURCE] = cut[:, :SOURCE].clip(start, end)
    return cut[cut[:, START] < cut[:, END]]


def overlaid(lower: Pieces, upper: Pieces) -> Pieces:
    """Give all of `upper`, and of `lower` what that leaves uncovered."""
    if not len(upper):
        return lower
    # Only the pieces between these two can change.
    first = np.searchsorted(lower[:, END], upper[0, START], "right")
    stop = np.searchsorted(lower[:, START], upper[-1, END])
    uncovered = np.column_stack((np.r_[0, upper[:, END]], np.r_[upper[:, START], np.iinfo(np.int64).max]))
    changed = merged((intersection(lower[first:stop], uncovered), upper))
    return np.concatenate((lower[:first], changed, lower[stop:]))


def intersection(pieces: Pieces, ranges: Pieces) -> Pieces:
    """Cut the pieces to ranges, of which only the first two columns count."""
    first = np.searchsorted(ranges[:, END], pieces[:, START], "right")
    counts = np.searchsorted(ranges[:, START], pieces[:, END]) - first
    met = np.arange(counts.sum()) + np.repeat(first - counts.cumsum() + counts, counts)
    cut = np.repeat(pieces, counts, axis=0)
    cut[:, START] = np.maximum(cut[:, START], ranges[met, START])
    cut[:, END] = np.minimum(cut[:, END], ranges[met, END])
    return cut[cut[:, START] < cut[:, END]]


def total(pieces: Pieces) -> int:
    return int((pieces[:, END] - pieces[:, START]).sum())
