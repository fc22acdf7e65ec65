"""Text, as lines or as passages."""

import codecs
import re
from abc import abstractmethod
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import IO, Any, ClassVar, cast

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.base import DEFAULT_MAX_RECORD, Format, PathLike
from mpiloc.formats.bgzf import ends_as_bgzf
from mpiloc.formats.codecs import codec_named_by
from mpiloc.formats.delimited import CHUNK_BYTES
from mpiloc.formats.encodings import encoding_named, keeps_ascii, refuse_binary, refuse_known_formats
from mpiloc.formats.runs import record_runs
from mpiloc.formats.split_file import SplitFile, look_into
from mpiloc.kernels.columns import binary_array
from mpiloc.kernels.packed import decode
from mpiloc.kernels.text import split_lines
from mpiloc.sizes import GIB, MIB, parse_size
from mpiloc.storage import StoredFile

# Rank 0 looks for the codec of a file of this size, so that the plan can allow for it. Smaller ones may be too many.
SURVEYED_BYTES = 4 * MIB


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
        refuse_known_formats(head, url)
        if not self.encoding:
            refuse_binary(head, url)

    def survey(self, files: Sequence[StoredFile]) -> tuple[Sequence[StoredFile], Any]:
        large = [file for file in files if file.size >= SURVEYED_BYTES]
        found = dict(zip(large, look_into(large, _with_codec), strict=True))
        return [found.get(file, file) for file in files], None

    def can_split(self, url: str) -> bool:
        return not (codec_named_by(url) or self._stream_encoding)

    def is_splittable(self, file: StoredFile) -> bool:
        if not file.codec:
            return self.can_split(file.url)
        # A subclass may have reasons of its own to keep a file whole.
        return file.codec == "bgzf" and not self._stream_encoding and type(self).can_split is DelimitedText.can_split

    def records(self, batch: pa.RecordBatch) -> list[Any]:
        return decode(batch.column(0))

    def read(self, split: SplitFile) -> Iterator[pa.RecordBatch]:
        runs = record_runs(
            split,
            self.delimiter,
            self.max_record,
            self.chunk_bytes,
            record_name=self.record_name,
            encoding=self._stream_encoding,
            check_head=partial(self.check_head, url=split.name),
        )
        try:
            for text in runs:
                if split.batch_offset == 0 and bytes(text[:3]) == codecs.BOM_UTF8:
                    split.batch_offset, text = 3, text[3:]
                if self.encoding and not self._stream_encoding:
                    text = memoryview(str(text, self.encoding).encode())
                yield self.parse(text, split)
        except UnicodeError as error:
            raise MpilocError(
                f"{split.name} is not {self.encoding}, after byte {split.batch_offset}: {error}"
            ) from None


def _with_codec(split: SplitFile) -> StoredFile:
    # A block that cannot be read is for its own reader to report.
    with suppress(OSError):
        is_only_gzip = split.codec == "bgzf" and not ends_as_bgzf(cast(IO[bytes], split), split.size)
        return replace(split.stored, codec="gzip" if is_only_gzip else split.codec)
    return split.stored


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
