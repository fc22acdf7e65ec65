"""A job's exchange: from the map's output, through a partitioner and a shuffle, into each rank's reducer."""

import threading
from collections.abc import Callable, Iterable

import pyarrow as pa

from mpiloc.kernels.partition import divide
from mpiloc.mapreduce.batches import gathered
from mpiloc.mapreduce.exchange.partitioning import ByRange, Partitioner
from mpiloc.mapreduce.exchange.shuffle import Receive, Shuffle
from mpiloc.mapreduce.operators.reducer import Reducer
from mpiloc.mapreduce.report.progress import Meter
from mpiloc.mapreduce.report.timeline import Timeline


class Router:
    """Making one and `finish` are collective. `gather_bytes` of rows are divided among the `ranks` at a time."""

    def __init__(
        self,
        partitioner: Partitioner,
        new_shuffle: Callable[[Receive], Shuffle],
        reducer: Reducer,
        timeline: Timeline,
        *,
        ranks: int,
        gather_bytes: int,
    ) -> None:
        self._partitioner, self._new_shuffle, self._reducer = partitioner, new_shuffle, reducer
        self._timeline, self._ranks, self._gather_bytes = timeline, ranks, gather_bytes
        self._reducing = threading.Lock()
        self._received_rows = 0
        self._shuffles = [new_shuffle(self._receive)]

    @property
    def sent_bytes(self) -> int:
        return sum(shuffle.sent_bytes for shuffle in self._shuffles)

    def send(self, pairs: Iterable[pa.RecordBatch]) -> None:
        for batches in gathered(pairs, self._gather_bytes):
            for rank, rows in divide(batches, self._partitioner.ranks, self._ranks):
                self._shuffles[-1].send(rank, rows)

    def finish(self, meter: Meter) -> None:
        """Wait until every reducer has its rows, and move them once more if a sort's ranges have turned out uneven."""
        self._shuffles[-1].finish()
        if isinstance(self._partitioner, ByRange) and self._partitioner.correct(self._received_rows):
            evicted = self._reducer.evict()

            def next_evicted() -> pa.RecordBatch | None:
                with self._reducing:
                    return next(evicted, None)

            self._shuffles.append(self._new_shuffle(self._receive))
            self.send(meter.counting("shuffle", iter(next_evicted, None)))
            self._shuffles[-1].finish()

    def _receive(self, batch: pa.RecordBatch) -> None:
        with self._reducing, self._timeline.work(self._reducer.work):
            self._received_rows += len(batch)
            self._reducer.add(batch)
