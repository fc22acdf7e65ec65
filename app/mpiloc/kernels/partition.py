"""Dividing rows among partitions."""

from collections.abc import Iterator

import _mpiloc_native as native
import pyarrow as pa

from mpiloc.kernels.columns import as_column, fixed_width_array, fixed_width_bytes
from mpiloc.kernels.take import taker


def hash_partitions(keys: pa.Array, partitions: int, salt: int = 0) -> pa.Array:
    """Choose each key's partition, the same in every process. Dividing a partition again needs another salt."""
    return fixed_width_array(pa.int32(), native.hash_partitions(as_column(keys), partitions, salt))


def divide(batch: pa.RecordBatch, chosen: pa.Array, partitions: int) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Give each partition that has rows, with those rows; `chosen` holds a partition's number for each row."""
    order, ends = native.order_by_partition(fixed_width_bytes(chosen), partitions)
    rows = fixed_width_array(pa.int32(), order)
    ordered = pa.RecordBatch.from_arrays([taker(column)(rows) for column in batch.columns], schema=batch.schema)
    start = 0
    for partition, end in enumerate(ends.cast("i")):
        if end > start:
            yield partition, ordered.slice(start, end - start)
        start = end
