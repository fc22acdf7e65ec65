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
from mpiloc.sizes import GIB, MIB
from mpiloc.storage import StoredFile

BATCH_BYTES = 2 * MIB


class FixedWidth(Format):
    """In batches the fixed-size binary column `record`; as records, `bytes`."""

    def __init__(self, *paths: PathLike, width: int) -> None:
        super().__init__(*paths)
        if not 0 < width <= GIB:
            raise MpilocError("a record's width must lie between 1 byte and 1GiB")
        self.width = width

    def can_split(self, url: str) -> bool:
        return not codec_named_by(url)

    def check(self, file: StoredFile) -> None:
        if self.can_split(file.url):
            self._check_size(file.url, file.size)

    def read(self, split: SplitFile) -> Iterator[pa.RecordBatch]:
        if not codec_named_by(split.name):
            start, end = (offset + -offset % self.width for offset in (split.start, split.end))
            self._check_size(split.name, split.size)
            split.claim(split.seek(start), end)
            yield from self._batches(split, split.readinto, start, end)
        else:
            # Records may begin with any bytes, so only a file whose name says so is looked into.
            yield from self._batches(split, Decompressed(split, split.codec, split.name).readinto, 0, sys.maxsize)

    def _batches(self, split: SplitFile, read_into: ReadInto, offset: int, end: int) -> Iterator[pa.RecordBatch]:
        while offset < end:
            buffer = pa.allocate_buffer(min(end - offset, max(1, BATCH_BYTES // self.width) * self.width))
            view, filled = memoryview(buffer), 0
            while filled < len(view) and (count := read_into(view[filled:])):
                filled += count
            if not filled:
                return
            split.batch_offset, offset = offset, offset + filled
            self._check_size(split.name, offset)
            yield pa.RecordBatch.from_arrays([fixed_width_array(pa.binary(self.width), buffer[:filled])], ["record"])

    def _check_size(self, url: str, size: int) -> None:
        if size % self.width:
            raise MpilocError(f"{url} has {size} bytes, which is no multiple of the {self.width} of a record")
