"""The forms in which a result is written."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import pyarrow as pa

from mpiloc.formats.base import PathLike
from mpiloc.kernels.tsv import format_tsv
from mpiloc.storage import Writer


class FileSink(ABC):
    """A directory with one part from each rank."""

    def __init__(self, path: PathLike) -> None:
        self.path = path

    @abstractmethod
    def write(self, batches: Iterable[pa.RecordBatch], part: Writer) -> None:
        """Write one rank's rows."""


class Tsv(FileSink):
    """Tab-separated lines, with no header and no quoting."""

    def write(self, batches: Iterable[pa.RecordBatch], part: Writer) -> None:
        for batch in batches:
            part.write(format_tsv(batch.columns))
