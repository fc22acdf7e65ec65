"""Brings what a map emits into one form, so that equal keys are equal bytes on every rank."""

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.kernels.packed import PACKED, pack, to_python
from mpiloc.mapreduce.batches import python_rows, require_same_columns
from mpiloc.mapreduce.operators.aggregates import Aggregate

# Keys of these types go on as they are. A view is what `split_words` gives, and the hash table takes it uncopied.
_READY = (pa.binary_view(), pa.binary(), pa.string(), PACKED, pa.int64(), pa.uint64())
_PLAIN = {pa.binary_view(): pa.binary(), pa.string_view(): pa.string()}
_PLAIN_KEYS = {pa.large_binary(): pa.binary(), pa.large_string(): pa.string(), pa.string_view(): pa.string()}


class PairChecker:
    """The first column is the key. `layout` holds the types that every batch of the job must have."""

    def __init__(self, aggregate: Aggregate | None, *, packing: bool) -> None:
        self._aggregate = aggregate
        self._packing = packing
        self.layout: pa.Schema | None = None
        self.has_floats = False
        # A schema that has passed unchanged, so that most batches cost one comparison.
        self._ready: list[pa.Schema] = []

    def check(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        schema, keys = batch.schema, batch.column(0)
        if keys.null_count:
            raise MpilocError("map_batch gave a null key: drop those rows, or fill the nulls")
        if schema in self._ready and not (self._aggregate and batch.columns[-1].null_count):
            return batch
        names, keys, values = schema.names, _as_keys(keys), batch.columns[1:]
        if self._aggregate:
            values = [] if self._aggregate.operation == "count" else [self._numbers(values)]
            names = ["key", "value"][: 1 + len(values)]
        elif self._packing and [column.type for column in batch.columns] != [PACKED, PACKED]:
            # A combiner gives Python values, and pairs that pass it by must match them.
            keys, names = pack(to_python(keys), as_keys=True), ["key", "value"]
            values = [pack(python_rows(values) if values else [None] * len(keys))]
        types = [_PLAIN.get(column.type, column.type) for column in ([keys] if self._aggregate else [keys, *values])]
        self.agree(pa.schema(zip(names, types, strict=False)))
        checked = pa.RecordBatch.from_arrays([keys, *values], names)
        if checked.schema == schema and (keys.type in _READY or pa.types.is_fixed_size_binary(keys.type)):
            self._ready = [schema]
        return checked

    def check_names(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """For a job that only maps: fields that changed places from batch to batch would make nonsense of a TSV."""
        self.agree(pa.schema((name, pa.null()) for name in batch.schema.names))
        return batch

    def agree(self, layout: pa.Schema | None, has_floats: bool = False) -> None:
        self.has_floats |= has_floats
        if self.layout is None:
            self.layout = layout
        elif layout is not None:
            require_same_columns(self.layout, layout)

    def _numbers(self, values: list[pa.Array]) -> pa.Array:
        assert self._aggregate is not None
        kind = values[0].type if len(values) == 1 else pa.null()
        is_whole = pa.types.is_integer(kind) or pa.types.is_boolean(kind)
        if not (is_whole or pa.types.is_floating(kind)) or values[0].null_count:
            raise MpilocError(
                f"{self._aggregate.name.upper()} needs a key column and one column of integers or floats with no null"
            )
        wanted = pa.int64() if is_whole and self._aggregate.name != "mean" else pa.float64()
        self.has_floats |= wanted == pa.float64()
        return values[0] if kind == wanted else values[0].cast(wanted, safe=wanted == pa.int64())


def without_views(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A view holds on to all of the text that it points into, and would take that along to disk and to other ranks."""
    if _PLAIN.keys().isdisjoint(batch.schema.types):
        return batch
    columns = [column.cast(_PLAIN[column.type]) if column.type in _PLAIN else column for column in batch.columns]
    return pa.RecordBatch.from_arrays(columns, batch.schema.names)


def _as_keys(keys: pa.Array) -> pa.Array:
    kind = keys.type
    if kind in _READY or pa.types.is_fixed_size_binary(kind):
        return keys
    if pa.types.is_dictionary(kind):
        return _as_keys(keys.dictionary_decode())
    if kind in _PLAIN_KEYS or pa.types.is_integer(kind):
        return keys.cast(_PLAIN_KEYS.get(kind, pa.int64()))
    if pa.types.is_floating(kind):
        from pyarrow import compute

        # As a key, zero has no sign, and all NaNs are one.
        return compute.if_else(compute.is_nan(keys), float("nan"), compute.add(keys.cast(pa.float64()), 0.0))
    if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        return keys
    if pa.types.is_struct(kind):
        return pack(zip(*map(to_python, keys.flatten()), strict=True), as_keys=True)
    return pack(keys.to_pylist(), as_keys=True)
