"""Text, as lines or as passages."""

import codecs
import re
import sys
from abc import abstractmethod
from array import array
from collections.abc import Iterator
from typing import Any, ClassVar

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.base import Format, PathLike, SplitFile
from mpiloc.formats.delimited import CHUNK_BYTES, ReadInto, RecordTooLong, whole_records
from mpiloc.formats.streams import codec_of, encoding_named, keeps_ascii, refuse_other_than_text, whole_stream
from mpiloc.kernels.columns import binary_array
from mpiloc.kernels.packed import decode
from mpiloc.kernels.text import split_lines
from mpiloc.sizes import GIB, MIB, format_size, parse_size

DEFAULT_MAX_RECORD = 64 * MIB


class DelimitedText(Format):
    """Without an encoding the bytes pass as they are; with one, they are checked and turned into UTF-8."""

    delimiter: ClassVar[re.Pattern[bytes]]
    record_name: ClassVar[str]
    chunk_bytes: ClassVar[int] = CHUNK_BYTES

    def __init__(
        self, *paths: PathLike, encoding: str | None = None, max_record: int | str = DEFAULT_MAX_RECORD
    ) -> None:
        super().__init__(*paths)
        self.max_record = parse_size(max_record)
        if not 0 < self.max_record <= GIB:
            raise MpilocError("the limit on a record's length must lie between 1 byte and 1GiB")
        self.encoding = None if encoding is None else encoding_named(encoding)
        self._stream_encoding = None if self.encoding is None or keeps_ascii(self.encoding) else self.encoding

    @abstractmethod
    def parse(self, text: memoryview, split: SplitFile) -> pa.RecordBatch:
        """Turn a run of whole records into a batch."""

    def check_head(self, head: bytes, url: str) -> None:
        """Refuse a file by its first bytes."""
        refuse_other_than_text(head, url)

    def can_split(self, url: str) -> bool:
        return not (codec_of(url) or self._stream_encoding)

    def records(self, batch: pa.RecordBatch) -> list[Any]:
        return decode(batch.column(0))

    def read(self, split: SplitFile) -> Iterator[pa.RecordBatch]:
        try:
            if self.can_split(split.name):
                yield from self._batches(split, split.readinto, split.end)
            else:
                with whole_stream(split, self._stream_encoding) as read_into:
                    yield from self._batches(split, read_into, sys.maxsize)
        except RecordTooLong as error:
            raise MpilocError(
                f"{split.name}: the {self.record_name} at byte {error.offset} is longer than "
                f"{format_size(self.max_record)}; raise the limit with --max-record (max_record= in Python)"
            ) from None
        except UnicodeError as error:
            raise MpilocError(
                f"{split.name} is not {self.encoding}, after byte {split.batch_offset}: {error}"
            ) from None

    def _batches(self, split: SplitFile, read_into: ReadInto, end: int) -> Iterator[pa.RecordBatch]:
        at_head = split.start == 0

        def read_checking_head(buffer: memoryview) -> int:
            nonlocal at_head
            count = read_into(buffer)
            if at_head:
                at_head = False
                self.check_head(bytes(buffer[: min(count, 512)]), split.name)
            return count

        for offset, text in whole_records(
            read_checking_head, split.start, end, self.delimiter, self.max_record, self.chunk_bytes
        ):
            if offset == 0 and bytes(text[:3]) == codecs.BOM_UTF8:
                offset, text = 3, text[3:]
            split.batch_offset = offset
            if self.encoding and not self._stream_encoding:
                text = memoryview(str(text, self.encoding).encode())
            yield self.parse(text, split)


class Lines(DelimitedText):
    """Lines without their LF, CRLF or CR: in batches the binary column `line`, and as records `str`."""

    delimiter = re.compile(rb"\n|\r(?=[^\n])")
    record_name = "line"

    def parse(self, text: memoryview, split: SplitFile) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays([split_lines(text)], ["line"])


class Passages(DelimitedText):
    """Text as it is, in the binary column `text`, cut only at ASCII white space.

    The quickest input for a job on words: it copies nothing, and needs no line breaks.
    """

    delimiter = re.compile(rb"\s")
    record_name = "word"
    # Counting sweeps the cache anyway, so fewer batches gain more than smaller ones.
    chunk_bytes = MIB

    def parse(self, text: memoryview, split: SplitFile) -> pa.RecordBatch:
        offsets = memoryview(array("i", [0, len(text)]).tobytes())
        return pa.RecordBatch.from_arrays([binary_array((offsets, text))], ["text"])
