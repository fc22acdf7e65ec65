"""Streams of Arrow batches: their sizes, their bytes on the wire, and their rows as Python sees them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.types import type_without_views, with_leaves
from mpiloc.kernels.packed import PACKED, to_python
from mpiloc.kernels.python_values import python_values
from mpiloc.kernels.row_sizes import RowSizes, cuts, has_even_rows, row_sizes
from mpiloc.kernels.schema_cache import per_schema
from mpiloc.sizes import KIB, MIB

# Python's objects take several times the room of a column.
ROWS_IN_PYTHON = 1 << 14
BYTES_IN_PYTHON = 4 * MIB

Batches = Iterator[pa.RecordBatch]
Mapper = Callable[[pa.RecordBatch], Batches]
Step = Callable[[Batches], Batches]

_DECIMALS = b"mpiloc.decimals"
_ONE_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


def mapped(mapper: Mapper, batches: Iterable[pa.RecordBatch]) -> Batches:
    for batch in batches:
        yield from mapper(batch)


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, kind) for kind in schema.types], schema=schema)


def by_null_key(batch: pa.RecordBatch) -> Iterator[tuple[bool, pa.RecordBatch]]:
    """Give True and the rows whose first column is null, and False and the others, where there are such."""
    keys = batch.column(0)
    if 0 < keys.null_count < len(keys):
        yield True, batch.filter(keys.is_null())
        yield False, batch.filter(keys.is_valid())
    elif len(keys):
        yield keys.null_count > 0, batch


def footprint(batch: pa.RecordBatch) -> int:
    """The memory that a batch holds on to: for a slice all of its parent's, and some even when it is empty."""
    return int(batch.get_total_buffer_size() + 1024 + 128 * batch.num_columns)


def worthwhile(size: int, schema: pa.Schema) -> int:
    """Every operation on a batch costs time for each column, so wide rows go in larger batches."""
    return max(size, min(8 * MIB, 3 * KIB * len(schema)))


