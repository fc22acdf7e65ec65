"""Text, as lines or as passages."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import pyarrow as pa

from mpiloc.formats.base import Format, PathLike
from mpiloc.formats.delimited import CHUNK_BYTES, LINE_BREAK, Delimiter
from mpiloc.formats.runs import DEFAULT_MAX_RECORD, TextReader, with_codec
from mpiloc.formats.split_file import SplitFile, look_into
from mpiloc.kernels.columns import single_row
from mpiloc.kernels.packed import decode
from mpiloc.kernels.text import split_lines
from mpiloc.sizes import MIB
from mpiloc.storage import StoredFile

# Rank 0 looks for the codec of a file of this size, so that the plan can allow for it. Smaller ones may be too many.
SURVEYED_BYTES = 4 * MIB


class DelimitedText(Format):
    """Without an encoding the bytes pass as they are; with one, they are checked and turned into UTF-8."""

    delimiter: ClassVar[Delimiter]
    record_name: ClassVar[str]
    chunk_bytes: ClassVar[int] = CHUNK_BYTES

    def __init__(
        self, *paths: PathLike, encoding: str | None = None, max_record: int | str = DEFAULT_MAX_RECORD
    ) -> None:
        super().__init__(*paths)
        self._reader = TextReader(self.delimiter, self.record_name, encoding=encoding, max_record=max_record)
        self.encoding = self._reader.encoding
        self.max_record = self._reader.max_record

    @abstractmethod
    def parse(self, text: memoryview, split: SplitFile) -> pa.RecordBatch:
        """Turn a run of whole records into a batch."""

    def check_head(self, head: bytes, url: str) -> None:
        """Refuse a file by its first bytes."""
        self._reader.check_head(head, url)

    def survey(self, files: Sequence[StoredFile]) -> tuple[Sequence[StoredFile], Any]:
        large = [file for file in files if file.size >= SURVEYED_BYTES]
        found = dict(zip(large, look_into(large, with_codec), strict=True))
        return [found.get(file, file) for file in files], None

    def is_splittable(self, file: StoredFile) -> bool:
        return self._reader.is_splittable(file)

    def records(self, batch: pa.RecordBatch) -> list[Any]:
        return decode(batch.column(0))

    def runs(self, split: SplitFile) -> Iterator[memoryview]:
        """Give the split's whole records, as they stand in the file's text."""
        return self._reader.runs(split, split.start, split.end, self.chunk_bytes, self.check_head)

    def read(self, split: SplitFile) -> Iterator[pa.RecordBatch]:
        for text in self.runs(split):
            yield self.parse(text, split)


class Lines(DelimitedText):
    """Lines without their LF, CRLF or CR, or `delimiter`: in batches the binary column `line`, as records `str`.

    Compressed files are decompressed. The job raises MpilocError for a line longer than `max_record`, for binary or
    damaged data, and for text that is not in `encoding`, if one is given.
    """

    delimiter = LINE_BREAK
    record_name = "line"

    def __init__(
        self,
        *paths: PathLike,
        delimiter: str | bytes | None = None,
        encoding: str | None = None,
        max_record: int | str = DEFAULT_MAX_RECORD,
    ) -> None:
        super().__init__(*paths, encoding=encoding, max_record=max_record)
        self._ending = delimiter.encode() if isinstance(delimiter, str) else delimiter
        if self._ending is not None:
            self._reader = TextReader(
                Delimiter.of(self._ending),
                encoding=encoding,
                max_record=max_record,
                # From the digits on, an ASCII byte may be the second half of a character in Shift JIS and its kin.
                decodes_first=max(self._ending) >= ord("0"),
            )

    def parse(self, text: memoryview, split: SplitFile) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays([split_lines(text, self._ending)], ["line"])


class Passages(DelimitedText):
    """Text as it is, in the binary column `text`, cut only at ASCII white space.

    The quickest input for a job on words: it copies nothing, and needs no line breaks. It fails as `lines` does.
    """

    delimiter = Delimiter(re.compile(rb"\s"))
    record_name = "word"
    # Counting sweeps the cache anyway, so fewer batches gain more than smaller ones.
    chunk_bytes = MIB

    def parse(self, text: memoryview, split: SplitFile) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays([single_row(text)], ["text"])
