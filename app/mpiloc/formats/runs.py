"""A split's text as runs of whole records, whatever the file's codec."""

import io
import re
import sys
from collections.abc import Callable, Iterator
from typing import IO, Any, cast

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.bgzf import BgzfSplit
from mpiloc.formats.codecs import Decompressed, Pieces
from mpiloc.formats.delimited import ReadInto, RecordTooLong, whole_records
from mpiloc.formats.encodings import HEAD_BYTES
from mpiloc.formats.split_file import SplitFile
from mpiloc.sizes import KIB, format_size


def record_runs(
    split: SplitFile,
    delimiter: re.Pattern[bytes],
    longest: int,
    chunk: int,
    *,
    record_name: str = "record",
    encoding: str | None = None,
    check_head: Callable[[bytes], None] = lambda _: None,
) -> Iterator[memoryview]:
    """Give runs of about `chunk` bytes, and keep the split's `batch_offset` at the start of each.

    With an `encoding`, the file is turned into UTF-8 from its start. `check_head` gets the text's first bytes.
    """
    read_into, start, end = _text_of(split, encoding)
    at_head = start == 0

    def read_checking_head(buffer: memoryview) -> int:
        nonlocal at_head
        count = read_into(buffer)
        if at_head:
            at_head = False
            check_head(bytes(buffer[: min(count, HEAD_BYTES)]))
        return count

    try:
        for split.batch_offset, text in whole_records(read_checking_head, start, end, delimiter, longest, chunk):
            yield text
    except RecordTooLong as error:
        raise MpilocError(
            f"{split.name}: the {record_name} at byte {error.offset} is longer than "
            f"{format_size(longest)}; raise the limit with --max-record (max_record= in Python)"
        ) from None


def _text_of(split: SplitFile, encoding: str | None) -> tuple[ReadInto, int, int]:
    """Give a stream, and the range that the split has in it."""
    codec, file = split.codec, cast(IO[bytes], split)
    if not (codec or encoding):
        return split.readinto, split.start, split.end
    if codec == "bgzf" and not encoding and split.end - split.start < split.size:
        members = BgzfSplit(file, split.start, split.end)
        # Like BGZF's own virtual offsets, these rise through the file without anyone knowing the text's.
        start = split.start << 16
        return Pieces(members.pieces()).readinto, start, start + members.length
    if split.start:
        # A small file may have been cut before anyone looked into it. Its first split reads it all.
        return io.BytesIO().readinto, split.start, split.start
    split.claim(0, split.size)
    stream: Any = Decompressed(split, codec, split.name) if codec else split
    if encoding:
        stream = pa.transcoding_input_stream(pa.input_stream(stream, buffer_size=256 * KIB), encoding, "utf-8")
    return stream.readinto, 0, sys.maxsize
