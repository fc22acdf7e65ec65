"""One rank's rows of a stage: its inputs through the operator and the combiner, with the checkpoint kept in step."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain

import pyarrow as pa

from mpiloc.engine.batches import Batches, footprint, without_views
from mpiloc.engine.combining import Combining
from mpiloc.engine.plan import Output, RowsOf, Stage, Steps
from mpiloc.engine.scheduler import Work
from mpiloc.engine.scheduling.scanning import Scanner, Splits
from mpiloc.engine.scheduling.tasks import SAMPLE_BYTES, Task


class Pipeline:
    """`first_rows`, if it is called, `rows` and `last_rows` give each row of the output once, in that order.

    It reads no more input once it has given as many rows as the job's limit.
    """

    def __init__(self, stage: Stage, work: Work, scanner: Scanner, rows_of: RowsOf, rank: int) -> None:
        self._stage = stage
        self._work = work
        self._scanner = scanner
        self._rows_of = rows_of
        self._is_idle = stage.is_on_one_rank and rank != 0
        self._combining = Combining(stage.combiner, are_lent=stage.lends_rows)
        self._limit = stage.output.limit if isinstance(stage.output, Output) else None
        self._given_rows = self._given_bytes = self.scanned_bytes = 0
        for state in work.restored.states:
            stage.operator.stage_schema.include(state.stage_schema)
        # A later run may have other rows in its Results, so those are read when the recording is over.
        before = self._emitted(work.restored.rows(scanner.host), records=False) if work.recorder else self._rest()
        self._own_steps = chain(before, self._scan(work.queue.planned))

    @property
    def given(self) -> tuple[int, int]:
        """Its rows so far, and their bytes."""
        return self._given_rows, self._given_bytes

    def first_rows(self, limit: int) -> list[pa.RecordBatch]:
        """Give the output for a sample of the input, or about `limit` bytes of it. Not collective."""
        rows = []
        input_bytes = 0
        for step in self._own_steps:
            if isinstance(step, int):
                input_bytes += step
            else:
                rows.append(step)
                limit -= footprint(step)
            if limit <= 0 or input_bytes >= SAMPLE_BYTES:
                break
        return [*rows, *self.last_rows()]

    def rows(self) -> Batches:
        """Give all the rest. What the combiner then holds stays in it. Collective."""
        stolen = chain.from_iterable(map(self._scan, self._work.stolen))
        steps = chain(self._own_steps, stolen, self._after_splits())
        return (step for step in steps if not isinstance(step, int))

    def last_rows(self) -> Batches:
        return self._emitted(self._combining.flush())

    @property
    def _has_enough(self) -> bool:
        return self._limit is not None and self._given_rows >= self._limit

    def _after_splits(self) -> Steps:
        if self._work.recorder:
            self._work.recorder.end_map(self._combining)
            yield from self._rest()

    def _rest(self) -> Steps:
        if not self._is_idle:
            yield from self._combined(self._stage.operator.rest(self._rows_of))

    def _scan(self, tasks: Sequence[Task]) -> Steps:
        for some in self._in_rounds(tasks):
            with closing(Splits(some, self._stage.scans, self._work.queue, self._scanner)) as splits:
                if not self._has_enough:
                    yield from self._combined(self._stage.operator.scan(splits, self._rows_of))
            self.scanned_bytes += splits.opened_bytes
            if self._work.recorder:
                self._work.recorder.end_splits(splits.claimed, self._combining)

    def _in_rounds(self, tasks: Sequence[Task]) -> Iterator[list[Task]]:
        """A checkpoint can be taken only between two rounds."""
        if not self._stage.operator.scans_many_splits:
            yield from ([task] for task in tasks)
            return
        most_bytes = self._work.recorder.most_bytes_at_a_time if self._work.recorder else float("inf")
        some: list[Task] = []
        size = 0
        for task in sorted(tasks, key=lambda task: task.split[:2]):
            if size >= most_bytes:
                yield some
                some = []
                size = 0
            some.append(task)
            size += task.split.length
        if self._stage.scans:
            yield some

    def _combined(self, steps: Steps) -> Steps:
        for step in steps:
            yield from [step] if isinstance(step, int) else self._emitted(self._combining.push(step))
            if self._has_enough:
                return

    def _emitted(self, batches: Iterable[pa.RecordBatch], *, records: bool = True) -> Batches:
        for batch in map(without_views, batches):
            if records and self._work.recorder:
                self._work.recorder.record(batch)
            self._given_rows += len(batch)
            self._given_bytes += batch.get_total_buffer_size()
            yield batch
