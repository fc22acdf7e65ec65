"""What a format is."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from mpiloc.formats.delimited import CHUNK_BYTES, Delimiter
from mpiloc.formats.runs import DEFAULT_MAX_RECORD, TextReader
from mpiloc.formats.split_file import SplitFile
from mpiloc.kernels.python_values import python_dicts, python_values
from mpiloc.storage import StoredFile

PathLike = str | os.PathLike[str]

# For the rest of a row group or a stripe it is not worth narrowing the choice of its host.
NEARLY_ALL = 15 / 16
# But a small one hardly unbalances a plan, and the few columns that are read may lie just at the edge.
SMALL_SHARE_OF_BLOCK = 1 / 8


@dataclass(frozen=True, eq=False)
class WideFile(StoredFile):
    """A survey may give this for a file each of whose splits costs much, so that the plan does not cut it finely."""

    least_split: int = 0


def straddling(file: StoredFile, extents: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Give those that should be read on a host which holds all of their blocks."""
    for start, end in extents:
        blocks = file.blocks_within(start, end) or ()
        shares = [min(end, block.offset + block.length) - max(start, block.offset) for block in blocks]
        if len(shares) < 2:
            continue
        is_small = end - start <= SMALL_SHARE_OF_BLOCK * max(block.length for block in blocks)
        if is_small or max(shares) < NEARLY_ALL * (end - start):
            yield start, end


class Format(ABC):
    """Files, directories or globs, and the way to read them. Subclass it for a format of your own.

    Raises ValueError without a path. The job raises FileNotFoundError for a path that names no file.
    """

    def __init__(self, *paths: PathLike) -> None:
        if not paths:
            raise ValueError("an input needs at least one path")
        self.paths = paths

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # Nothing would call it, and a file that it means to keep whole would be cut.
        if hasattr(cls, "can_split"):
            raise TypeError(f"{cls.__name__} must define is_splittable(file) in place of can_split(url)")

    def check(self, file: StoredFile) -> None:  # noqa: B027
        """Refuse a file by its name or size, before the job starts: raise MpilocError."""

    def survey(self, files: Sequence[StoredFile]) -> tuple[Sequence[StoredFile], Any]:
        """Look over the whole input on rank 0, before the job starts. An error is raised on all the ranks.

        Give the files to read, and a value that can be pickled, which each split then has as `survey`.
        """
        return files, None

    def is_splittable(self, file: StoredFile) -> bool:
        """Whether several ranks can share this file. If not, one rank gets it as a single split."""
        return True

    def text(
        self, split: SplitFile, delimiter: bytes = b"\n", max_record: int | str = DEFAULT_MAX_RECORD
    ) -> Iterator[memoryview]:
        """For `read`: give the split's own records, decompressed, in runs of whole ones with their delimiters.

        Raise MpilocError for a record that is too long, or damaged data.
        """
        reader = TextReader(Delimiter.of(delimiter), max_record=max_record)
        return reader.raw_runs(split, split.start, split.end, CHUNK_BYTES, lambda head, url: None)

    def records(self, batch: pa.RecordBatch) -> list[Any]:
        """Give what a per-record map takes: the values of a single column, or else a dict for each row."""
        return python_values(batch.column(0)) if batch.num_columns == 1 else python_dicts(batch)

    @abstractmethod
    def read(self, split: SplitFile) -> Iterator[pa.RecordBatch]:
        """Give the split's records. However a file is cut, each of its records must come from exactly one split."""
