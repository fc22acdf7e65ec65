"""A file's text as runs of whole records, whatever its codec and its encoding."""

import codecs
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any, cast

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.bgzf import BgzfSplit
from mpiloc.formats.codecs import ChunkStream, Decompressed, borrowed, codec_named_by
from mpiloc.formats.delimited import CHUNK_BYTES, Delimiter, ReadInto, RecordTooLong, whole_records
from mpiloc.formats.encodings import HEAD_BYTES, encoding_named, keeps_ascii, refuse_binary, refuse_known_formats
from mpiloc.formats.split_file import SplitFile
from mpiloc.sizes import GIB, KIB, MIB, format_size, parse_size
from mpiloc.storage import StoredFile

DEFAULT_MAX_RECORD = 64 * MIB


class TextReader:
    """Without an encoding the bytes pass as they are; with one, they are checked and turned into UTF-8.

    `decodes_first` is for a delimiter that cannot be found in the encoded bytes.
    """

    def __init__(
        self,
        delimiter: Delimiter,
        record_name: str = "record",
        *,
        encoding: str | None = None,
        max_record: int | str = DEFAULT_MAX_RECORD,
        decodes_first: bool = False,
    ) -> None:
        self._delimiter = delimiter
        self._record_name = record_name
        self.max_record = parse_size(max_record)
        if not 0 < self.max_record <= GIB:
            raise MpilocError("the limit on a record's length must lie between 1 byte and 1GiB")
        self.encoding = None if encoding is None else encoding_named(encoding)
        self._stream_encoding = (
            self.encoding if self.encoding and (decodes_first or not keeps_ascii(self.encoding)) else None
        )

    def is_splittable(self, file: StoredFile) -> bool:
        codec = file.codec or codec_named_by(file.url)
        return codec in (None, "bgzf") and not self._stream_encoding

    def check_head(self, head: bytes, url: str) -> None:
        """Refuse a file whose first bytes are not text."""
        refuse_known_formats(head, url)
        if not self.encoding:
            refuse_binary(head, url)

    def runs(
        self,
        split: SplitFile,
        start: int,
        end: int,
        chunk: int = CHUNK_BYTES,
        check_head: Callable[[bytes, str], None] | None = None,
    ) -> Iterator[memoryview]:
        """Give runs of the records that a split from `start` to `end` would own, less a byte order mark."""
        try:
            for text in self.raw_runs(split, start, end, chunk, check_head or self.check_head):
                if split.batch_offset == 0 and bytes(text[:3]) == codecs.BOM_UTF8:
                    split.batch_offset = 3
                    text = text[3:]
                if self.encoding and not self._stream_encoding:
                    text = memoryview(str(text, self.encoding).encode())
                yield text
        except UnicodeError as error:
            raise MpilocError(
                f"{split.name} is not {self.encoding}, after byte {split.batch_offset}: {error}"
            ) from None

    def raw_runs(
        self, split: SplitFile, start: int, end: int, chunk: int, check_head: Callable[[bytes, str], None]
    ) -> Iterator[memoryview]:
        """It keeps the split's `batch_offset` at the start of each run."""
        read_into, start, end = self._stream(split, start, end)
        at_head = start == 0

        def read_checking_head(buffer: memoryview) -> int:
            nonlocal at_head
            count = read_into(buffer)
            if at_head:
                at_head = False
                check_head(bytes(buffer[: min(count, HEAD_BYTES)]), split.name)
            return count

        try:
            runs = whole_records(read_checking_head, start, end, self._delimiter, self.max_record, chunk)
            for split.batch_offset, text in runs:
                yield text
        except RecordTooLong as error:
            place = place_in(split, error.offset)
            raise MpilocError(f"{split.name}: the {self._record_name} at {place} {self.too_long}") from None

    @property
    def too_long(self) -> str:
        return (
            f"is longer than {format_size(self.max_record)}; raise the limit with --max-record (max_record= in Python)"
        )

    def _stream(self, split: SplitFile, start: int, end: int) -> tuple[ReadInto, int, int]:
        """Give a stream, and the range that the split has in it."""
        codec = split.codec
        encoding = self._stream_encoding
        split.seek(start)
        if not (codec or encoding):
            return split.readinto, start, end
        if codec == "bgzf" and not encoding and end - start < split.size:
            members = BgzfSplit(cast(IO[bytes], split), start, end)
            # Like BGZF's own virtual offsets, these rise through the file without anyone knowing the text's.
            return ChunkStream(members.pieces()).readinto, start << 16, (start << 16) + members.length
        if start:
            # A small file may have been cut before anyone looked into it. Its first split reads it all.
            return io.BytesIO().readinto, start, start
        split.claim(0, split.size)
        stream: Any = Decompressed(split, codec, split.name) if codec else borrowed(split)
        if encoding:
            stream = pa.transcoding_input_stream(pa.input_stream(stream, buffer_size=256 * KIB), encoding, "utf-8")
        return stream.readinto, 0, sys.maxsize


def place_in(split: SplitFile, offset: int) -> str:
    """Say where an offset such as `batch_offset` lies."""
    if split.codec == "bgzf" and offset >= split.start << 16 > 0:
        return f"byte {offset - (split.start << 16)} of the text in the BGZF blocks from byte {split.start} on"
    return f"byte {offset}{' of the decompressed text' * bool(split.codec)}"


def with_codec(split: SplitFile) -> StoredFile:
    """For a survey: give the file with its codec, so that the plan can allow for it."""
    # A block that cannot be read is for its own reader to report.
    with suppress(OSError):
        return replace(split.stored, codec=split.codec)
    return split.stored
