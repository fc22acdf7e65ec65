"""Streams of Arrow batches: their sizes, their bytes on the wire, and their rows as Python sees them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.kernels.packed import PACKED, to_python

# Python's objects take several times the room of a column.
ROWS_IN_PYTHON = 1 << 14

_ONE_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


def joined(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)


def coalesce(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """Join small batches that follow each other, up to about `size` bytes."""
    waiting: list[pa.RecordBatch] = []
    held = 0
    for batch in batches:
        # A batch costs some memory even when it is empty.
        cost = batch.get_total_buffer_size() + 1024
        if waiting and (held + cost > size or batch.schema != waiting[0].schema):
            yield joined(waiting)
            waiting, held = [], 0
        waiting.append(batch)
        held += cost
    if waiting:
        yield joined(waiting)


def rows_in(size: int, *batches: pa.RecordBatch) -> int:
    """How many of the batches' rows make about `size` bytes."""
    return max(1, int(size * sum(map(len, batches)) // max(1, sum(batch.nbytes for batch in batches))))


def sliced(batch: pa.RecordBatch, rows: int) -> Iterator[pa.RecordBatch]:
    return (batch.slice(start, rows) for start in range(0, len(batch), rows))


def to_frame(batch: pa.RecordBatch, compression: str | None = None) -> pa.Buffer:
    """A frame is a whole Arrow IPC stream, so it can be read alone, and frames can be laid end to end."""
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def from_frames(frames: pa.Buffer | pa.NativeFile, size: int) -> Iterator[pa.RecordBatch]:
    stream = pa.BufferReader(frames) if isinstance(frames, pa.Buffer) else frames
    while stream.tell() < size:
        yield from pa.ipc.open_stream(stream, options=_ONE_THREAD)


def python_rows(columns: Sequence[pa.Array]) -> list[Any]:
    """Give the values of a single column, or else a tuple for each row."""
    return to_python(columns[0]) if len(columns) == 1 else list(zip(*map(to_python, columns), strict=True))


def unpacked(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Give the columns of Python values the Arrow types that those values have."""
    columns = [_typed(to_python(column)) if column.type == PACKED else column for column in batch.columns]
    return pa.RecordBatch.from_arrays(columns, batch.schema.names)


def _typed(values: list[Any]) -> pa.Array:
    """Tuples of one length become a struct with the fields 0, 1 and so on; lists and other tuples become lists."""
    if values and all(type(value) is tuple and len(value) == len(values[0]) > 0 for value in values):
        fields = [_typed(list(field)) for field in zip(*values, strict=True)]
        return pa.StructArray.from_arrays(fields, [str(number) for number in range(len(fields))])
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise MpilocError(f"these values do not fit one Arrow column, as JSON Lines would: {error}") from None
