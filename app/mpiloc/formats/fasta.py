"""Sequences in FASTA."""

import codecs
import re
from typing import Any, NamedTuple

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.delimited import Delimiter
from mpiloc.formats.runs import place_in
from mpiloc.formats.split_file import SplitFile
from mpiloc.formats.text import DelimitedText
from mpiloc.kernels.fasta import NotFasta, split_fasta
from mpiloc.kernels.packed import decode
from mpiloc.sizes import MIB

_COMMENTS = re.compile(rb"^(?:\s|[;#][^\r\n]*)*+")


class FastaRecord(NamedTuple):
    id: str
    description: str
    sequence: str


class Fasta(DelimitedText):
    """In batches the binary columns `id`, `description` and `sequence`; as records, named tuples of `str`.

    The job raises MpilocError for text before the first record, for a byte that cannot be in a sequence, and as for
    `lines`.
    """

    delimiter = Delimiter(re.compile(rb"[\n\r](?=>)"))
    record_name = "sequence"
    # Matching is so quick that the cost of each batch in Python counts for more than the cache.
    chunk_bytes = 2 * MIB

    def check_head(self, head: bytes, url: str) -> None:
        super().check_head(head, url)
        first = _COMMENTS.sub(b"", head.removeprefix(codecs.BOM_UTF8))[:1]
        if first not in b">":
            raise MpilocError(
                f"{url} is not FASTA: it does not begin with '>'{', but as FASTQ does' * (first == b'@')}"
            )

    def parse(self, text: memoryview, split: SplitFile) -> pa.RecordBatch:
        try:
            return pa.RecordBatch.from_arrays(split_fasta(text), list(FastaRecord._fields))
        except NotFasta as fault:
            found = bytes(text[fault.offset : fault.offset + 20])
            raise MpilocError(
                f"{split.name} is not FASTA: {found!r} at {place_in(split, split.batch_offset + fault.offset)} is no "
                "part of a sequence, and a header needs '>' at the start of a line"
            ) from None

    def records(self, batch: pa.RecordBatch) -> list[Any]:
        return list(map(FastaRecord, *map(decode, batch.columns)))
