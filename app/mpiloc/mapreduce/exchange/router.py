"""A job's exchanges: from a rank's rows, through a partitioner and a shuffle, into each rank's reducer."""

import threading
from collections.abc import Iterable
from functools import partial
from typing import Protocol

import pyarrow as pa

from mpiloc.comm.failure import fail_job
from mpiloc.comm.service import Service
from mpiloc.kernels.partition import divide
from mpiloc.mapreduce.batches import Batches, from_frames, gathered, new_frame, to_frame
from mpiloc.mapreduce.exchange.partitioning import ByRange, Partitioner
from mpiloc.mapreduce.exchange.shuffle import Receive, Shuffle
from mpiloc.mapreduce.exchange.streaming import StreamingShuffle
from mpiloc.mapreduce.options import Options
from mpiloc.mapreduce.report.progress import Meter
from mpiloc.mapreduce.report.timeline import Timeline
from mpiloc.storage.commit import Staging


class Receiver(Protocol):
    """The part of a `Reducer` that a shuffle needs."""

    work: str

    def add(self, batch: pa.RecordBatch) -> None: ...

    def evict(self) -> Batches: ...


class Routers:
    """Opens a job's exchanges, and counts what they send.

    `directory` is for a shuffle through files. All is collective.
    """

    def __init__(
        self, service: Service, options: Options, directory: Staging | None, timeline: Timeline, meter: Meter
    ) -> None:
        self._service, self._options, self._directory = service, options, directory
        self.group, self.timeline, self.meter = service.group, timeline, meter
        self.gather_bytes = options.budget.before_partitioning(self.group.size)
        self._shuffles, self._broadcast_bytes = list[Shuffle](), 0

    @property
    def sent_bytes(self) -> int:
        return self._broadcast_bytes + sum(shuffle.sent_bytes for shuffle in self._shuffles)

    def open(self, partitioner: Partitioner | None, reducer: Receiver) -> "Router":
        return Router(self, partitioner, reducer)

    def broadcast(self, batches: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
        """Give every rank all the ranks' rows, in one order. It empties the list, which has one schema."""
        frame = to_frame(pa.Table.from_batches(batches), self._options.compress) if batches else b""
        batches.clear()
        self._broadcast_bytes += len(frame) * (self.group.size - 1)
        frames = self.group.exchange(dict.fromkeys(range(self.group.size), frame), new_frame)
        return [batch for each in frames.values() for batch in from_frames(each, len(each))]

    def new_shuffle(self, receive: Receive) -> Shuffle:
        group, options = self.group, self._options
        if self._directory is None:
            fail = partial(fail_job, self._service)
            self._shuffles.append(StreamingShuffle(group, options.compress, receive, options.budget.in_flight, fail))
        else:
            from mpiloc.mapreduce.exchange.file_shuffles import FILE_SHUFFLES

            directory = self._directory / str(len(self._shuffles))
            group.from_root(lambda: directory.fs.makedirs(directory.path))
            self._shuffles.append(
                FILE_SHUFFLES[options.shuffle](group, options.compress, receive, directory, options.scratch)
            )
        return self._shuffles[-1]


class Router:
    """Without a partitioner, rows stay on their rank. Making one and `finish` are collective."""

    def __init__(self, routers: Routers, partitioner: Partitioner | None, reducer: Receiver) -> None:
        self._routers, self._partitioner, self._reducer = routers, partitioner, reducer
        self._reducing = threading.Lock()
        self._received_rows = 0
        self._shuffle = routers.new_shuffle(self._receive) if partitioner else None

    def send(self, pairs: Iterable[pa.RecordBatch]) -> None:
        for batches in gathered(pairs, self._routers.gather_bytes):
            if self._partitioner and self._shuffle:
                for rank, rows in divide(batches, self._partitioner.ranks, self._routers.group.size):
                    self._shuffle.send(rank, rows)
            else:
                self._receive(pa.concat_batches(batches))

    def finish(self, last_pairs: Iterable[pa.RecordBatch] = ()) -> None:
        """Wait until every reducer has its rows, and move them once more if a sort's ranges have turned out uneven."""
        self._send_last(last_pairs)
        if isinstance(self._partitioner, ByRange) and self._partitioner.correct(self._received_rows):
            evicted = self._reducer.evict()

            def next_evicted() -> pa.RecordBatch | None:
                with self._reducing:
                    return next(evicted, None)

            self._shuffle = self._routers.new_shuffle(self._receive)
            self._send_last(iter(next_evicted, None))

    def _send_last(self, pairs: Iterable[pa.RecordBatch]) -> None:
        self.send(self._routers.meter.counting("shuffle", pairs))
        if self._shuffle:
            self._shuffle.finish()

    def _receive(self, batch: pa.RecordBatch) -> None:
        with self._reducing, self._routers.timeline.work(self._reducer.work):
            self._received_rows += len(batch)
            self._reducer.add(batch)
