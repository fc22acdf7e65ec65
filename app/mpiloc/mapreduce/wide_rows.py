"""Wide rows cross the shuffle and the sort with their values in one column.

Every operation on a batch costs time for each column, and the wider the rows, the more batches they fill.
"""

from collections.abc import Iterable

import pyarrow as pa

from mpiloc.engine.batches import Batches, gathered, in_pieces, without_views, worthwhile
from mpiloc.kernels.rows import RowCodec, can_encode
from mpiloc.kernels.schema_cache import per_schema
from mpiloc.runtime.imports import without_collection
from mpiloc.sizes import MIB

WIDE_COLUMNS = 32


def narrowed(batch: pa.RecordBatch) -> Batches:
    if batch.num_columns >= WIDE_COLUMNS:
        batch = without_views(batch)
    if not _is_encoded(batch.schema):
        yield batch
        return
    yield from map(_narrow, in_pieces(batch, worthwhile(MIB, batch.schema)))


def widened(batches: Iterable[pa.RecordBatch], schema: pa.Schema | None) -> Batches:
    """Undo `narrowed`, for batches that had this schema."""
    if schema is None or not _is_encoded(schema):
        yield from batches
        return
    for pieces in gathered(batches, worthwhile(MIB, schema)):
        yield _wide(pa.concat_batches(pieces), schema)


# Both make thousands of short-lived objects, which would set off collections of the whole heap.
@without_collection()
def _narrow(batch: pa.RecordBatch) -> pa.RecordBatch:
    encoded, apart, codec = _division(batch.schema)
    columns = batch.columns
    kept = [*(columns[at] for at in apart), codec.encode([columns[at] for at in encoded])]
    return pa.RecordBatch.from_arrays(kept, [*map(str, apart), "others"])


@without_collection()
def _wide(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    encoded, apart, codec = _division(schema)
    *kept, rows = batch.columns
    columns = dict(zip([*apart, *encoded], [*kept, *codec.decode(rows)], strict=True))
    return pa.RecordBatch.from_arrays([columns[at] for at in range(len(columns))], schema=schema)


def _is_encoded(schema: pa.Schema) -> bool:
    return len(schema) >= WIDE_COLUMNS and bool(_division(schema)[0])


@per_schema
def _division(schema: pa.Schema) -> tuple[list[int], list[int], RowCodec]:
    """Give the columns that are encoded, and those that stay: the key, and lists and the like."""
    types = schema.types
    encoded = [at for at, kind in enumerate(types) if at and can_encode(kind)]
    return encoded, sorted(set(range(len(types))) - set(encoded)), RowCodec([types[at] for at in encoded])
