"""The reductions that run in native code."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.kernels.aggregate import HashTable, Operation
from mpiloc.kernels.columns import fixed_width_array
from mpiloc.kernels.partition import divide, hash_partitions
from mpiloc.mapreduce.batches import Batches, coalesce, gathered
from mpiloc.mapreduce.budget import Budget
from mpiloc.mapreduce.operators.reducer import PARTITIONS_A_RANK, Partitions
from mpiloc.mapreduce.operators.sorting import Sorter
from mpiloc.mapreduce.spool import BatchStore, SpillArea, Ticket
from mpiloc.sizes import MIB


@dataclass(frozen=True)
class Aggregate:
    name: str
    operation: Operation

    def finish(self, rows: pa.RecordBatch, *, real: bool) -> pa.RecordBatch:
        """Turn the rows of a `PartialTable` into keys and results, which are floats if any rank saw one."""
        values = rows["count" if self.operation == "count" else "value"]
        if self.name == "mean":
            from pyarrow import compute

            values = compute.divide(values, rows["count"].cast(pa.float64(), safe=False))
        elif real:
            values = values.cast(pa.float64(), safe=False)
        return pa.RecordBatch.from_arrays([rows["key"], values], ["key", "value"])


COUNT = Aggregate("count", "count")
SUM = Aggregate("sum", "sum")
MIN = Aggregate("min", "min")
MAX = Aggregate("max", "max")
MEAN = Aggregate("mean", "sum")


class PartialTable:
    """Aggregates batches with the columns `key`, `value` unless it only counts, and `count` if they are partial."""

    def __init__(self, aggregate: Aggregate, budget: Budget, *, seed: int = 0) -> None:
        self._aggregate, self._budget, self._seed = aggregate, budget, seed
        self._table, self._batches = HashTable(aggregate.operation, seed=seed), 0
        self._key_type = pa.binary()

    @property
    def held_rows(self) -> int:
        return len(self._table)

    def has_room(self, pairs: pa.RecordBatch) -> bool:
        # Taking two batches in any case keeps a tiny budget from dividing its keys for ever.
        return self._batches < 2 or self._table.peak_bytes(len(pairs)) <= self._budget.hash_table

    def add(self, pairs: pa.RecordBatch) -> None:
        columns = dict(zip(pairs.schema.names, pairs.columns, strict=True))
        self._key_type = columns["key"].type
        self._batches += 1
        try:
            self._table.add(columns["key"], columns.get("value"), columns.get("count"))
        except OverflowError as error:
            raise MpilocError(f"{error}; emit floats, or reduce with a function") from None

    def flush(self) -> Batches:
        table, self._table, self._batches = self._table, HashTable(self._aggregate.operation, seed=self._seed), 0
        return self._rows(table, keep=False)

    def snapshot(self) -> Batches:
        return self._rows(self._table, keep=True)

    def _rows(self, table: HashTable, *, keep: bool) -> Batches:
        for keys, values, counts in table.rows(self._budget.batch, keep=keep):
            columns = {"key": self._typed(keys), "count": counts} | ({} if values is None else {"value": values})
            yield pa.RecordBatch.from_arrays(list(columns.values()), list(columns))

    def _typed(self, keys: pa.Array) -> pa.Array:
        kind = self._key_type
        if isinstance(kind, pa.BaseExtensionType):
            return pa.ExtensionArray.from_storage(kind, keys)
        if kind in (pa.binary(), pa.binary_view()):
            return keys
        return keys.view(kind) if kind == pa.string() else fixed_width_array(kind, keys.buffers()[2])


class _OverflowingTable:
    """A full table is emptied into partitions, each of which is later reduced alone, in the same way."""

    def __init__(
        self,
        aggregate: Aggregate,
        budget: Budget,
        store: BatchStore,
        choose: Callable[[pa.Array], pa.Array],
        depth: int,
    ) -> None:
        self._aggregate, self._budget, self._store, self._choose, self._depth = aggregate, budget, store, choose, depth
        self._table = PartialTable(aggregate, budget, seed=depth)
        self._partitions: dict[int, deque[Ticket]] = {}

    def add(self, pairs: pa.RecordBatch) -> None:
        if not self._table.has_room(pairs):
            self._empty_table()
        self._table.add(pairs)

    def drain(self) -> Batches:
        return chain(self._table.flush(), *map(self._store.drain, self._partitions.values()))

    def by_partition(self) -> Iterator[Batches]:
        """Give one partial row for each key: all together if the table has held them, or else a partition at a time."""
        if not self._partitions:
            yield self._table.flush()
            return
        self._empty_table()
        choose = partial(hash_partitions, partitions=PARTITIONS_A_RANK, salt=self._depth + 1)
        for _, tickets in sorted(self._partitions.items()):
            inner = _OverflowingTable(self._aggregate, self._budget, self._store, choose, self._depth + 1)
            for pairs in coalesce(self._store.drain(tickets), self._budget.batch):
                inner.add(pairs)
            yield chain.from_iterable(inner.by_partition())

    def _empty_table(self) -> None:
        for batches in gathered(self._table.flush(), MIB):
            for partition, rows in divide(batches, self._choose, PARTITIONS_A_RANK):
                self._partitions.setdefault(partition, deque()).append(self._store.put(rows))


class AggregateReducer:
    """Gives each key's result, however many keys there are, and with `sort` in their order.

    `is_real` tells, once the map is over, whether any rank has seen a float.
    """

    work = "aggregate"

    def __init__(
        self,
        aggregate: Aggregate,
        area: SpillArea,
        budget: Budget,
        partitions: Partitions,
        *,
        sort: bool = False,
        is_real: Callable[[], bool] = lambda: False,
    ) -> None:
        self._aggregate, self._is_real = aggregate, is_real
        self._area, self._budget, self._sort, self._is_ordered = area, budget, sort, partitions.is_ordered
        store = BatchStore(area, budget.held)
        self._new_table = partial(_OverflowingTable, aggregate, budget, store, partitions.partitions, depth=1)
        self._table = self._new_table()

    def add(self, batch: pa.RecordBatch) -> None:
        self._table.add(batch)

    def evict(self) -> Batches:
        old, self._table = self._table, self._new_table()
        return old.drain()

    def finish(self) -> Batches:
        finish = partial(self._aggregate.finish, real=self._is_real())
        partitions = (map(finish, rows) for rows in self._table.by_partition())
        if not self._sort:
            return chain.from_iterable(partitions)
        if self._is_ordered:
            return chain.from_iterable(map(self._sorted, partitions))
        return self._sorted(chain.from_iterable(partitions))

    def _sorted(self, batches: Iterable[pa.RecordBatch]) -> Batches:
        # The partitions that are still to come keep their memory.
        sorter = Sorter(self._area, Budget(self._budget.total // 3))
        for batch in batches:
            sorter.add(batch)
        yield from sorter.finish()
