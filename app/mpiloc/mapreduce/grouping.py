"""Reducing and combining with a Python function of a key and its values."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from types import GeneratorType
from typing import Any

import pyarrow as pa

from mpiloc.engine.batches import Batches, by_null_key, footprint, for_python, python_rows, with_source_types
from mpiloc.engine.budget import Budget
from mpiloc.engine.sorting import Ordering, sorting_cost
from mpiloc.kernels.packed import Shape, pack_batches, to_python
from mpiloc.kernels.python_values import python_dicts, python_values
from mpiloc.kernels.sort import comparable, group_starts

ReduceFunction = Callable[[Any, Iterator[Any]], Any]
# A key's bytes, the key, and some of its values. The bytes tell 1 from 1.0, and match NaN with NaN.
_Run = tuple[bytes | None, Any, list[Any]]


def reduce_sorted(function: ReduceFunction, ordered: Iterable[pa.RecordBatch], size: int) -> Batches:
    """A function that yields gives pairs; any other returns its key's value. The values stream past it once."""

    def values_of(batch: pa.RecordBatch) -> list[Any]:
        return python_rows(batch.columns[1:]) if batch.num_columns > 1 else [None] * len(batch)

    runs = _runs(ordered, lambda batch: python_values(batch.column(0)), values_of)
    return pack_batches(_reduced(function, runs, lambda *pair: pair), Shape.PAIRS, size)


def keys_of_rows(by: Sequence[str], keyed: pa.RecordBatch) -> list[Any]:
    """Give the values of a single column, or else a tuple for each row. A sort key stands before the rows' columns."""
    rows = keyed.remove_column(0)
    return python_rows([rows[name] for name in by]) if by else [()] * len(rows)


def reduce_rows(function: ReduceFunction, by: Sequence[str], size: int, ordered: Batches) -> Batches:
    """The same for named columns: it gets dicts, and yields dicts, or returns the columns that follow the key's.

    The first batch is empty.
    """

    def row_of(key: Any, result: Any) -> dict[str, Any]:
        own = dict(zip(by, [key] if len(by) == 1 else key, strict=True))
        return own | (result if isinstance(result, dict) else {"value": result})

    first = next(ordered, None)
    if first is not None:
        runs = _runs(ordered, partial(keys_of_rows, by), lambda batch: python_dicts(batch.remove_column(0)))
        yield from with_source_types(pack_batches(_reduced(function, runs, row_of), Shape.VALUES, size), first.schema)


def _reduced(function: ReduceFunction, runs: Iterator[_Run], row_of: Callable[[Any, Any], Any]) -> Iterator[Any]:
    for _, pieces in groupby(runs, itemgetter(0)):
        _, key, values = next(pieces)
        try:
            result = function(key, chain(values, chain.from_iterable(map(itemgetter(2), pieces))))  # noqa: B031
            yield from result if isinstance(result, GeneratorType) else [row_of(key, result)]
        except Exception as error:
            error.add_note(f"while reducing the key {key!r:.200}")
            raise


def _runs(
    ordered: Iterable[pa.RecordBatch],
    keys_of: Callable[[pa.RecordBatch], list[Any]],
    values_of: Callable[[pa.RecordBatch], list[Any]],
) -> Iterator[_Run]:
    for piece in for_python(ordered):
        # In a descending sort the null keys come last.
        for is_null, batch in sorted(by_null_key(piece), key=lambda each: each[0] == piece.column(0)[0].is_valid):
            keys = batch.column(0)
            values = values_of(batch)
            if is_null:
                yield None, None, values
                continue
            starts = group_starts(keys)
            raw = to_python(comparable(keys))
            objects = keys_of(batch)
            for start, end in zip(starts, [*starts[1:], len(keys)], strict=True):
                yield raw[start], objects[start], values[start:end]


class FunctionCombiner:
    def __init__(self, function: ReduceFunction, budget: Budget) -> None:
        self._function = function
        self._budget = budget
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
            ordered = Ordering(self._waiting).pieces(self._budget.batch)
            self._waiting = []
            self._held = 0
            yield from reduce_sorted(self._function, ordered, self._budget.batch)

    def snapshot(self) -> Batches:
        return iter(self._waiting)


def _cost(pairs: pa.RecordBatch) -> int:
    return footprint(pairs) + sorting_cost(pairs)
