"""Copies the batches that come from a user's code, which may write its next batch into the same memory.

Arrow wraps NumPy's arrays without a copy, and cannot tell such a buffer from one of its own.
"""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any

import pyarrow as pa

from mpiloc.engine.batches import Batches, in_pieces
from mpiloc.kernels.columns import is_fixed_width
from mpiloc.kernels.schema_cache import per_schema
from mpiloc.sizes import MIB

# A large batch is copied in pieces, so that it is never held twice.
PIECE_BYTES = 8 * MIB

_FLAT = {pa.null(), pa.bool_(), pa.binary(), pa.string(), pa.large_binary(), pa.large_string()}
_WITHOUT_VIEW = {pa.binary_view(): pa.large_binary(), pa.string_view(): pa.large_string()}


def is_users(function: Callable[..., Any]) -> bool:
    """mpiloc's own functions never write to a batch that they have given."""
    if isinstance(function, partial):
        return is_users(function.func)
    return not str(getattr(function, "__module__", "")).startswith("mpiloc.")


def copied(batches: Iterable[pa.RecordBatch], source: pa.RecordBatch | None = None) -> Batches:
    """Give batches that no one else can change. Columns that lie in the memory of the `source` need no copy."""
    safe = set[int]().union(*map(_addresses, source.columns)) if source is not None else set()
    for batch in batches:
        if batch is source or not len(batch):
            yield batch
            continue
        shared = safe if safe and any(_lies_in(column, safe) for column in batch.columns) else set()
        is_large = batch.get_total_buffer_size() > PIECE_BYTES
        pieces = in_pieces(batch, PIECE_BYTES) if is_large else [batch]
        for piece in pieces:
            yield _copy_of_batch(piece, shared)


def _copy_of_batch(batch: pa.RecordBatch, safe: Collection[int]) -> pa.RecordBatch:
    if not safe and _are_all_flat(batch.schema):
        return pa.concat_batches([batch])
    columns = [column if _lies_in(column, safe) else _copy(column) for column in batch.columns]
    return pa.RecordBatch.from_arrays(columns, schema=batch.schema)


@per_schema
def _are_all_flat(schema: pa.Schema) -> bool:
    return all(map(_is_flat, schema.types))


def _is_flat(kind: pa.DataType) -> bool:
    return is_fixed_width(kind) or kind in _FLAT


def _addresses(column: pa.Array) -> set[int]:
    return {buffer.address for buffer in column.buffers() if buffer is not None}


def _lies_in(column: pa.Array, addresses: Collection[int]) -> bool:
    if not (addresses and _addresses(column).issubset(addresses)):
        return False
    return not isinstance(column, pa.DictionaryArray) or _lies_in(column.dictionary, addresses)


def _copy(column: pa.Array) -> pa.Array:
    kind = column.type
    if kind in _WITHOUT_VIEW:
        # All of the text that the views point into would be copied otherwise.
        return column.cast(_WITHOUT_VIEW[kind]).cast(kind)
    compact = pa.concat_arrays([column])
    if _is_flat(kind):
        return compact
    # That still shares any dictionary or viewed text within it.
    return compact.copy_to(pa.default_cpu_memory_manager())
