"""A split's row groups as a Parquet file of their own, for a reader that takes whole files and checks no page."""

import io
from bisect import bisect_left

from isal.isal_zlib import crc32

from mpiloc.formats.split_file import SplitFile
from mpiloc.formats.tables.damage import DamagedError, read_as
from mpiloc.formats.tables.parquet_footer import Footer
from mpiloc.kernels import thrift
from mpiloc.sizes import KIB

# Readers guess the footer's length, and fetch up to so much of a file's end. They find zeros, and cost no read.
GAP_BYTES = 256 * KIB
# The ids of two fields of a page's header.
_COMPRESSED_SIZE = 3
_CRC = 4


class ParquetSplit:
    """The real file's bytes, each at its own offset, and after them a footer that lists only these row groups."""

    def __init__(self, split: SplitFile, footer: Footer, groups: list[int]) -> None:
        self._split = split
        with read_as("Parquet", split):
            self._footer = footer.stored.with_only(groups)
        self._footer_start = split.size + GAP_BYTES
        self.size = self._footer_start + len(self._footer)
        self._unchecked = sorted(chunk for number in groups for chunk in footer.chunks(number))

    def read(self, offset: int, length: int) -> bytes:
        """Raise MpilocError if a column chunk that is touched has a page with a wrong checksum."""
        end = min(self.size, offset + length)
        if offset >= self._split.size:
            gap = bytes(max(0, min(end, self._footer_start) - offset))
            return gap + self._footer[max(0, offset - self._footer_start) : max(0, end - self._footer_start)]
        self._split.claim(offset, end)
        data = self._read_stored(offset, end)
        self._split.claim(0, 0)
        for start, stop in self._take_unchecked(offset, end):
            is_covered = offset <= start and stop <= offset + len(data)
            chunk = memoryview(data)[start - offset : stop - offset] if is_covered else self._read_stored(start, stop)
            with read_as("Parquet", self._split):
                _check_pages(memoryview(chunk), start)
        return data if end <= self._split.size else data + self.read(self._split.size, end - self._split.size)

    def _read_stored(self, start: int, end: int) -> bytes:
        self._split.seek(start)
        # It fills the bytes in place, which a raw file's `read` would copy.
        buffered = io.BufferedReader(self._split, 1)
        try:
            return buffered.read(min(end, self._split.size) - start)
        finally:
            buffered.detach()

    def _take_unchecked(self, start: int, end: int) -> list[tuple[int, int]]:
        first = bisect_left(self._unchecked, start + 1, key=lambda chunk: chunk[1])
        last = bisect_left(self._unchecked, end, key=lambda chunk: chunk[0])
        taken = self._unchecked[first:last]
        del self._unchecked[first:last]
        return taken


def _check_pages(chunk: memoryview, chunk_offset: int) -> None:
    offset = 0
    while offset < len(chunk):
        try:
            header, start = thrift.read_struct(chunk, offset)
            end = start + header[_COMPRESSED_SIZE].value
        except (ValueError, KeyError):
            raise DamagedError(f"the header of its page at byte {chunk_offset + offset} is damaged") from None
        if not start <= end <= len(chunk):
            raise DamagedError(f"its page at byte {chunk_offset + offset} does not fit its column chunk")
        if _CRC in header and header[_CRC].value % 2**32 != crc32(chunk[start:end]):
            raise DamagedError(f"its page at byte {chunk_offset + offset} has a wrong checksum")
        if _CRC not in header and not offset:
            # A writer gives checksums to all pages, or to none.
            return
        offset = end
