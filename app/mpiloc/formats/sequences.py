"""FASTA and FASTQ as one input."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.base import Format, PathLike
from mpiloc.formats.delimited import Delimiter
from mpiloc.formats.fasta import Fasta, FastaRecord
from mpiloc.formats.fastq import Fastq
from mpiloc.formats.runs import DEFAULT_MAX_RECORD, TextReader, with_codec
from mpiloc.formats.split_file import SplitFile, look_into
from mpiloc.sizes import KIB
from mpiloc.storage import StoredFile


class Sequences(Format):
    """Reads each file as `fastq` or as `fasta`, by its first character, and gives what `fasta` gives.

    The job raises MpilocError for a file that is neither.
    """

    def __init__(
        self, *paths: PathLike, encoding: str | None = None, max_record: int | str = DEFAULT_MAX_RECORD
    ) -> None:
        super().__init__(*paths)
        self._fasta, self._fastq = (kind(*paths, encoding=encoding, max_record=max_record) for kind in (Fasta, Fastq))
        # It cuts after any whole character, since a line may be a chromosome.
        self._heads = TextReader(Delimiter(re.compile(rb"[\0-\x7f]")), encoding=encoding)

    def survey(self, files: Sequence[StoredFile]) -> tuple[Sequence[StoredFile], frozenset[str]]:
        """Give the URLs of the FASTQ files."""
        found = look_into([file for file in files if file.size], self._look)
        return [file for file, _ in found], frozenset(file.url for file, is_fastq in found if is_fastq)

    def is_splittable(self, file: StoredFile) -> bool:
        return self._fasta.is_splittable(file)

    def records(self, batch: pa.RecordBatch) -> list[Any]:
        return self._fasta.records(batch)

    def read(self, split: SplitFile) -> Iterator[pa.RecordBatch]:
        for batch in (self._fastq if split.name in split.survey else self._fasta).read(split):
            yield batch.select(FastaRecord._fields)

    def _look(self, split: SplitFile) -> tuple[StoredFile, bool]:
        split.stored = with_codec(split)
        heads = (bytes(text).lstrip() for text in self._heads.runs(split, 0, split.size, 4 * KIB))
        first = next(filter(None, heads), b"")[:1]
        if first not in b"@>;#":
            raise MpilocError(f"{split.name} is neither FASTA nor FASTQ: it begins with neither '>' nor '@'")
        return split.stored, first == b"@"
