"""A job's exchanges: from a rank's rows, through a partitioner and a shuffle, into each rank's receiver."""

import itertools
import threading
from collections.abc import Callable, Iterable
from functools import partial
from weakref import WeakSet

import pyarrow as pa

from mpiloc.comm.failure import fail_job
from mpiloc.comm.service import Service
from mpiloc.engine.batches import Batches, gathered
from mpiloc.engine.exchange.partitioning import Partitioner, RangePartitioner, partitioner_for
from mpiloc.engine.exchange.shuffle import Receive, Shuffle
from mpiloc.engine.exchange.streaming import StreamingShuffle
from mpiloc.engine.options import Options
from mpiloc.engine.plan import Exchange, Keep, Receiver
from mpiloc.engine.report.progress import Meter
from mpiloc.engine.report.timeline import Timeline
from mpiloc.engine.spool import SpillArea, Spool
from mpiloc.storage.commit import Staging


class Store:
    """The receiver that only keeps its rows."""

    work = "store"

    def __init__(self, area: SpillArea, memory: int) -> None:
        self._new_spool = partial(Spool, area, memory)
        self.spool = self._new_spool()

    def add(self, batch: pa.RecordBatch) -> None:
        self.spool.put(batch)

    def evict(self) -> Batches:
        old = self.spool
        self.spool = self._new_spool()
        return old.drain()

    def rows(self, schema: pa.Schema | None) -> Batches:
        return iter(self.spool)


class Routers:
    """Opens a job's exchanges, and counts what they send. `directory` is for a shuffle through files."""

    def __init__(
        self,
        service: Service,
        options: Options,
        directory: Staging | None,
        area: SpillArea,
        timeline: Timeline,
        meter: Meter,
    ) -> None:
        self._service = service
        self._directory = directory
        self._area = area
        self.options = options
        self.group = service.group
        self.timeline = timeline
        self.meter = meter
        self._stores = WeakSet[Store]()
        self._shuffle_numbers = itertools.count()
        self.sent_bytes = 0

    def open(self, exchange: Exchange) -> "Router":
        """Collective."""
        partitioner = partitioner_for(exchange.distribution, self.group)
        receiver = exchange.reducer.open(self._area, partitioner) if exchange.reducer else self._new_store()
        return Router(self, partitioner, receiver, is_local=isinstance(exchange.distribution, Keep))

    def move(self, batches: Iterable[tuple[int, pa.RecordBatch]], receive: Receive) -> None:
        """Send each batch to its rank, which gives them to `receive` one at a time. Collective."""
        receiving = threading.Lock()

        def receive_alone(batch: pa.RecordBatch) -> None:
            with receiving:
                receive(batch)

        shuffle = self.new_shuffle(receive_alone)
        for rank, batch in batches:
            shuffle.send(rank, batch)
        shuffle.finish()
        self.sent_bytes += shuffle.sent_bytes

    def new_shuffle(self, receive: Receive) -> Shuffle:
        """Collective."""
        group = self.group
        options = self.options
        number = next(self._shuffle_numbers)
        if self._directory is None:
            fail = partial(fail_job, self._service)
            return StreamingShuffle(group, number, options.compress, receive, options.budget.in_flight, fail)
        from mpiloc.engine.exchange.file_shuffles import FILE_SHUFFLES

        directory = self._directory / str(number)
        group.from_root(lambda: directory.fs.makedirs(directory.path))
        return FILE_SHUFFLES[options.shuffle](group, options.compress, receive, directory, options.scratch)

    def _new_store(self) -> Store:
        """All the stores that are still to be read share one part of the budget."""
        taken = sum(store.spool.memory_bytes for store in self._stores)
        store = Store(self._area, max(0, self.options.budget.stored - taken))
        self._stores.add(store)
        return store


class Router:
    """Making one, `sampled` and `finish` are collective."""

    def __init__(self, routers: Routers, partitioner: Partitioner, receiver: Receiver, *, is_local: bool) -> None:
        self._routers = routers
        self._partitioner = partitioner
        self.receiver = receiver
        self._receiving = threading.Lock()
        self.received_rows = self.received_bytes = 0
        self._shuffle = None if is_local else routers.new_shuffle(self._receive)

    def sampled(self, first_rows: Callable[[int], list[pa.RecordBatch]], input_bytes: int) -> Batches:
        """For a sort, take about so many bytes of the first rows to choose the ranges, and give those rows back."""
        if not isinstance(self._partitioner, RangePartitioner):
            return iter(())
        rows = first_rows(self._routers.options.budget.in_flight)
        self._partitioner.estimate(rows, input_bytes)
        return (rows.pop() for _ in range(len(rows)))

    def send(self, rows: Iterable[pa.RecordBatch]) -> None:
        routers = self._routers
        for batches in gathered(filter(len, rows), routers.options.budget.before_partitioning(routers.group.size)):
            for rank, own in self._partitioner.divide(batches):
                if self._shuffle:
                    self._shuffle.send(rank, own)
                else:
                    self._receive(own)

    def finish(self, last_rows: Iterable[pa.RecordBatch]) -> None:
        """Wait until every receiver has its rows, and move them once more if a sort's ranges have turned out uneven."""
        self._send_last(last_rows)
        if isinstance(self._partitioner, RangePartitioner) and self._partitioner.correct(self.received_rows):
            evicted = self.receiver.evict()
            self.received_rows = self.received_bytes = 0

            def next_evicted() -> pa.RecordBatch | None:
                with self._receiving:
                    return next(evicted, None)

            self._shuffle = self._routers.new_shuffle(self._receive)
            self._send_last(iter(next_evicted, None))
        # The shuffle refers back to this router, and the cycle would keep the receiver's rows alive.
        self._shuffle = None

    def _send_last(self, rows: Iterable[pa.RecordBatch]) -> None:
        self.send(self._routers.meter.counting("shuffle", rows))
        if self._shuffle:
            self._shuffle.finish()
            self._routers.sent_bytes += self._shuffle.sent_bytes

    def _receive(self, batch: pa.RecordBatch) -> None:
        with self._receiving, self._routers.timeline.work(self.receiver.work):
            self.received_rows += len(batch)
            self.received_bytes += batch.get_total_buffer_size()
            self.receiver.add(batch)
