"""The built-in aggregates, and the partial rows by which they combine the values of pairs.

A partial row is a key and some states: counts, sums, least and greatest values. A pair is a partial row too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.types import cast
from mpiloc.kernels.columns import fixed_width_array, nullable_array, numbers_of, valid_rows
from mpiloc.kernels.groups import Operation, state_type
from mpiloc.kernels.rows import can_encode, canonical


@dataclass(frozen=True)
class Aggregate:
    """A built-in reducer, which combines before the shuffle and skips nulls.

    By itself it reduces the values of pairs. Called with a name, as in `SUM("amount")`, it reduces that column, which
    `COUNT_DISTINCT` needs. The job raises MpilocError for a type that it cannot take, and for a sum that overflows.
    """

    name: Literal["count", "count_distinct", "sum", "min", "max", "mean"]
    column: str | None = None

    def __call__(self, column: str | None = None) -> Self:
        if not isinstance(column, str | None) or self.column is not None:
            raise MpilocError(f'{self!r} cannot take {column!r:.80}; write {self.name.upper()}("name of a column")')
        return replace(self, column=column)

    def __repr__(self) -> str:
        return self.name.upper() + ("" if self.column is None else f"({self.column!r})")


COUNT = Aggregate("count")
COUNT_DISTINCT = Aggregate("count_distinct")
SUM = Aggregate("sum")
MIN = Aggregate("min")
MAX = Aggregate("max")
MEAN = Aggregate("mean")


class State(NamedTuple):
    """A count that is not `of_values` counts rows."""

    operation: Operation
    of_values: bool = True

    def __str__(self) -> str:
        return f"{self.operation} of value" if self.of_values else self.operation

    def widened(self, column: pa.Array, kind: pa.DataType) -> pa.Array:
        """A sum with floats rounds anyway, but a least or greatest value must be one of those given."""
        return cast(column, kind, f"the {self}", may_round=self.operation == "sum")


ROWS = State("count", of_values=False)


@dataclass(frozen=True)
class Accumulator:
    """Takes pairs to partial rows, and the merged ones to an aggregate's results. As in SQL, NaN is the greatest."""

    aggregate: Aggregate

    @property
    def takes_values(self) -> bool:
        return self.aggregate != COUNT

    @property
    def states(self) -> list[State]:
        name = self.aggregate.name
        if name == "mean":
            return [State("sum"), State("count")]
        return [ROWS] if name in ("count", "count_distinct") else [State(name)]

    def check(self, kind: pa.DataType) -> None:
        """Raise MpilocError for values of a type that it cannot take."""
        if self.aggregate.name in ("sum", "mean") and not _can_be_summed(kind):
            raise MpilocError(f"{self.aggregate!r} takes numbers, and these values are {kind}")
        if not can_encode(kind):
            raise MpilocError(f"{self.aggregate!r} cannot compare these values, which are {kind}")

    def partial(self, pairs: pa.RecordBatch) -> pa.RecordBatch:
        if not self.takes_values:
            return pairs
        keys, values = pairs.columns
        makers = {"count": _count_of_values, "sum": _summand, "min": canonical, "max": canonical}
        states = [makers[state.operation](values) for state in self.states]
        return pa.RecordBatch.from_arrays([keys, *states], ["key", *map(str, self.states)])

    def results(self, complete: pa.RecordBatch, pairs: pa.Schema) -> pa.RecordBatch:
        """`pairs` is the schema of all the pairs."""
        keys, *states = complete.columns
        values = _result(self.aggregate, states, pairs.field(1).type) if self.takes_values else states[0]
        return pa.RecordBatch.from_arrays([keys, values], ["key", "value"])


def _count_of_values(column: pa.Array) -> pa.Array:
    """Give 0 for a null, and else 1."""
    if not column.null_count:
        return _ones(len(column))
    return fixed_width_array(pa.int64(), valid_rows(column).astype(np.int64).data.cast("B"))


def _ones(rows: int) -> pa.Array:
    return _many_ones(rows.bit_length())[:rows]


@lru_cache(4)
def _many_ones(bits: int) -> pa.Array:
    return fixed_width_array(pa.int64(), np.ones(1 << bits, np.int64).data.cast("B"))


def _can_be_summed(kind: pa.DataType) -> bool:
    kinds = (
        pa.types.is_integer,
        pa.types.is_floating,
        pa.types.is_decimal128,
        pa.types.is_duration,
        pa.types.is_boolean,
        pa.types.is_null,
    )
    return any(is_kind(kind) for is_kind in kinds)


def _summand(column: pa.Array) -> pa.Array:
    kind = column.type
    if kind in (pa.int64(), pa.uint64(), pa.float64()) or pa.types.is_decimal(kind):
        return column
    return column.cast(pa.float64() if pa.types.is_floating(kind) else pa.int64())


def _result(aggregate: Aggregate, states: Sequence[pa.Array], kind: pa.DataType) -> pa.Array:
    if aggregate.name in ("min", "max"):
        return State(aggregate.name).widened(states[0], kind)
    sums = State("sum").widened(states[0], state_type("sum", kind))
    if aggregate.name == "mean":
        means = _floats(sums) / np.maximum(1, numbers_of(states[1], np.int64))
        is_duration = pa.types.is_duration(kind)
        return nullable_array(
            kind if is_duration else pa.float64(),
            means.round().astype(np.int64) if is_duration else means,
            valid_rows(sums),
        )
    if pa.types.is_floating(kind):
        return sums
    if pa.types.is_decimal(kind) or kind == pa.uint64():
        try:
            sums.validate(full=True)
        except pa.ArrowInvalid:
            raise MpilocError(f"{aggregate!r} has more than 38 digits") from None
        return sums
    low, high = numbers_of(sums, np.int64).reshape(-1, 2).T
    if (high != low >> 63).any():
        raise MpilocError(f"{aggregate!r}: a sum does not fit in 64 bits; give it floats or decimals")
    return nullable_array(kind if pa.types.is_duration(kind) else pa.int64(), low.copy(), valid_rows(sums))


def _floats(sums: pa.Array) -> "np.ndarray[tuple[int], np.dtype[np.float64]]":
    if not pa.types.is_decimal(sums.type):
        return numbers_of(sums, np.float64)
    low, high = numbers_of(sums, np.int64).reshape(-1, 2).T
    # The low word counts as signed, so that a small negative sum is not the difference of two large floats.
    return (low + (high + (low < 0)) * 2.0**64) / 10.0**sums.type.scale  # type: ignore[no-any-return]
