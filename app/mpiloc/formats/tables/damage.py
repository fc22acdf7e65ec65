"""Names the file and its format in the errors of a reader of binary tables."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.split_file import SplitFile


class DamagedError(Exception):
    """The message goes on from "cannot be read as"."""


@contextmanager
def read_as(title: str, split: SplitFile) -> Iterator[None]:
    """An error of the file system has its file's name already, and stays as it is."""
    try:
        yield
    except (pa.ArrowException, OSError, DamagedError) as error:
        if getattr(error, "filename", None):
            raise
        raise MpilocError(f"{split.name} cannot be read as {title}: {error}") from None
