"""Readies a job's joins, so that what is left for the map is a stream of splits or of rows on each rank.

broadcast   Every rank gets all of the smaller side. The larger one is mapped where it lies, through the hash table.
shuffle     Both sides go to the ranks of their keys, which join them a partition at a time.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import pyarrow as pa

from mpiloc.comm.group import Group
from mpiloc.mapreduce.batches import (
    Batches,
    Mapper,
    by_null_key,
    coalesce,
    footprint,
    mapped,
)
from mpiloc.mapreduce.budget import Budget
from mpiloc.mapreduce.exchange.partitioning import ByHash
from mpiloc.mapreduce.exchange.router import Routers
from mpiloc.mapreduce.inputs.relations import Held, Joined, Relation, Scan
from mpiloc.mapreduce.inputs.scanning import Scanner
from mpiloc.mapreduce.operators.joining import LEFT, RIGHT, GraceJoin, HashJoin, JoinShape, Partitioned, build_bytes
from mpiloc.mapreduce.scheduling.tasks import Task
from mpiloc.mapreduce.spool import BatchStore, SpillArea, Spool
from mpiloc.sizes import GIB, MIB

# A side of this size is broadcast even where a shuffle would move less, since that takes fewer steps.
SMALL_BYTES = 4 * MIB


@dataclass(frozen=True)
class Feed:
    """A rank's part of an input: the splits of a `scan`, or `rows`, both through `mapper`. Then `last_rows`."""

    scan: int | None = None
    rows: Iterable[pa.RecordBatch] = ()
    # About how many bytes the rows have.
    size: int = 0
    mapper: Mapper = lambda batch: iter([batch])
    # Collective.
    last_rows: Callable[[], Iterable[pa.RecordBatch]] = tuple

    def then(self, mapper: Mapper) -> Self:
        return replace(
            self,
            mapper=lambda batch: mapped(mapper, self.mapper(batch)),
            last_rows=lambda: mapped(mapper, self.last_rows()),
        )


@dataclass
class Feeder:
    """`budget` is each join's. `take_tasks` gives this rank's splits of a scan, which the map will then not read."""

    scanner: Scanner
    take_tasks: Callable[[int], Sequence[Task]]
    routers: Routers
    area: SpillArea
    budget: Budget

    @property
    def group(self) -> Group:
        return self.routers.group

    def feed(self, relation: Relation, *, is_resumed: bool = False) -> Feed:
        """Collective. A run that `is_resumed` broadcasts, as the run that left its checkpoint did."""
        if isinstance(relation, Scan):
            return Feed(scan=relation.number)
        if isinstance(relation, Held):
            return Feed(rows=relation.rows(), size=relation.spool.bytes)
        shape, side = relation.shape, relation.small
        small = self._keyed(relation, side)
        limit, rest = min(GIB, self.budget.total), self._own_rows(small)
        first = _first_rows(rest, None if is_resumed else limit)
        if has_all := not self.group.any(_cost(first) > limit and not is_resumed):
            first += small.last_rows()
        size, rows = map(
            sum, zip(*self.group.allgather_ints(sum(map(footprint, first)), sum(map(len, first))), strict=True)
        )
        large = self._keyed(relation, 1 - side, is_resumed=is_resumed)
        is_cheaper = size <= SMALL_BYTES or size * (self.group.size - 1) <= relation.sides[1 - side].size
        if is_resumed or (has_all and build_bytes(size, rows) <= limit and is_cheaper):
            return self._broadcast(shape, side, first, large)
        held = (first.pop() for _ in range(len(first)))
        streams = {
            side: held if has_all else chain(held, rest, _later(small)),
            1 - side: chain(self._own_rows(large), _later(large)),
        }
        return self._shuffled(shape, streams)

    def _keyed(self, relation: Joined, side: int, *, is_resumed: bool = False) -> Feed:
        feed = self.feed(relation.sides[side], is_resumed=is_resumed)
        return feed.then(lambda batch: iter([relation.shape.keyed(side, batch)] if len(batch) else []))

    def _own_rows(self, feed: Feed) -> Batches:
        for task in () if feed.scan is None else self.take_tasks(feed.scan):
            yield from self.scanner.read(task, feed.mapper)
        yield from mapped(feed.mapper, feed.rows)

    def _broadcast(self, shape: JoinShape, side: int, own: list[pa.RecordBatch], large: Feed) -> Feed:
        join = HashJoin(shape, side, self.routers.broadcast(own), self.budget.batch)
        feed = large.then(join.probe)

        def last_rows() -> Batches:
            yield from feed.last_rows()
            if join.matched is not None:
                self.group.any_of_each(join.matched)
                yield from join.unmatched() if self.group.rank == 0 else ()

        return replace(feed, last_rows=last_rows)

    def _shuffled(self, shape: JoinShape, streams: Mapping[int, Batches]) -> Feed:
        store = BatchStore(self.area, self.budget.total // 2)
        sides, keyless = [Partitioned(store), Partitioned(store)], Spool(self.area)

        def with_keys(side: int) -> Batches:
            """Rows with no key match nothing, and would all crowd one rank."""
            for is_null, rows in (each for batch in streams[side] for each in by_null_key(batch)):
                if not is_null:
                    yield rows
                elif side == LEFT and shape.keeps_left:
                    keyless.put(rows)

        for side in streams:
            self.routers.open(ByHash(self.group), sides[side]).finish(with_keys(side))
        joined = GraceJoin(shape, self.budget.total // 2, self.budget.batch).rows(sides[LEFT], sides[RIGHT])
        size = keyless.bytes + sum(partition.bytes for side in sides for partition in side.partitions())
        return Feed(rows=coalesce(chain(joined, map(shape.unmatched, keyless.drain())), self.budget.batch), size=size)


def _later(feed: Feed) -> Batches:
    yield from feed.last_rows()


def _cost(batches: Sequence[pa.RecordBatch]) -> int:
    return 2 * sum(map(footprint, batches))


def _first_rows(batches: Batches, limit: int | None) -> list[pa.RecordBatch]:
    """Take all the batches, or else enough that their `_cost` is over the limit."""
    taken, cost = [], 0
    for batch in batches:
        taken.append(batch)
        if limit is not None and (cost := cost + _cost([batch])) > limit:
            break
    return taken
