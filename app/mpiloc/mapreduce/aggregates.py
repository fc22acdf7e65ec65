"""The reductions that run in native code."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.kernels.aggregate import HashTable, Operation
from mpiloc.kernels.columns import fixed_width_array
from mpiloc.kernels.partition import divide, hash_partitions
from mpiloc.mapreduce.spool import SpillArea, Spool

# A table that overflows divides its keys among so many files, each of which is then reduced alone.
SPILL_PARTITIONS = 32


@dataclass(frozen=True)
class Aggregate:
    name: str
    operation: Operation

    def finish(self, partial: pa.RecordBatch, *, real: bool) -> pa.RecordBatch:
        """Turn the rows of a `PartialTable` into keys and results, which are floats if any rank saw one."""
        values = partial["count" if self.operation == "count" else "value"]
        if self.name == "mean":
            from pyarrow import compute

            values = compute.divide(values, partial["count"].cast(pa.float64(), safe=False))
        elif real:
            values = values.cast(pa.float64(), safe=False)
        return pa.RecordBatch.from_arrays([partial["key"], values], ["key", "value"])


COUNT = Aggregate("count", "count")
SUM = Aggregate("sum", "sum")
MIN = Aggregate("min", "min")
MAX = Aggregate("max", "max")
MEAN = Aggregate("mean", "sum")


class PartialTable:
    """Aggregates batches with the columns `key`, `value` unless it only counts, and `count` if they are partial."""

    def __init__(self, aggregate: Aggregate, budget: int, batch_bytes: int, *, seed: int = 0) -> None:
        self._aggregate, self._seed = aggregate, seed
        self._budget, self._batch_bytes = budget, batch_bytes
        self._table = HashTable(aggregate.operation, seed=seed)
        self._key_type = pa.binary()

    def has_room(self, pairs: pa.RecordBatch) -> bool:
        # Taking a batch or two in any case keeps a tiny budget from dividing its keys for ever.
        return len(self._table) <= len(pairs) or self._table.peak_bytes(len(pairs)) <= self._budget

    def add(self, pairs: pa.RecordBatch) -> None:
        columns = dict(zip(pairs.schema.names, pairs.columns, strict=True))
        self._key_type = columns["key"].type
        try:
            self._table.add(columns["key"], columns.get("value"), columns.get("count"))
        except OverflowError as error:
            raise MpilocError(f"{error}; emit floats, or reduce with a function") from None

    def flush(self) -> Iterator[pa.RecordBatch]:
        table, self._table = self._table, HashTable(self._aggregate.operation, seed=self._seed)
        for keys, values, counts in table.rows(self._batch_bytes):
            columns = {"key": self._typed(keys), "count": counts} | ({} if values is None else {"value": values})
            yield pa.RecordBatch.from_arrays(list(columns.values()), list(columns))

    def _typed(self, keys: pa.Array) -> pa.Array:
        kind = self._key_type
        if isinstance(kind, pa.BaseExtensionType):
            return pa.ExtensionArray.from_storage(kind, keys)
        if kind in (pa.binary(), pa.binary_view()):
            return keys
        return keys.view(kind) if kind == pa.string() else fixed_width_array(kind, keys.buffers()[2])


class AggregateReducer:
    """Gives one partial row for each key, however many keys there are."""

    def __init__(self, aggregate: Aggregate, area: SpillArea, budget: int, batch_bytes: int, depth: int = 1) -> None:
        self._settings = aggregate, area, budget, batch_bytes
        self._area, self._depth = area, depth
        self._table = PartialTable(aggregate, budget, batch_bytes, seed=depth)
        self._spills: list[Spool] = []

    def add(self, pairs: pa.RecordBatch) -> None:
        if not self._table.has_room(pairs):
            self._spill(self._table.flush())
        self._table.add(pairs)

    def finish(self) -> Iterator[pa.RecordBatch]:
        if not self._spills:
            yield from self._table.flush()
            return
        self._spill(self._table.flush())
        while self._spills:
            inner = AggregateReducer(*self._settings, self._depth + 1)
            for pairs in self._spills.pop().drain():
                inner.add(pairs)
            yield from inner.finish()

    def _spill(self, partials: Iterable[pa.RecordBatch]) -> None:
        self._spills = self._spills or [Spool(self._area) for _ in range(SPILL_PARTITIONS)]
        for pairs in partials:
            chosen = hash_partitions(pairs["key"], SPILL_PARTITIONS, salt=self._depth)
            for partition, rows in divide(pairs, chosen, SPILL_PARTITIONS):
                self._spills[partition].put(rows)
