"""Small files, each as one row."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.split_file import SplitFile
from mpiloc.formats.tables.base import TableFormat
from mpiloc.formats.tables.table import Contents, Table
from mpiloc.kernels.columns import binary_column
from mpiloc.sizes import GIB, format_size
from mpiloc.storage import StoredFile

LARGEST_FILE = 1 * GIB
_SCHEMA = pa.schema({"path": pa.string(), "content": pa.binary()})


class WholeFiles(TableFormat):
    """A table with a row for each file, such as an image or a document: its `path`, and its bytes as `content`.

    Directories named `column=value` add columns, and `columns` and `filter` are as for `parquet`. The job raises
    MpilocError for a file of over 1 GiB.
    """

    library = "pyarrow"

    def check(self, file: StoredFile) -> None:
        if file.size > LARGEST_FILE:
            raise MpilocError(f"{file.url} has {format_size(file.size)}, and files() takes at most 1 GiB as one row")
        if file.url.encode(errors="replace").decode() != file.url:
            raise MpilocError(f"the name {file.url!a} is not UTF-8, and so cannot be a value of the column 'path'")

    def is_splittable(self, file: StoredFile) -> bool:
        return False

    def _count_unread(self, split: SplitFile) -> int | None:
        return 1

    def _with_rows(self, files: Sequence[StoredFile]) -> Sequence[StoredFile]:
        return files

    def _look_over(self, files: Sequence[StoredFile]) -> tuple[Sequence[StoredFile], Contents]:
        """Work is shared out by the byte, so an empty file is given one, which is never read."""
        empty = {file.url: None for file in files if not file.size}
        return [file if file.size else _with_one_byte(file) for file in files], Contents([_SCHEMA], empty)

    def _stored_batches(self, split: SplitFile, table: Table, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        is_read = "content" in names and split.name not in table.details
        content = binary_column([split.read(split.size) if is_read else b""])
        yield pa.RecordBatch.from_arrays(
            [binary_column([split.name.encode()]).view(pa.string()), content], schema=_SCHEMA
        )


def _with_one_byte(file: StoredFile) -> StoredFile:
    return replace(file, size=1, blocks=None, block_ids=None, version=file.version._replace(content_id=""))