def gathered(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[list[pa.RecordBatch]]:
    """Give lists of batches that follow each other and have one schema, as soon as one has about `size` bytes."""
    waiting: list[pa.RecordBatch] = []
    held = 0
    for whole in batches:
        if waiting and whole.schema != waiting[0].schema:
            yield waiting
            waiting = []
            held = 0
        limit = worthwhile(size, whole.schema)
        pieces: Iterable[pa.RecordBatch] = [whole]
        if footprint(whole) > 2 * limit:
            # Copies, since each slice would hold on to the whole.
            pieces = (pa.concat_batches([piece]) for piece in in_pieces(whole, limit))
        for batch in pieces:
            waiting.append(batch)
            held += footprint(batch)
            if held >= limit:
                yield waiting
                waiting = []
                held = 0
    if waiting:
        yield waiting


def coalesce(batches: Iterable[pa.RecordBatch], size: int) -> Batches:
    """Join small batches and cut large ones, to about `size` bytes."""
    return map(joined, gathered(batches, size))


def joined(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)


def in_pieces(batch: pa.RecordBatch, size: int, most_rows: int | None = None) -> Batches:
    """Give slices of at most about `size` bytes, or of one row."""
    sizes: RowSizes = row_sizes(batch) if has_even_rows(batch.schema) or batch.nbytes > size else 1
    for start, end in cuts(sizes, len(batch), size):
        yield from sliced(batch.slice(start, end - start), most_rows or end - start)


def for_python(batches: Iterable[pa.RecordBatch]) -> Batches:
    """Give slices whose rows can all be Python objects at once."""
    return (piece for batch in batches for piece in in_pieces(batch, BYTES_IN_PYTHON, ROWS_IN_PYTHON))


def sliced(batch: pa.RecordBatch, rows: int) -> Batches:
    return (batch.slice(start, rows) for start in range(0, len(batch), rows))


def new_frame(size: int) -> pa.Buffer:
    """From malloc, like the kernels' memory, so that each can reuse what the other has freed."""
    return pa.py_buffer(np.empty(size, np.uint8))


def to_frame(rows: pa.RecordBatch | pa.Table, compression: str | None = None) -> pa.Buffer:
    """A frame is a whole Arrow IPC stream, so it can be read alone, and frames can be laid end to end."""

    def write(sink: pa.NativeFile) -> None:
        options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
        with pa.ipc.new_stream(sink, rows.schema, options=options) as writer:
            writer.write(rows)

    if compression:
        write(growing := pa.BufferOutputStream())
        return growing.getvalue()
    # Measured first, since a buffer that grows is copied each time.
    write(measuring := pa.MockOutputStream())
    write(pa.FixedSizeBufferWriter(frame := new_frame(measuring.size())))
    return frame


def from_frames(frames: pa.Buffer | pa.NativeFile, size: int) -> Batches:
    stream = pa.BufferReader(frames) if isinstance(frames, pa.Buffer) else frames
    while stream.tell() < size:
        yield from pa.ipc.open_stream(stream, options=_ONE_THREAD)


def require_same_columns(one: pa.Schema, other: pa.Schema) -> None:
    if one != other:
        first, second = sorted(
            ", ".join(f"{field.name}: {field.type}".removesuffix(": null") for field in each) for each in (one, other)
        )
        raise MpilocError(
            f"all batches must have the same columns, in one order, but there are ({first}) and ({second})"
        )


def python_rows(columns: Sequence[pa.Array]) -> list[Any]:
    """Give the values of a single column, or else a tuple for each row."""
    return python_values(columns[0]) if len(columns) == 1 else list(zip(*map(python_values, columns), strict=True))


def without_views(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A view would take all of the text that it points into along, to disk and to other ranks."""
    if not _has_views(batch.schema):
        return batch
    columns = [column.cast(type_without_views(column.type)) for column in batch.columns]
    return pa.RecordBatch.from_arrays(columns, batch.schema.names)


@per_schema
def _has_views(schema: pa.Schema) -> bool:
    return any(kind != type_without_views(kind) for kind in schema.types)


def with_source_types(batches: Iterable[pa.RecordBatch], source: pa.Schema) -> Batches:
    """Python's decimals have no precision. Note those of the source's columns, for dicts that hand them on."""
    note = _note_of_decimals(source)
    return (batch.replace_schema_metadata({_DECIMALS: note}) for batch in batches) if note else iter(batches)


@per_schema
def _note_of_decimals(schema: pa.Schema) -> bytes:
    decimals = [field for field in schema if pa.types.is_decimal(field.type)]
    return pa.schema(decimals).serialize().to_pybytes() if decimals else b""


def is_packed(rows: pa.RecordBatch | pa.Schema) -> bool:
    """Whether a column holds Python's values."""
    return PACKED in (rows if isinstance(rows, pa.Schema) else rows.schema).types


def unpacked(batch: pa.RecordBatch, wanted: Sequence[str] | None = None) -> pa.RecordBatch:
    """Give the columns of Python values the Arrow types that those values have.

    Rows that are dicts get a column for each of their keys, or only the `wanted` ones if they have all of those.
    """
    if not is_packed(batch):
        return batch
    columns: list[Any] = [to_python(column) if column.type == PACKED else column for column in batch.columns]
    names = batch.schema.names
    if names == ["value"] and len(batch) and all(type(row) is dict for row in columns[0]):
        keys = dict.fromkeys(key for row in columns[0] for key in row)
        if all(isinstance(key, str) for key in keys):
            names = list(wanted if wanted and keys.keys() >= set(wanted) else keys) or names
            columns = [[row.get(name) for row in columns[0]] for name in names]
    typed = [
        typed_values(column, name) if isinstance(column, list) else column
        for column, name in zip(columns, names, strict=True)
    ]
    if note := (batch.schema.metadata or {}).get(_DECIMALS):
        declared = {field.name: field.type for field in pa.ipc.read_schema(pa.py_buffer(note))}
        typed = [_as_declared(column, declared.get(name)) for column, name in zip(typed, names, strict=True)]
    return pa.RecordBatch.from_arrays(typed, names)


def _as_declared(column: pa.Array, kind: pa.DataType | None) -> pa.Array:
    if kind and pa.types.is_decimal(kind) and pa.types.is_decimal(column.type) and column.type.scale == kind.scale:
        with suppress(pa.ArrowInvalid):
            return column.cast(kind)
    return column


def _with_most_digits(kind: pa.DataType) -> pa.DataType:
    """Arrow infers a decimal's least precision, which would differ from one day's rows to the next."""
    return pa.decimal128(38, kind.scale) if pa.types.is_decimal128(kind) else kind


def typed_values(values: list[Any], name: str) -> pa.Array:
    """Tuples of one length become a struct with the fields 0, 1 and so on; other sequences become lists."""
    if values and all(type(value) is tuple and len(value) == len(values[0]) > 0 for value in values):
        fields = [typed_values(list(field), name) for field in zip(*values, strict=True)]
        return pa.StructArray.from_arrays(fields, [str(number) for number in range(len(fields))])
    kinds = set(map(type, values)) - {type(None)}
    try:
        if kinds >= {date, datetime}:
            raise ValueError("some are dates, and some have a time of day")
        if datetime in kinds and len({value.tzinfo is None for value in values if isinstance(value, datetime)}) > 1:
            raise ValueError("some have a time zone, and some have none")
        if np.ndarray in kinds:
            values = list(map(_nested, values))
        elif kinds >= {Decimal, float}:
            values = [float(value) if isinstance(value, Decimal) else value for value in values]
        elif kinds == {int} and max(filter(None, values), default=0) >= 2**63:
            return pa.array(values, pa.uint64() if min(filter(None, values)) > 0 else pa.decimal128(20, 0))
        column = pa.array(values)
        kind = with_leaves(column.type, _with_most_digits)
        return column if kind == column.type else column.cast(kind)
    except (pa.ArrowException, OverflowError, ValueError, TypeError) as error:
        raise MpilocError(f"the values of {name!r} do not fit one Arrow column, as JSON Lines would: {error}") from None


def _nested(value: Any) -> Any:
    """Arrow takes arrays of one dimension."""
    return list(map(_nested, value)) if isinstance(value, np.ndarray) and value.ndim > 1 else value
