"""Hash aggregation of partial rows, within a budget."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain

import pyarrow as pa

from mpiloc.engine.batches import Batches, by_null_key, coalesce, gathered
from mpiloc.engine.budget import Budget
from mpiloc.engine.plan import PARTITIONS_A_RANK
from mpiloc.engine.schemas import StageSchema
from mpiloc.engine.spool import BatchHandle, BatchStore
from mpiloc.errors import MpilocError
from mpiloc.formats.types import common_schema
from mpiloc.kernels.columns import fixed_width_array
from mpiloc.kernels.counts import CountTable
from mpiloc.kernels.groups import GroupTable, state_type
from mpiloc.kernels.partition import divide, hash_partitions
from mpiloc.mapreduce.accumulators import ROWS, State
from mpiloc.sizes import MIB


class PartialTable:
    """Merges the partial rows of each key. If a state's type differs between batches, it takes one that holds both."""

    def __init__(self, states: Sequence[State], budget: Budget, *, seed: int = 0) -> None:
        self._states = states
        self._budget = budget
        self._seed = seed
        self._names = list(map(str, states))
        self._key_type = pa.binary()
        self._types = list[pa.DataType]()
        self._keys = StageSchema()
        self._ready: pa.Schema | None = None
        # Rows with a null key have a table of their own.
        self._tables: dict[bool, CountTable | GroupTable] = {}
        self._batches = 0

    @property
    def held_rows(self) -> int:
        return sum(map(len, self._tables.values()))

    def has_room(self, pairs: pa.RecordBatch) -> bool:
        table = self._tables.get(False)
        # Taking two batches in any case keeps a tiny budget from dividing its keys for ever.
        return self._batches < 2 or table is None or table.peak_bytes(len(pairs)) <= self._budget.hash_table

    def add(self, pairs: pa.RecordBatch) -> None:
        self._batches += 1
        if pairs.schema != self._ready:
            pairs = self._cast(pairs)
        for is_null, rows in by_null_key(pairs):
            keys, *states = rows.columns
            if is_null:
                keys = fixed_width_array(pa.int8(), memoryview(bytes(len(rows))))
            if is_null not in self._tables:
                self._tables[is_null] = self._new_table(keys.type)
            try:
                self._tables[is_null].add(keys, states)
            except OverflowError as error:
                raise MpilocError(f"{error}; give it floats") from None

    def flush(self) -> Batches:
        tables = self._tables
        self._tables = {}
        self._batches = 0
        return self._rows(tables, keep=False)

    def snapshot(self) -> Batches:
        return self._rows(self._tables, keep=True)

    def _new_table(self, key_type: pa.DataType) -> CountTable | GroupTable:
        if self._states == [ROWS]:
            return CountTable(seed=self._seed)
        return GroupTable(
            key_type, [(state.operation, kind) for state, kind in zip(self._states, self._types, strict=True)]
        )

    def _cast(self, pairs: pa.RecordBatch) -> pa.RecordBatch:
        keys, *columns = pairs.columns
        self._key_type = pa.binary() if keys.type == pa.binary_view() else keys.type
        # Another rank's rows come before the ranks have compared their columns.
        self._keys.include(pa.schema({"key": self._key_type}))
        own = [state_type(state.operation, column.type) for state, column in zip(self._states, columns, strict=False)]
        if columns and own != self._types:
            known = [pa.schema(zip(self._names, types, strict=False)) for types in (self._types, own)]
            self._widen(common_schema(known).types)
        if not columns or own == self._types:
            self._ready = pairs.schema
            return pairs
        columns = [
            state.widened(column, kind) for state, column, kind in zip(self._states, columns, self._types, strict=True)
        ]
        return pa.RecordBatch.from_arrays([keys, *columns], pairs.schema.names)

    def _widen(self, types: list[pa.DataType]) -> None:
        if types != self._types:
            batches = self._batches
            held = self.flush()
            self._types = types
            self._ready = None
            for rows in held:
                self.add(rows)
            self._batches = batches

    def _rows(self, tables: dict[bool, CountTable | GroupTable], *, keep: bool) -> Batches:
        for is_null, table in tables.items():
            for keys, states in table.rows(self._budget.batch, keep=keep):
                typed = pa.nulls(len(keys), self._key_type) if is_null else self._typed(keys)
                yield pa.RecordBatch.from_arrays([typed, *states], ["key", *self._names])

    def _typed(self, keys: pa.Array) -> pa.Array:
        kind = self._key_type
        if isinstance(kind, pa.BaseExtensionType):
            return pa.ExtensionArray.from_storage(kind, keys)
        return keys.view(kind) if kind in (pa.binary(), pa.string()) else fixed_width_array(kind, keys.buffers()[2])


class OverflowingTable:
    """A full table is emptied into partitions, each of which is later reduced alone, in the same way."""

    def __init__(
        self,
        states: Sequence[State],
        budget: Budget,
        store: BatchStore,
        choose: Callable[[pa.Array], pa.Array],
        depth: int,
    ) -> None:
        self._states = states
        self._budget = budget
        self._store = store
        self._choose = choose
        self._depth = depth
        self._table = PartialTable(states, budget, seed=depth)
        self._partitions: dict[int, deque[BatchHandle]] = {}

    def add(self, pairs: pa.RecordBatch) -> None:
        # Dividing a single key, however long, would never end.
        if not self._table.has_room(pairs) and self._table.held_rows > 2:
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
        for _, handles in sorted(self._partitions.items()):
            inner = OverflowingTable(self._states, self._budget, self._store, choose, self._depth + 1)
            for pairs in coalesce(self._store.drain(handles), self._budget.batch):
                inner.add(pairs)
            yield chain.from_iterable(inner.by_partition())

    def _empty_table(self) -> None:
        for batches in gathered(self._table.flush(), MIB):
            choices = [self._choose(batch.column(0)) for batch in batches]
            for partition, rows in divide(batches, choices, PARTITIONS_A_RANK):
                self._partitions.setdefault(partition, deque()).append(self._store.put(rows))
