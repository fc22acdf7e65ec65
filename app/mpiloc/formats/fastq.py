"""Sequencing reads in FASTQ."""

import codecs
import re
from typing import Any, NamedTuple

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.delimited import Delimiter
from mpiloc.formats.runs import place_in
from mpiloc.formats.split_file import SplitFile
from mpiloc.formats.text import DelimitedText
from mpiloc.kernels.fastq import NotFastq, split_fastq
from mpiloc.kernels.packed import decode
from mpiloc.sizes import MIB

_TEXT = rb"[^\r\n]*+"
_BREAK = rb"(?>\r\n|[\r\n])"
_WRAPPED = re.compile(rb"@%s%s%s%s[A-Za-z]" % (_TEXT, _BREAK, _TEXT, _BREAK))


class FastqRecord(NamedTuple):
    id: str
    description: str
    sequence: str
    quality: str


class Fastq(DelimitedText):
    """In batches the binary columns `id`, `description`, `sequence` and `quality`; as records, named tuples of `str`.

    A read has four lines. The job raises MpilocError, with the file and the offset, for one that is cut short.
    """

    # A quality line may begin with @ too, but two lines after it comes a sequence, and never a +.
    delimiter = Delimiter(
        re.compile(rb"[\r\n](?=@%s%s%s%s\+)" % (_TEXT, _BREAK, _TEXT, _BREAK)),
        undecided=re.compile(rb"[\r\n](?:@%s(?:%s%s%s?)?)?\Z" % (_TEXT, _BREAK, _TEXT, _BREAK)),
    )
    record_name = "read"
    chunk_bytes = 2 * MIB

    def check_head(self, head: bytes, url: str) -> None:
        super().check_head(head, url)
        text = head.removeprefix(codecs.BOM_UTF8).lstrip()
        if text[:1] not in b"@":
            raise MpilocError(f"{url} is not FASTQ: it does not begin with '@'")
        if _WRAPPED.match(text):
            raise MpilocError(f"{url} is not FASTQ of four lines a read: its third line has no '+'; join wrapped lines")

    def parse(self, text: memoryview, split: SplitFile) -> pa.RecordBatch:
        try:
            return pa.RecordBatch.from_arrays(split_fastq(text), list(FastqRecord._fields))
        except NotFastq as fault:
            header = bytes(text[fault.offset : fault.offset + 60]).splitlines()[0].decode(errors="replace")
            place = place_in(split, split.batch_offset + fault.offset)
            raise MpilocError(f"{split.name}: the read {header!r} at {place} {fault.problem}") from None

    def records(self, batch: pa.RecordBatch) -> list[Any]:
        return list(map(FastqRecord, *map(decode, batch.columns)))
