"""Finds the records of a split, in chunks that fit the cache.

A split owns the records that follow the delimiters that begin in it, and the first split owns the first record too. So
a split reads past its end to finish a record, but never before its start.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.sizes import KIB

CHUNK_BYTES = 512 * KIB
# Enough to finish most records. Little, since at a split's end these bytes may have to come from another node.
SLACK_BYTES = 512
LONGEST_DELIMITER = 256

ReadInto = Callable[[memoryview], int]


class Delimiter(NamedTuple):
    """A pattern, and how many bytes it looks at before a match's first and after it.

    One that looks ahead without a bound has `undecided`, which matches where it may yet match when more text follows.
    """

    pattern: re.Pattern[bytes]
    behind: int = 0
    ahead: int = 1
    undecided: re.Pattern[bytes] | None = None

    @classmethod
    def of(cls, text: bytes) -> Self:
        """Whether `||` is a delimiter within `|||` depends on all the bars before it, so no cut is made there."""
        if not 0 < len(text) <= LONGEST_DELIMITER:
            raise MpilocError(f"a delimiter has 1 to {LONGEST_DELIMITER} bytes, and {text!r:.80} has not")
        overlaps = [shift for shift in range(1, len(text)) if text.startswith(text[shift:])]
        unless = b"".join(b"(?<!%s)" % re.escape(text[:shift] + text) for shift in overlaps)
        return cls(re.compile(re.escape(text) + unless), max(overlaps, default=0), len(text) - 1)


LINE_BREAK = Delimiter(re.compile(rb"\n|\r(?=[^\n])"))


class RecordTooLong(Exception):
    def __init__(self, offset: int) -> None:
        self.offset = offset


def whole_records(
    read_into: ReadInto, start: int, end: int, delimiter: Delimiter, longest: int, chunk: int
) -> Iterator[tuple[int, memoryview]]:
    """Give offsets and runs of whole records, of about `chunk` bytes, from a stream that stands at `start`.

    A record has at most `longest` bytes before its delimiter.
    """
    window = _Window(read_into, start, delimiter)
    # Both edges move, so that what the pattern looks back at lies within the split.
    end += delimiter.behind
    if start > 0 and not window.skip_through(start + delimiter.behind, end, longest):
        return
    is_last = False
    while not is_last:
        goal = min(window.offset + chunk, max(window.offset, end))
        # Within the split more slack costs nothing, and spares a copy of the chunk for a long record.
        if goal + SLACK_BYTES < (ample := goal + chunk // 64) <= end:
            window.grow(ample)
        cut, stop = window.next_delimiter(goal, goal + longest + 1)
        if stop == window.offset:
            return
        if stop - window.offset > longest:
            window.check_lengths(stop, longest)
        is_last = cut >= end
        yield window.offset, window.take(stop)


class _Window:
    """The bytes read but not yet given out, which begin at `offset`. All places are offsets in the stream.

    Buffers are never reused, so that a batch may point into one.
    """

    def __init__(self, read_into: ReadInto, offset: int, delimiter: Delimiter) -> None:
        self._read_into = read_into
        self._delimiter = delimiter
        self.offset = self._origin = offset
        self._data = memoryview(b"")

    @property
    def _end(self) -> int:
        return self._origin + len(self._data)

    def take(self, stop: int) -> memoryview:
        start = self.offset
        self.offset = stop
        return self._data[start - self._origin : stop - self._origin]

    def skip_through(self, start: int, end: int, longest: int) -> bool:
        """Drop all up to and with the first delimiter from `start` on, and tell whether one begins before `end`."""
        size = SLACK_BYTES
        while not (found := self._search(start)):
            start = self._undecided_from(start)
            self.offset = min(start, self._end)
            wanted = min(start + size, end) + self._delimiter.ahead
            if start < end and self._delimiter.undecided:
                if self._end - start > longest + SLACK_BYTES:
                    raise RecordTooLong(start + 1)
                wanted = max(wanted, self._end + max(SLACK_BYTES, self._end - start))
            if start >= end or not self.grow(wanted):
                return False
            size = min(4 * size, CHUNK_BYTES)
        self.offset = found[1]
        return found[0] < end

    def next_delimiter(self, goal: int, give_up: int) -> tuple[int, int]:
        """Give both ends of the first delimiter from `goal` on, or the stream's end, or just past `give_up`."""
        # What decides about a delimiter may be most of the next record.
        searched = goal
        ahead = give_up - goal if self._delimiter.undecided else self._delimiter.ahead
        while not (found := self._search(searched)):
            searched = self._undecided_from(searched)
            if not self.grow(min(goal + max(SLACK_BYTES, 2 * (self._end - goal)), give_up + ahead)):
                return self._end, self._end
        return found

    def check_lengths(self, stop: int, longest: int) -> None:
        at = self.offset
        while at < stop:
            # Many short records are passed in one step.
            cut, after = self._search(min(stop, at + longest // 2)) or (stop, stop)
            if cut - at > longest:
                cut, after = self._search(at) or (stop, stop)
            if cut == stop and self._delimiter.undecided:
                # The next record may be the long one, and have kept its delimiter from showing.
                after = (cut := min(stop, self._undecided_from(at))) + 1
            if cut - at > longest:
                raise RecordTooLong(at)
            at = after

    def _undecided_from(self, start: int) -> int:
        """After a search in vain, give the first place at which more text may still show a delimiter."""
        if not (undecided := self._delimiter.undecided):
            return max(start, self._end - self._delimiter.ahead)
        match = undecided.search(self._data, min(start - self._origin, len(self._data)))
        return self._origin + match.start() if match else max(start, self._end)

    def _search(self, start: int) -> tuple[int, int] | None:
        match = self._delimiter.pattern.search(self._data, min(start - self._origin, len(self._data)))
        return match and (self._origin + match.start(), self._origin + match.end())

    def grow(self, stop: int) -> bool:
        """Read up to `stop`, and tell whether that has brought any bytes."""
        if stop <= self._end:
            return False
        origin = max(self._origin, self.offset - self._delimiter.behind)
        kept = self._data[origin - self._origin :]
        grown = memoryview(pa.allocate_buffer(stop - origin)).cast("B")
        filled = len(kept)
        grown[:filled] = kept
        while filled < len(grown) and (count := self._read_into(grown[filled:])):
            filled += count
        self._origin = origin
        self._data = grown[:filled]
        return filled > len(kept)
