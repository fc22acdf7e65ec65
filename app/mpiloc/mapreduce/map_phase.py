"""One rank's map: its inputs through the mappers and the combiner, with the checkpoint kept in step."""

from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa

from mpiloc.formats.split_file import ReadTally, SplitFile
from mpiloc.mapreduce import current
from mpiloc.mapreduce.batches import Batches, footprint
from mpiloc.mapreduce.checkpoint.recorder import Recorder
from mpiloc.mapreduce.operators.combining import Combining
from mpiloc.mapreduce.operators.pairs import without_views
from mpiloc.mapreduce.plan import Plan
from mpiloc.mapreduce.preparation import Prepared
from mpiloc.mapreduce.report.progress import Meter
from mpiloc.mapreduce.report.timeline import Timeline
from mpiloc.mapreduce.result import Result
from mpiloc.mapreduce.scheduling.stealing import TaskQueue
from mpiloc.mapreduce.scheduling.tasks import SAMPLE_BYTES, Task
from mpiloc.storage.locations import open_reader

# Output, and after each batch of input None, at which the caller can pause even if the map gives nothing.
_Steps = Iterator[pa.RecordBatch | None]


class MapPhase:
    """`first_rows`, if it is called, `rows` and `last_rows` give each row of the output once, in that order."""

    def __init__(
        self,
        plan: Plan,
        queue: TaskQueue,
        prepared: Prepared,
        recorder: Recorder | None,
        timeline: Timeline,
        meter: Meter,
        *,
        host: str,
        direct: bool,
    ) -> None:
        self.tally = ReadTally()
        self._plan, self._queue, self._recorder = plan, queue, recorder
        self._timeline, self._meter, self._host, self._direct = timeline, meter, host, direct
        self._combining = Combining(plan.combiner)
        self._mapped_bytes = 0
        self._surveys, restored = prepared.surveys, prepared.restored
        for state in restored.states:
            plan.checker.agree(state.layout, state.has_floats)
        # A later run may have other rows in its Results, so those are mapped when the recording is over.
        before = restored.rows(host) if recorder else self._map_results()
        self._own_steps = chain(before, self._map_splits(queue.own()))

    def first_rows(self, limit: int) -> list[pa.RecordBatch]:
        """Give the output for a sample of the input, or about `limit` bytes of it. Not collective."""
        rows = []
        for step in self._own_steps:
            if step is not None:
                rows.append(step)
                limit -= footprint(step)
            if limit <= 0 or (step is None and self._mapped_bytes >= SAMPLE_BYTES):
                break
        return [*rows, *self.last_rows()]

    def rows(self, stolen: Iterable[Task]) -> Batches:
        """Map all the rest. What the combiner then holds stays in it."""
        steps = chain(self._own_steps, self._map_splits(stolen), self._after_splits())
        return (step for step in steps if step is not None)

    def last_rows(self) -> Batches:
        return self._emitted(self._combining.flush())

    def _after_splits(self) -> _Steps:
        if self._recorder:
            self._recorder.end_map(self._combining)
            yield from self._map_results()

    def _map_results(self) -> _Steps:
        for number, source in enumerate(self._plan.sources):
            for batch in source.spool if isinstance(source, Result) else ():
                yield from self._map(number, batch)

    def _map_splits(self, tasks: Iterable[Task]) -> _Steps:
        formats, tally = self._plan.formats, self.tally
        for task in tasks:
            number, file, (_, offset, length, _) = task
            reader = open_reader(file, self._host, direct=self._direct)
            # A rank steals only after all its own splits.
            is_stolen = self._queue.stolen_bytes > 0
            with (
                self._timeline.split(tally, file=file.url, offset=offset, length=length, stolen=is_stolen),
                SplitFile(file, reader, offset, offset + length, tally, self._surveys[number]) as split,
                current.reading(split),
            ):
                for batch in formats[number].read(split):
                    yield from self._map(number, batch)
                    self._meter.update("map", tally.local_bytes + tally.remote_bytes)
            if self._recorder:
                self._recorder.end_split(task.split, self._combining)

    def _map(self, source: int, batch: pa.RecordBatch) -> _Steps:
        for pairs in self._plan.mappers[source](batch):
            yield from self._emitted(self._combining.push(pairs))
        self._mapped_bytes += batch.get_total_buffer_size()
        yield None

    def _emitted(self, batches: Batches) -> Batches:
        for batch in map(without_views, batches):
            if self._recorder:
                self._recorder.record(batch)
            yield batch
