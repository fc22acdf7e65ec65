"""What stands at the shuffle's far end."""

from typing import ClassVar, Protocol

import pyarrow as pa

from mpiloc.mapreduce.batches import Batches

# The logical partitions that each rank owns. An aggregate that overflows works on one of them at a time.
PARTITIONS_A_RANK = 32


class Partitions(Protocol):
    """Divides a rank's own keys."""

    # Whether all the keys of a partition sort before those of the next.
    is_ordered: ClassVar[bool]

    def partitions(self, keys: pa.Array) -> pa.Array:
        """Give each key a number below PARTITIONS_A_RANK."""


class Reducer(Protocol):
    """Takes rows in any order, within the budget. It runs no user's function, so any one thread may feed it."""

    # The name of its time in the report.
    work: str

    def add(self, batch: pa.RecordBatch) -> None: ...

    def evict(self) -> Batches:
        """Start anew, and give back all that it had, in a form that `add` takes."""

    def finish(self) -> Batches: ...
