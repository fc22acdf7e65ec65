"""Keeping only a job's first rows."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pyarrow as pa

from mpiloc.engine.batches import Batches, empty_batch
from mpiloc.engine.spool import Spool

if TYPE_CHECKING:
    from mpiloc.comm.group import Group


def head(batches: Iterable[pa.RecordBatch], limit: int) -> Batches:
    """Give the first rows, and ask for no more. It takes the first batch in any case."""
    for batch in batches:
        yield batch[:limit]
        if (limit := limit - len(batch)) <= 0:
            return


def head_of_all(batches: Iterable[pa.RecordBatch], limit: int, group: "Group", spool: Spool) -> Batches:
    """Give this rank's part of the first rows, in the order of the ranks. Collective."""
    for batch in batches:
        spool.put(batch[: max(0, limit - spool.rows)])
    before = sum(rows for (rows,) in group.allgather_ints(spool.rows)[: group.rank])
    yield from map(empty_batch, spool.schemas[:1])
    yield from head(spool.drain(), max(0, limit - before))
