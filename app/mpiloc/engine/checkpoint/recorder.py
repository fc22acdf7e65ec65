"""Writes one rank's files of a checkpoint, while it maps."""

import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any

import pyarrow as pa

from mpiloc.engine import current
from mpiloc.engine.batches import coalesce, footprint, without_views
from mpiloc.engine.checkpoint.files import FileWriter
from mpiloc.engine.checkpoint.observer import Observer
from mpiloc.engine.checkpoint.state import State
from mpiloc.engine.combining import Combining
from mpiloc.engine.options import Options
from mpiloc.engine.report.timeline import Timeline
from mpiloc.engine.schemas import StageSchema
from mpiloc.errors import MpilocWarning, describe
from mpiloc.placement import Split
from mpiloc.runtime.threads import in_thread
from mpiloc.sizes import GIB, MIB
from mpiloc.storage import Location

# A state is due when the map has taken about ten times what the state will, which these give in bytes of input.
INPUT_FOR_A_STATE = 32 * MIB
INPUT_FOR_A_ROW = 400
# But a rank's share is recorded in no more and no fewer steps than these, and at least once in so many seconds.
MOST_STEPS = 12
FEWEST_STEPS = 3
SECONDS_BETWEEN_STATES = 60


class Recorder:
    """Its files' names begin with `stem`. If one cannot be written, it warns and stops, and the job goes on."""

    def __init__(
        self,
        stem: Location,
        input_bytes: int,
        split_count: int,
        stage_schema: StageSchema,
        observer: Observer,
        options: Options,
        timeline: Timeline,
    ) -> None:
        self._split_count = split_count
        self.observer = observer
        self._earlier_counters = current.counters_of_map()
        self._stem = stem
        self._stage_schema = stage_schema
        self._options = options
        self._timeline = timeline
        self._numbers = count()
        self._is_recording = True
        self._input_bytes = input_bytes
        self._mapped_bytes = 0
        self._saved_bytes = 0
        self._due = time.monotonic() + SECONDS_BETWEEN_STATES
        self._ranges = list[Split]()
        self._rows_files = list[str]()
        self._rows: FileWriter | None = None
        self._waiting = list[pa.RecordBatch]()
        self._waiting_bytes = 0
        # Gives the name of the latest state, once that is closed.
        self._closing: Future[str] | None = None

    def record(self, batch: pa.RecordBatch) -> None:
        """Take rows that leave the map."""
        if self._is_recording:
            self._waiting.append(batch)
            self._waiting_bytes += footprint(batch)
            if self._waiting_bytes >= MIB:
                with self._writing():
                    self._write_waiting()

    @property
    def most_bytes_at_a_time(self) -> int:
        """For an operator that takes many splits together."""
        return max(1, min(GIB, self._input_bytes // FEWEST_STEPS))

    def end_splits(self, splits: Sequence[Split], combining: Combining) -> None:
        """All their output has been recorded, or is in the combiner."""
        if not splits:
            return
        self._ranges += splits
        self._mapped_bytes += sum(split.length for split in splits)
        if (
            time.monotonic() >= self._due
            or (self._has_passed_step(FEWEST_STEPS) and self._mapped_bytes < self._input_bytes)
            or (self._has_passed_step(MOST_STEPS) and self._is_worthwhile(combining))
        ):
            self._save(combining)

    def end_map(self, combining: Combining) -> None:
        """Nothing is recorded after it."""
        if self._rows or self._is_worthwhile(combining):
            self._save(combining)
        self._is_recording = False

    def await_writes(self) -> None:
        if self._closing:
            with self._writing():
                self._closing.result()

    def _has_passed_step(self, steps: int) -> bool:
        step = max(1, self._input_bytes // steps)
        return self._mapped_bytes // step > self._saved_bytes // step

    def _is_worthwhile(self, combining: Combining) -> bool:
        return self._mapped_bytes - self._saved_bytes >= INPUT_FOR_A_STATE + INPUT_FOR_A_ROW * combining.held_rows

    def _save(self, combining: Combining) -> None:
        if self._is_recording and (unobservable := self.observer.unobservable):
            self._stop(f"its map has read {unobservable}, where a later run could not notice a change")
        if not self._is_recording:
            return
        with self._writing():
            if self._closing and self._closing.done():
                self._closing.result()
            self._write_waiting()
            file = self._create("state")
            for batch in combining.snapshot():
                file.write(without_views(batch))
            counters = current.counters_of_map()
            counters.subtract(self._earlier_counters)
            state = State(
                self._ranges,
                [*self._rows_files],
                {name: amount for name, amount in counters.items() if amount or name not in self._earlier_counters},
                self._stage_schema.schema,
                dict(self.observer.seen),
                self._split_count,
            )
            # Closing a file on HDFS is mostly waiting.
            self._closing = in_thread(partial(self._close, self._rows, file, state.to_footer(), self._closing))
            self._rows = None
            self._saved_bytes = self._mapped_bytes
            self._due = time.monotonic() + SECONDS_BETWEEN_STATES

    def _close(
        self, rows: FileWriter | None, state: FileWriter, footer: dict[str, Any], earlier: Future[str] | None
    ) -> str:
        closing_rows = in_thread(partial(rows.close, {})) if rows else None
        state.close(footer)
        if closing_rows:
            closing_rows.result()
        if earlier:
            self._stem.fs.remove((self._stem.parent / earlier.result()).path)
        return state.name

    def _write_waiting(self) -> None:
        waiting = self._waiting
        self._waiting = []
        self._waiting_bytes = 0
        batches = coalesce(waiting, 4 * MIB) if len(waiting) > 4 else waiting
        for batch in batches:
            if self._rows is None:
                self._rows = self._create("rows")
                self._rows_files.append(self._rows.name)
            self._rows.write(batch)

    def _create(self, kind: str) -> FileWriter:
        location = self._stem.at(f"{self._stem.path}-{next(self._numbers)}.{kind}")
        return FileWriter(location, self._options.scratch)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with self._timeline.work("checkpoint"):
                yield
        except OSError as error:
            self._closing = None
            self._stop(describe(error))

    def _stop(self, cause: str) -> None:
        self._is_recording = False
        warnings.warn(f"the job goes on without adding to its checkpoint: {cause}", MpilocWarning, 2)
