"""Words and lines."""

import pyarrow as pa

import _mpiloc_native as native
from mpiloc.kernels.columns import WITH_VIEWS, as_column, binary_array


def split_words(text: pa.Array) -> pa.Array:
    """Give the runs of bytes between ASCII white space in all rows, as one binary view. Not collective.

    Raises ValueError for a null.
    """
    column = as_column(text)
    if column.layout == WITH_VIEWS:
        column = as_column(text.cast(pa.binary()))
    views = native.split_words(column)
    buffers = [None, pa.py_buffer(views), column.data or pa.py_buffer(b"")]
    return pa.Array.from_buffers(pa.binary_view(), len(views) // 16, buffers)


def join_lines(lines: pa.Array) -> bytes:
    """Give the rows, each with a line feed after it."""
    return native.join_lines(as_column(lines))


def split_lines(text: bytes | memoryview, delimiter: bytes | None = None) -> pa.Array:
    """Give the lines without their delimiter, which by default is LF, CRLF or CR."""
    return binary_array(native.split_lines(text) if delimiter is None else native.split_at(text, delimiter))


def with_line_feeds(text: memoryview) -> bytes | memoryview:
    """Give the lines with a line feed after each, in the place of CRLF or CR."""
    is_ready = bytes(text[-1:]) == b"\n" and not native.has_carriage_return(text)
    return text if is_ready else join_lines(split_lines(text))


def first_fields(lines: pa.Array) -> pa.Array:
    """Give each line up to its first tab."""
    return binary_array(native.first_fields(as_column(lines)))
