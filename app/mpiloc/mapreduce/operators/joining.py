"""Hash joins on one rank.

Their rows are keyed: a key, which is null if any of its columns is, and the columns to keep.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.kernels.columns import int32_array, numbers_of, valid_rows, with_nulls
from mpiloc.kernels.join import JoinTable
from mpiloc.kernels.partition import divide, hash_partitions
from mpiloc.kernels.row_sizes import RowSizes, cuts, row_sizes
from mpiloc.kernels.take import row_taker
from mpiloc.mapreduce.batches import Batches, coalesce, footprint, gathered, null_batch
from mpiloc.mapreduce.operators.keys import ColumnKeys
from mpiloc.mapreduce.operators.pairs import type_without_view
from mpiloc.mapreduce.operators.reducer import PARTITIONS_A_RANK
from mpiloc.mapreduce.schemas import common_type, converted, fitted, plain, plain_type
from mpiloc.mapreduce.spool import BatchStore, Ticket
from mpiloc.sizes import MIB

LEFT, RIGHT = 0, 1
PAIRS_AT_A_TIME = 1 << 17


class Side(NamedTuple):
    keys: Sequence[pa.Field]
    kept: pa.Schema


class JoinShape:
    """What a join matches and gives. `names` are those of the left side's kept columns, and then of the right's.

    Raises MpilocError for keys that cannot be compared.
    """

    def __init__(self, sides: tuple[Side, Side], names: Sequence[str], *, keeps_left: bool) -> None:
        self.keeps_left = keeps_left
        self._key_names = [[field.name for field in side.keys] for side in sides]
        self._kept = [pa.schema((field.name, type_without_view(field.type)) for field in side.kept) for side in sides]
        self._keys = ColumnKeys(list(map(_key_field, sides[LEFT].keys, sides[RIGHT].keys)))
        self.schema = pa.schema(zip(names, [*self._kept[LEFT].types, *self._kept[RIGHT].types], strict=True))

    def keyed(self, side: int, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = [
            converted(plain(batch[name]), kind, name)
            for name, kind in zip(self._key_names[side], self._keys.types, strict=True)
        ]
        keys = self._keys.encode(columns, len(batch))
        if any(column.null_count for column in columns):
            keys = with_nulls(keys, reduce(np.logical_and, map(valid_rows, columns)))
        kept = fitted(batch, self._kept[side]).columns
        return pa.RecordBatch.from_arrays([keys, *kept], list(map(str, range(1 + len(kept)))))

    def blank(self, side: int, rows: int) -> pa.RecordBatch:
        """Give keyed rows that are all null."""
        return null_batch(
            pa.schema((str(at), kind) for at, kind in enumerate([self._keys.type, *self._kept[side].types])), rows
        )

    def unmatched(self, left: pa.RecordBatch) -> pa.RecordBatch:
        return self.joined(left.columns[1:], self.blank(RIGHT, len(left)).columns[1:])

    def joined(self, left: Sequence[pa.Array], right: Sequence[pa.Array]) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays([*left, *right], schema=self.schema)


def _key_field(left: pa.Field, right: pa.Field) -> pa.Field:
    if (kind := common_type(plain_type(left.type), plain_type(right.type))) is None:
        raise MpilocError(
            f"the join cannot compare {left.name!r}, which is {left.type}, with {right.name!r}, which is {right.type}; "
            "csv and json_lines take schema="
        )
    return pa.field(left.name, kind)


def build_bytes(size: int, rows: int) -> int:
    """The memory of a `HashJoin` on keyed rows of this size, which it may copy."""
    return 2 * size + JoinTable.bytes_for(rows)


class HashJoin:
    """Holds rows of the `side`, past which the other's stream. What it gives comes in batches of about `size` bytes."""

    def __init__(self, shape: JoinShape, side: int, rows: Sequence[pa.RecordBatch], size: int) -> None:
        self._shape, self._side, self._size = shape, side, size
        self._is_outer = shape.keeps_left and side == RIGHT
        self._rows = rows or [shape.blank(side, 0)]
        keys = pa.concat_arrays([batch.column(0) for batch in self._rows])
        self._table = JoinTable(keys)
        # Where the left side is held, its rows that have found a match.
        self.matched = np.zeros(len(keys), np.bool_) if shape.keeps_left and side == LEFT else None
        held = [batch.remove_column(0) for batch in (*self._rows, *([shape.blank(side, 1)] if self._is_outer else []))]
        self._take, self._sizes = row_taker(held) if held[0].num_columns else None, _sizes_of(held)

    def probe(self, batch: pa.RecordBatch) -> Batches:
        streamed = batch.remove_column(0)
        take, sizes = row_taker([streamed]) if streamed.num_columns else None, row_sizes(streamed)
        for theirs, own in self._table.pairs(batch.column(0), PAIRS_AT_A_TIME, is_outer=self._is_outer):
            if self.matched is not None:
                self.matched[numbers_of(own, np.int32)] = True
            is_in_step = len(own) == len(batch) and not self._table.has_repeated_keys
            for start, end in cuts(_at(sizes, theirs) + _at(self._sizes, own), len(own), self._size):
                passing = streamed[start:end].columns if is_in_step or not take else take(theirs[start:end]).columns
                held = self._take(own[start:end]).columns if self._take else []
                yield self._shape.joined(*((held, passing) if self._side == LEFT else (passing, held)))

    def unmatched(self) -> Batches:
        """Give the held rows that a left join keeps although nothing has `matched` them."""
        start = 0
        for batch in self._rows if self.matched is not None else ():
            rows = np.flatnonzero(~self.matched[start : (start := start + len(batch))])  # type: ignore[index]
            if len(rows):
                yield self._shape.unmatched(row_taker([batch])(int32_array(rows)))


