"""Dividing rows among partitions."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

import _mpiloc_native as native
from mpiloc.kernels.columns import as_column, fixed_width_array, fixed_width_bytes, int32_array, valid_rows
from mpiloc.kernels.take import row_taker


def hash_partitions(keys: pa.Array, partitions: int, salt: int = 0) -> pa.Array:
    """Choose each key's partition, the same in every process. Dividing a partition again needs another salt."""
    return nulls_first(keys, lambda values: native.hash_partitions(as_column(values), partitions, salt))


def nulls_first(keys: pa.Array, choose: Callable[[pa.Array], memoryview]) -> pa.Array:
    """Give null keys the partition 0, and let a kernel choose for the others."""
    if not keys.null_count:
        return fixed_width_array(pa.int32(), choose(keys))
    chosen = np.zeros(len(keys), np.int32)
    chosen[valid_rows(keys)] = np.frombuffer(choose(keys.drop_null()), np.int32)
    return int32_array(chosen)


def divide(
    batches: Sequence[pa.RecordBatch], choices: Iterable[pa.Array], partitions: int
) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Give each partition that has rows, with a copy of them. `choices` has the partitions of each batch's rows."""
    chosen = pa.concat_arrays(list(choices))
    if not len(chosen):
        return
    order, ends = native.order_by_partition(fixed_width_bytes(chosen), partitions)
    rows = fixed_width_array(pa.int32(), order)
    take = row_taker(batches)
    start = 0
    for partition, end in enumerate(ends.cast("i")):
        if end > start:
            yield partition, take(rows[start:end])
        start = end
