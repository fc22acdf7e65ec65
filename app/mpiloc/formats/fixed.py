"""Records of one length."""

import sys
from collections.abc import Iterator

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.base import Format, PathLike
from mpiloc.formats.codecs import Decompressed, codec_named_by
from mpiloc.formats.delimited import ReadInto
from mpiloc.formats.split_file import SplitFile
from mpiloc.kernels.columns import fixed_width_array
from mpiloc.sizes import GIB, MIB, parse_size
from mpiloc.storage import StoredFile

BATCH_BYTES = 2 * MIB


class FixedWidth(Format):
    """In batches the fixed-size binary column `record`; as records, `bytes`.

    Each file's first `header` bytes are skipped. The job raises MpilocError for a file that does not hold a whole
    number of records.
    """

    def __init__(self, *paths: PathLike, width: int, header: int | str = 0) -> None:
        super().__init__(*paths)
        if not 0 < width <= GIB:
            raise MpilocError("a record's width must lie between 1 byte and 1GiB")
        self.width = width
        self.header = parse_size(header)
        if self.header < 0:
            raise MpilocError("a header's length cannot be negative")

    def is_splittable(self, file: StoredFile) -> bool:
        return not codec_named_by(file.url)

    def check(self, file: StoredFile) -> None:
        if not codec_named_by(file.url) and file.size:
            self._check_size(file.url, file.size)

    def read(self, split: SplitFile) -> Iterator[pa.RecordBatch]:
        if codec_named_by(split.name):
            # Records may begin with any bytes, so only a file whose name says so is looked into.
            read_into = Decompressed(split, split.codec, split.name).readinto
            start = self.header
            end = sys.maxsize
            if (skipped := sum(map(len, buffers_of(read_into, self.header, BATCH_BYTES)))) < self.header:
                self._check_size(split.name, skipped)
        else:
            self._check_size(split.name, split.size)
            start, end = (record_edge(offset, self.header, self.width) for offset in (split.start, split.end))
            split.claim(split.seek(start), end)
            read_into = split.readinto
        for buffer in buffers_of(read_into, end - start, max(1, BATCH_BYTES // self.width) * self.width):
            split.batch_offset = start
            start = start + len(buffer)
            self._check_size(split.name, start)
            yield pa.RecordBatch.from_arrays([fixed_width_array(pa.binary(self.width), buffer)], ["record"])

    def _check_size(self, url: str, size: int) -> None:
        if size < self.header:
            raise MpilocError(f"{url} has {size} bytes, fewer than the {self.header} of its header")
        if (size - self.header) % self.width:
            counted = f"{size - self.header} bytes after its header" if self.header else f"{size} bytes"
            raise MpilocError(f"{url} has {counted}, which is no multiple of the {self.width} of a record")


def record_edge(offset: int, header: int, width: int) -> int:
    """Give the start of the first record from an offset on."""
    return max(header, offset + (header - offset) % width)


def buffers_of(read_into: ReadInto, length: int, size: int) -> Iterator[pa.Buffer]:
    """Read `length` bytes, or up to the stream's end, in buffers of which all but the last have `size`."""
    while length > 0:
        view = memoryview(buffer := pa.allocate_buffer(min(length, size)))
        filled = 0
        while filled < len(view) and (count := read_into(view[filled:])):
            filled += count
        if not filled:
            return
        length -= filled
        yield buffer[:filled]
