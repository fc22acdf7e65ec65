"""Runs a user's map over batches. A per-record function is an adapter on the batch path."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from operator import length_hint
from typing import Any

import pyarrow as pa

from mpiloc.engine.batches import Mapper, for_python, unpacked, with_source_types
from mpiloc.engine.copying import copied, is_users
from mpiloc.kernels.packed import Shape, pack_batches
from mpiloc.sizes import KIB

RecordMap = Callable[[Any], Iterable[Any] | None]
BatchMap = Callable[[pa.RecordBatch], pa.RecordBatch | pa.Table | Iterable[pa.RecordBatch] | None]
BatchReduce = Callable[[Iterator[pa.RecordBatch]], pa.RecordBatch | pa.Table | Iterable[pa.RecordBatch] | None]

# Small enough to be combined while it is still in cache.
PACKED_BYTES = 256 * KIB


def per_batch(function: BatchMap, prepare: Callable[[pa.RecordBatch], pa.RecordBatch], *, copies: bool) -> Mapper:
    def mapper(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        source = prepare(batch)
        output = batches_in(function(source), "map_batch")
        yield from copied(output, source) if copies else output

    return mapper


def reduce_in_batches(function: BatchReduce, ordered: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    output = batches_in(function(map(unpacked, ordered)), "reduce_batches")
    return copied(output) if is_users(function) else output


def batches_in(result: Any, function_name: str) -> Iterator[pa.RecordBatch]:
    """Take what a user's function gives: nothing, a batch or a table, or many."""
    if result is None:
        return
    results = [result] if isinstance(result, pa.RecordBatch | pa.Table) else result
    for each in results:
        if not isinstance(each, pa.RecordBatch | pa.Table) or not each.num_columns:
            raise TypeError(f"{function_name} must give Arrow batches or tables with columns, not {each!r:.80}")
        yield from each.to_batches() if isinstance(each, pa.Table) else [each]


def per_record(function: RecordMap, to_records: Callable[[pa.RecordBatch], list[Any]], shape: Shape) -> Mapper:
    def results(records: Iterator[Any]) -> Iterator[Iterable[Any]]:
        # In a generator, a StopIteration of the user's is an error; under `map` it would end the input in silence.
        for record in records:
            result = function(record)
            if type(result) in (str, bytes, dict, tuple):
                raise TypeError(f"map must yield its results or return a list of them, not return {result!r:.80}")
            if result is not None:
                yield result

    def mapper(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        for records in map(to_records, for_python([batch])):
            remaining = iter(records)
            try:
                packed = pack_batches(chain.from_iterable(results(remaining)), shape, PACKED_BYTES)
                yield from with_source_types(packed, batch.schema) if shape == Shape.VALUES else packed
            except Exception as error:
                error.add_note(f"at the record {records[-1 - length_hint(remaining)]!r:.200}")
                raise

    return mapper
