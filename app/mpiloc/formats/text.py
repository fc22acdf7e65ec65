"""Text, as lines or as passages."""

import codecs
import re
from abc import abstractmethod
from array import array
from collections.abc import Iterator
from typing import ClassVar

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.base import Format, PathLike, SplitFile
from mpiloc.formats.delimited import RecordTooLong, whole_records
from mpiloc.kernels.columns import binary_array
from mpiloc.kernels.text import split_lines
from mpiloc.sizes import GIB, MIB, format_size, parse_size

DEFAULT_MAX_RECORD = 64 * MIB


class DelimitedText(Format):
    delimiter: ClassVar[re.Pattern[bytes]]
    record_name: ClassVar[str]

    def __init__(self, *paths: PathLike, max_record: int | str = DEFAULT_MAX_RECORD) -> None:
        super().__init__(*paths)
        self.max_record = parse_size(max_record)
        if not 0 < self.max_record <= GIB:
            raise MpilocError("the limit on a record's length must lie between 1 byte and 1GiB")

    @abstractmethod
    def parse(self, text: memoryview, split: SplitFile) -> pa.RecordBatch:
        """Turn a run of whole records into a batch."""

    def read(self, split: SplitFile) -> Iterator[pa.RecordBatch]:
        try:
            for offset, text in whole_records(split.readinto, split.start, split.end, self.delimiter, self.max_record):
                split.batch_offset = offset
                yield self.parse(text[3:] if offset == 0 and bytes(text[:3]) == codecs.BOM_UTF8 else text, split)
        except RecordTooLong as error:
            raise MpilocError(
                f"{split.name}: the {self.record_name} at byte {error.offset} is longer than "
                f"{format_size(self.max_record)}; raise the limit with --max-record (max_record= in Python)"
            ) from None


class Lines(DelimitedText):
    """Lines without their LF or CRLF, in the binary column `line`."""

    delimiter = re.compile(rb"\n")
    record_name = "line"

    def parse(self, text: memoryview, split: SplitFile) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays([split_lines(text)], ["line"])


class Passages(DelimitedText):
    """Text as it is, in the binary column `text`, cut only at ASCII white space.

    The quickest input for a job on words: it copies nothing, and needs no line breaks.
    """

    delimiter = re.compile(rb"\s")
    record_name = "word"

    def parse(self, text: memoryview, split: SplitFile) -> pa.RecordBatch:
        offsets = memoryview(array("i", [0, len(text)]).tobytes())
        return pa.RecordBatch.from_arrays([binary_array((offsets, text))], ["text"])
