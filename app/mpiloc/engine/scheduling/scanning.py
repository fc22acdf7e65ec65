"""Opens a rank's splits, and keeps count of their bytes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from mpiloc.engine.batches import Batches
from mpiloc.engine.copying import copied, is_users
from mpiloc.engine.report.progress import Meter
from mpiloc.engine.report.timeline import Timeline
from mpiloc.engine.scheduling.stealing import TaskQueue
from mpiloc.engine.scheduling.tasks import Task
from mpiloc.formats.bad_rows import BadRowLog
from mpiloc.formats.base import Format
from mpiloc.formats.split_file import ReadTally, SplitFile
from mpiloc.placement import Split
from mpiloc.storage.cache.local import Cache
from mpiloc.storage.cache.reader import open_through


class Surveyed(Protocol):
    @property
    def format(self) -> Format: ...

    @property
    def survey(self) -> Any: ...


def read_split(source: Format, split: SplitFile) -> Batches:
    """A user's format may reuse a batch's memory for the next, so its batches are copied."""
    batches = source.read(split)
    return copied(batches) if is_users(source.read) else batches


class Scanner:
    def __init__(self, timeline: Timeline, meter: Meter, host: str, cache: Cache | None, *, direct: bool) -> None:
        self._timeline = timeline
        self._meter = meter
        self._cache = cache
        self._direct = direct
        self.host = host
        self.tally = ReadTally()
        self.bad_rows = BadRowLog()
        self.input_bytes = 0

    @contextmanager
    def opened(self, task: Task, survey: Any, *, is_stolen: bool) -> Iterator[SplitFile]:
        file = task.file
        split = task.split
        reader = open_through(self._cache, file, self.host, direct=self._direct)
        with (
            self._timeline.split(self.tally, file=file.url, offset=split.offset, length=split.length, stolen=is_stolen),
            SplitFile(file, reader, split.offset, split.end, self.tally, survey) as opened,
        ):
            opened.bad_rows = self.bad_rows
            yield opened
        self.show_progress()

    def show_progress(self) -> None:
        self._meter.update("map", self.tally.local_bytes + self.tally.remote_bytes + self.tally.cache_bytes)


class Splits:
    """Some of a rank's tasks. Another rank may steal each of them until it is claimed.

    Closing it claims the rest, which the operator has had no use for.
    """

    def __init__(
        self, tasks: Sequence[Task], scans: Mapping[int, Surveyed], queue: TaskQueue, scanner: Scanner
    ) -> None:
        self.tasks = tasks
        self._scans = scans
        self._queue = queue
        self._scanner = scanner
        self._is_own: dict[int, bool] = {}
        self._opened: set[int] = set()
        self.opened_bytes = 0

    @property
    def claimed(self) -> list[Split]:
        return [task.split for task in self.tasks if self._is_own.get(id(task))]

    def claim(self, task: Task) -> bool:
        """Tell whether the task is this rank's to read."""
        if id(task) not in self._is_own:
            self._is_own[id(task)] = self._queue.claim(task)
        return self._is_own[id(task)]

    @contextmanager
    def opened(self, task: Task) -> Iterator[SplitFile]:
        if self.claim(task) and id(task) not in self._opened:
            self._opened.add(id(task))
            self.opened_bytes += task.split.length
            self._scanner.input_bytes += task.split.length
        survey = self._scans[task.source].survey
        with self._scanner.opened(task, survey, is_stolen=self._queue.has_stolen(task)) as split:
            yield split

    def batches(self, task: Task, split: SplitFile) -> Batches:
        """Give what the task's format reads from its open split."""
        for batch in read_split(self._scans[task.source].format, split):
            yield batch
            self._scanner.show_progress()

    def close(self) -> None:
        self._queue.end_task()
        for task in self.tasks:
            if id(task) not in self._is_own:
                self._is_own[id(task)] = self._queue.withdraw(task)
