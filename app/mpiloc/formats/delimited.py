"""Finds the records of a split, in chunks that fit the cache.

A delimiter is one byte. A split owns the records that follow its delimiters, and the first split owns the first
record too. So a split reads past its end to finish a record, but never before its start.
"""

import re
from collections.abc import Callable, Iterator

import pyarrow as pa

from mpiloc.sizes import KIB

CHUNK_BYTES = 512 * KIB
# Enough to finish most records. Little, since at a split's end these bytes may have to come from another node.
SLACK_BYTES = 512

ReadInto = Callable[[memoryview], int]


class RecordTooLong(Exception):
    def __init__(self, offset: int) -> None:
        self.offset = offset


def whole_records(
    read_into: ReadInto, start: int, end: int, delimiter: re.Pattern[bytes], longest: int, chunk: int
) -> Iterator[tuple[int, memoryview]]:
    """Give offsets and runs of whole records, of about `chunk` bytes, from a stream that stands at `start`.

    The pattern matches a delimiter, and may look one byte ahead. A record has at most `longest` bytes before it.
    """
    window = _Window(read_into, start)
    if start > 0 and not window.skip_through(delimiter, end):
        return
    while window.offset <= end:
        goal = min(chunk, end - window.offset)
        length = window.length_through(delimiter, goal, goal + longest + 1)
        if length == 0:
            return
        if length > longest:
            _check_lengths(window, length, delimiter, longest)
        yield window.offset, window.take(length)


def _check_lengths(window: "_Window", length: int, delimiter: re.Pattern[bytes], longest: int) -> None:
    at = 0
    while at < length:
        match = delimiter.search(window.data, at)
        stop = match.start() if match else length
        if stop - at > longest:
            raise RecordTooLong(window.offset + at)
        at = stop + 1


class _Window:
    """The bytes read but not yet given out. Buffers are never reused, so that a batch may point into one."""

    def __init__(self, read_into: ReadInto, offset: int) -> None:
        self._read_into = read_into
        self.offset = offset
        self.data = memoryview(b"")

    def take(self, length: int) -> memoryview:
        taken, self.data = self.data[:length], self.data[length:]
        self.offset += length
        return taken

    def skip_through(self, delimiter: re.Pattern[bytes], end: int) -> bool:
        """Drop all up to and with the first delimiter, and tell whether there is one before `end`."""
        size = SLACK_BYTES
        while not (match := delimiter.search(self.data)):
            self.take(max(0, len(self.data) - 1))
            if self.offset >= end or not self._grow(min(size, end - self.offset + 1)):
                return False
            size = min(4 * size, CHUNK_BYTES)
        self.take(match.end())
        return self.offset <= end

    def length_through(self, delimiter: re.Pattern[bytes], goal: int, give_up: int) -> int:
        """Read on to the first delimiter from `goal` on, or to the stream's end, or to just past `give_up`."""
        searched = goal
        while not (match := delimiter.search(self.data, searched)):
            searched = max(goal, len(self.data) - 1)
            size = min(goal + max(SLACK_BYTES, 2 * (len(self.data) - goal)), give_up + 1)
            if size <= len(self.data) or not self._grow(size):
                return len(self.data)
        return match.end()

    def _grow(self, size: int) -> bool:
        filled = had = len(self.data)
        grown = memoryview(pa.allocate_buffer(size)).cast("B")
        grown[:had] = self.data
        while filled < size and (count := self._read_into(grown[filled:])):
            filled += count
        self.data = grown[:filled]
        return filled > had
