"""Tab-separated text."""

from collections.abc import Sequence

import _mpiloc_native as native
import pyarrow as pa

from mpiloc.kernels.columns import as_column


def format_tsv(columns: Sequence[pa.Array]) -> memoryview:
    """Join int64, binary and string columns into lines. A tab or line feed in a field is a ValueError."""
    text: memoryview = native.format_tsv([(column.type == pa.int64(), as_column(column)) for column in columns])
    return text
