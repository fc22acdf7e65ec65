"""Lets rows wait on their own rank until the types of their columns are known."""

from typing import TYPE_CHECKING

import pyarrow as pa

from mpiloc.mapreduce.batches import Batches
from mpiloc.mapreduce.schemas import as_table, schema_of
from mpiloc.mapreduce.spool import Spool

if TYPE_CHECKING:
    from mpiloc.comm.group import Group


class Settling:
    """A column that is all None in one batch may be integers in the next, and floats on another rank."""

    work = "types"

    def __init__(self, spool: Spool, group: "Group") -> None:
        self._spool, self._group = spool, group

    def add(self, batch: pa.RecordBatch) -> None:
        self._spool.put(batch)

    def evict(self) -> Batches:
        return self._spool.drain()

    def finish(self) -> Batches:
        """Collective."""
        schema = schema_of(self._spool, self._group)
        return as_table(self._spool.drain(), schema) if len(schema) else iter(())
