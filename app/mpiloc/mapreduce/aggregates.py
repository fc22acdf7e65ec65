"""The reductions that run in native code."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from mpiloc.kernels.aggregate import HashTable, Operation


@dataclass(frozen=True)
class Aggregate:
    name: str
    operation: Operation

    def finish(self, partial: pa.RecordBatch) -> pa.RecordBatch:
        """Turn the rows of a `PartialTable` into keys and results."""
        return partial.select(["key", "count" if self.operation == "count" else "value"]).rename_columns(
            ["key", "value"]
        )


COUNT = Aggregate("count", "count")
SUM = Aggregate("sum", "sum")
MIN = Aggregate("min", "min")
MAX = Aggregate("max", "max")


class PartialTable:
    """Aggregates batches with the columns `key`, `value` unless it only counts, and `count` if they are partial."""

    def __init__(self, aggregate: Aggregate, *, seed: int) -> None:
        self._table = HashTable(aggregate.operation, seed=seed)

    def add(self, pairs: pa.RecordBatch) -> None:
        columns = dict(zip(pairs.schema.names, pairs.columns, strict=True))
        self._table.add(columns["key"], columns.get("value"), columns.get("count"))

    def partials(self, batch_bytes: int) -> Iterator[pa.RecordBatch]:
        for keys, values, counts in self._table.rows(batch_bytes):
            yield pa.record_batch({"key": keys, "count": counts} | ({} if values is None else {"value": values}))