def _sizes_of(batches: Sequence[pa.RecordBatch]) -> RowSizes:
    sizes = [row_sizes(batch) for batch in batches]
    if all(isinstance(each, int) for each in sizes):
        return max(map(int, sizes))
    return np.concatenate([np.broadcast_to(each, len(batch)) for each, batch in zip(sizes, batches, strict=True)])


def _at(sizes: RowSizes, rows: pa.Array) -> RowSizes:
    return sizes if isinstance(sizes, int) else sizes[numbers_of(rows, np.int32)]


class Partition:
    """Keyed rows of one side, in a store."""

    def __init__(self, store: BatchStore) -> None:
        self.store, self._tickets = store, deque[Ticket]()
        self.rows = self.bytes = 0

    def put(self, batch: pa.RecordBatch) -> None:
        self._tickets.append(self.store.put(batch))
        self.rows, self.bytes = self.rows + len(batch), self.bytes + footprint(batch)

    def __iter__(self) -> Batches:
        return map(self.store.get, self._tickets)

    def drain(self) -> Batches:
        return self.store.drain(self._tickets)


class Partitioned:
    """Takes one side's rows from the shuffle, and divides them by their keys."""

    work = "join"

    def __init__(self, store: BatchStore, depth: int = 1) -> None:
        self._choose = partial(hash_partitions, partitions=PARTITIONS_A_RANK, salt=depth)
        self._waiting, self._waiting_bytes = list[pa.RecordBatch](), 0
        self._partitions = [Partition(store) for _ in range(PARTITIONS_A_RANK)]

    def add(self, batch: pa.RecordBatch) -> None:
        self._waiting.append(batch)
        self._waiting_bytes += footprint(batch)
        if self._waiting_bytes >= MIB:
            self._divide()

    def evict(self) -> Batches:
        return (batch for partition in self.partitions() for batch in partition.drain())

    def partitions(self) -> list[Partition]:
        self._divide()
        return self._partitions

    def _divide(self) -> None:
        for number, rows in divide(self._waiting, self._choose, PARTITIONS_A_RANK) if self._waiting else ():
            self._partitions[number].put(rows)
        self._waiting, self._waiting_bytes = [], 0


class GraceJoin:
    """Joins two sides a partition at a time, and holds at most about `memory` of one.

    A pair of partitions of which neither fits is divided again. If that does not shrink it, it has a key that is hot on
    both sides, and the left one is held in turns, with all of the right one streaming past each.
    """

    def __init__(self, shape: JoinShape, memory: int, batch_bytes: int) -> None:
        self._shape, self._memory, self._batch_bytes = shape, max(memory, MIB), batch_bytes

    def rows(self, left: Partitioned, right: Partitioned, depth: int = 1) -> Batches:
        pairs = list(zip(left.partitions(), right.partitions(), strict=True))
        total = sum(side.rows for pair in pairs for side in pair)
        for pair in pairs:
            costs = [build_bytes(side.bytes, side.rows) for side in pair]
            if min(costs) <= self._memory:
                held = costs.index(min(costs))
                yield from self._join(held, list(pair[held].drain()), pair[1 - held].drain())
            elif depth == 1 or pair[LEFT].rows + pair[RIGHT].rows < total:
                yield from self.rows(_divided(pair[LEFT], depth + 1), _divided(pair[RIGHT], depth + 1), depth + 1)
            else:
                for rows in gathered(pair[LEFT].drain(), self._memory // 4):
                    yield from self._join(LEFT, rows, pair[RIGHT])
                deque(pair[RIGHT].drain(), 0)

    def _join(
        self, side: int, held: list[pa.RecordBatch], streamed: Iterable[pa.RecordBatch]
    ) -> Iterator[pa.RecordBatch]:
        join = HashJoin(self._shape, side, held, self._batch_bytes)
        for batch in coalesce(streamed, min(MIB, self._batch_bytes)):
            yield from join.probe(batch)
        yield from join.unmatched()


def _divided(partition: Partition, depth: int) -> Partitioned:
    divided = Partitioned(partition.store, depth)
    for batch in partition.drain():
        divided.add(batch)
    return divided
