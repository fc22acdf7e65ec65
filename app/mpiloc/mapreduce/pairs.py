"""Brings what a map emits into one form, so that equal keys are equal bytes on every rank."""

from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa

from mpiloc.engine.batches import python_rows, typed_values
from mpiloc.engine.schemas import StageSchema
from mpiloc.errors import MpilocError
from mpiloc.formats.types import exact_float, plain, type_without_views
from mpiloc.kernels.columns import valid_rows
from mpiloc.kernels.packed import PACKED, pack, to_python
from mpiloc.kernels.python_values import python_values
from mpiloc.kernels.rows import canonical
from mpiloc.mapreduce.accumulators import Accumulator

# Keys of these types go on as they are. A view is what `split_words` gives, and the hash table takes it uncopied.
_READY = (pa.binary_view(), pa.binary(), pa.string(), PACKED, pa.int64(), pa.uint64())


class PairChecker:
    """The first column is the key. The value of an aggregate is one column, named `value`, whose type may widen."""

    def __init__(self, accumulator: Accumulator | None, *, packing: bool) -> None:
        self._accumulator = accumulator
        self._packing = packing
        self.stage_schema = StageSchema(["value"] if accumulator else ())
        # A schema that has passed unchanged, so that most batches cost one comparison.
        self._ready: pa.Schema | None = None

    def check(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if batch.schema == self._ready:
            return batch
        names = batch.schema.names
        keys = _as_keys(batch.column(0))
        values = batch.columns[1:]
        if self._accumulator:
            values = [_measured(values, self._accumulator)] if self._accumulator.takes_values else []
            names = ["key", "value"][: 1 + len(values)]
        elif self._packing and batch.schema.types != [PACKED, PACKED]:
            # A combiner gives Python values, and pairs that pass it by must match them.
            keys = pack(to_python(keys), as_keys=True)
            names = ["key", "value"]
            values = [pack(python_rows(values) if values else [None] * len(keys))]
        stage_schema = pa.schema(
            (name, type_without_views(each.type)) for name, each in zip(names, [keys, *values], strict=True)
        )
        if self._accumulator and values:
            self._accumulator.check(values[0].type)
        self.stage_schema.include(stage_schema)
        if pa.types.is_timestamp(keys.type) and keys.type.tz:
            # One instant is one key, in whatever zone. `in_agreed_zone` undoes this.
            keys = keys.view(pa.timestamp(keys.type.unit, "UTC"))
        checked = pa.RecordBatch.from_arrays([keys, *values], names)
        if checked.schema == batch.schema and (keys.type in _READY or pa.types.is_fixed_size_binary(keys.type)):
            self._ready = batch.schema
        return checked


def in_agreed_zone(pairs: pa.RecordBatch, stage_schema: pa.Schema) -> pa.RecordBatch:
    kind = stage_schema.field(0).type
    if not (getattr(kind, "tz", None) and pa.types.is_timestamp(pairs.column(0).type)):
        return pairs
    return pairs.set_column(0, pairs.schema.names[0], pairs.column(0).view(kind))


def _measured(values: list[pa.Array], accumulator: Accumulator) -> pa.Array:
    """Give numbers 64 bits, so that their types seldom differ."""
    name = accumulator.aggregate.name.upper()
    if len(values) != 1:
        raise MpilocError(
            f'{name} needs a key column and one column of values; or name them, as in by="shop", reduce={name}("sold")'
        )
    column = _typed(to_python(values[0]), name) if values[0].type == PACKED else plain(values[0])
    if pa.types.is_floating(kind := column.type) and kind != pa.float64():
        return column.cast(pa.float64())
    # Some unsigned ones do not fit.
    with suppress(pa.ArrowInvalid):
        if (pa.types.is_integer(kind) or pa.types.is_boolean(kind)) and kind != pa.int64():
            return column.cast(pa.int64())
    return column


def _typed(values: list[Any], aggregate: str) -> pa.Array:
    if float in set(map(type, values)):
        to_float = exact_float if aggregate in ("MIN", "MAX") else float
        values = [to_float(value) if isinstance(value, int | Decimal) else value for value in values]
    return typed_values(values, "value")


def _as_keys(keys: pa.Array) -> pa.Array:
    keys = keys if keys.type in _READY else plain(keys)
    kind = keys.type
    if kind in _READY or pa.types.is_fixed_size_binary(kind) or pa.types.is_decimal(kind):
        return keys
    if pa.types.is_integer(kind):
        return keys.cast(pa.int64())
    if pa.types.is_floating(kind):
        return canonical(keys if kind == pa.float64() else keys.cast(pa.float64()))
    if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        return keys
    if isinstance(keys, pa.StructArray):
        rows = zip(valid_rows(keys), zip(*map(python_values, keys.flatten()), strict=True), strict=True)
        return pack((row if is_valid else None for is_valid, row in rows), as_keys=True)
    return pack(python_values(keys), as_keys=True)
