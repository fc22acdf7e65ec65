"""Reducing and combining with a Python function of a key and its values."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter
from types import GeneratorType
from typing import Any

import pyarrow as pa

from mpiloc.kernels.packed import Shape, pack_batches, to_python
from mpiloc.kernels.sort import comparable, group_starts
from mpiloc.mapreduce.batches import Batches, footprint, for_python, python_rows
from mpiloc.mapreduce.budget import Budget
from mpiloc.mapreduce.operators.sorting import Ordering, sorting_cost

ReduceFunction = Callable[[Any, Iterator[Any]], Any]


def reduce_sorted(function: ReduceFunction, ordered: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """A function that yields gives pairs; any other returns its key's value. The values stream past it once."""

    def pairs() -> Iterator[Any]:
        for _, pieces in groupby(_runs(ordered), itemgetter(0)):
            _, key, values = next(pieces)
            try:
                result = function(key, chain(values, chain.from_iterable(map(itemgetter(2), pieces))))  # noqa: B031
                yield from result if isinstance(result, GeneratorType) else [(key, result)]
            except Exception as error:
                error.add_note(f"while reducing the key {key!r:.200}")
                raise

    return pack_batches(pairs(), Shape.PAIRS, size)


def _runs(ordered: Iterable[pa.RecordBatch]) -> Iterator[tuple[bytes, Any, list[Any]]]:
    """Give a key's bytes, the key and some of its values. The bytes tell 1 from 1.0, and match NaN with NaN."""
    for batch in for_python(ordered):
        keys, *others = batch.columns
        values = python_rows(others) if others else [None] * len(keys)
        starts = group_starts(keys)
        raw, objects = to_python(comparable(keys)), to_python(keys)
        for start, end in zip(starts, [*starts[1:], len(keys)], strict=True):
            yield raw[start], objects[start], values[start:end]


class FunctionCombiner:
    def __init__(self, function: ReduceFunction, budget: Budget) -> None:
        self._function, self._budget = function, budget
        self._waiting: list[pa.RecordBatch] = []
        self._held = 0

    @property
    def held_rows(self) -> int:
        return sum(map(len, self._waiting))

    def has_room(self, pairs: pa.RecordBatch) -> bool:
        return not self._waiting or self._held + _cost(pairs) <= self._budget.function_combiner

    def add(self, pairs: pa.RecordBatch) -> None:
        self._waiting.append(pairs)
        self._held += _cost(pairs)

    def flush(self) -> Batches:
        if self._waiting:
            ordered, self._waiting, self._held = Ordering(self._waiting).pieces(self._budget.batch), [], 0
            yield from reduce_sorted(self._function, ordered, self._budget.batch)

    def snapshot(self) -> Batches:
        return iter(self._waiting)


def _cost(pairs: pa.RecordBatch) -> int:
    return footprint(pairs) + sorting_cost(pairs)
