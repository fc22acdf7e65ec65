"""Shares out each stage's splits: those that no checkpoint has, by where their blocks lie now."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, NamedTuple

from mpiloc.comm.caches import ask_caches
from mpiloc.comm.group import Group
from mpiloc.comm.service import Service
from mpiloc.comm.waiting import has_core_for_each_rank
from mpiloc.engine.checkpoint.directory import CheckpointDirectory, Restored
from mpiloc.engine.checkpoint.observer import Observer
from mpiloc.engine.checkpoint.recorder import Recorder
from mpiloc.engine.options import Options
from mpiloc.engine.plan import ByRange, Exchange, Output, Stage
from mpiloc.engine.report.timeline import Timeline
from mpiloc.engine.scheduling.numbering import number_splits
from mpiloc.engine.scheduling.stealing import ENDING_TOGETHER, KEEPING_THE_PLAN, REMOTE_GUESS, UNCACHED_GUESS, TaskQueue
from mpiloc.engine.scheduling.tasks import Assignment, Task, plan_job
from mpiloc.engine.spool import SpillArea
from mpiloc.errors import MpilocWarning
from mpiloc.storage.cache.holders import bridged
from mpiloc.storage.cache.local import Cache

if TYPE_CHECKING:
    from mpiloc.engine.checkpoint.resumption import Checkpoint


class Work(NamedTuple):
    """One rank's part of a stage's scans. Going through `stolen` is collective."""

    queue: TaskQueue
    stolen: Iterable[Sequence[Task]] = ()
    restored: Restored = Restored()
    recorder: Recorder | None = None

    @property
    def planned_bytes(self) -> int:
        return sum(task.split.length for task in self.queue.planned) + self.restored.input_bytes


class _Prepared(NamedTuple):
    assignment: Assignment
    directory: CheckpointDirectory | None
    restored: Restored
    # How many splits this run and the earlier ones have numbered.
    split_count: int


class Scheduler:
    """Making one is collective. `give` must be the service's handler of that name."""

    def __init__(
        self,
        group: Group,
        hosts: Sequence[str],
        options: Options,
        area: SpillArea,
        timeline: Timeline,
        checkpoint: "Checkpoint | None",
    ) -> None:
        self._group = group
        self._hosts = hosts
        self._checkpoint = checkpoint
        self.options = options
        self.area = area
        self.timeline = timeline
        self.cache = Cache(options.cache_settings, is_one_pass=True) if options.cache_settings else None
        self._has_caches = group.any(self.cache is not None)
        self._prepared: _Prepared | None = None
        self._queue = TaskQueue([], group.host)
        self._recorders: list[Recorder] = []
        self.stolen_bytes = self.restored_bytes = 0
        self.restored_counters = Counter[str]()

    @property
    def first_stage_bytes(self) -> int:
        return self._prepared.assignment.job_bytes if self._prepared else 0

    def give(self, host: str, near_pace: float, far_pace: float | None) -> list[Task]:
        return self._queue.give(host, near_pace, far_pace)

    def prepare(self, stage: Stage) -> None:
        """Plan the next stage ahead, while an error can still be raised on all the ranks. Collective."""
        if not stage.scans:
            return
        group = self._group
        directory = self._directory_of(stage)
        restored = Restored.find(directory, group, self._hosts) if directory else Restored()
        formats = {number: scan.format for number, scan in stage.scans.items()}
        files = [(number, file) for number, scan in stage.scans.items() for file in scan.files]
        if self._has_caches:
            held = ask_caches(group, self._hosts, self.cache, [file for _, file in files])
            files = [(number, bridged(file)) for (number, _), file in zip(files, held, strict=True)]
        is_sorting = isinstance(stage.output, Exchange) and isinstance(stage.output.distribution, ByRange)
        samples = is_sorting and not stage.operator.scans_many_splits
        own = group.scatter_from_root(
            lambda: plan_job(
                formats,
                files,
                self._hosts,
                self.options,
                restored.finished,
                samples=samples,
                least_gain_bytes=stage.operator.least_gain_bytes,
                least_split=stage.operator.least_split,
            )
        )
        split_count = number_splits(formats.values(), own.tasks, restored.split_count, group)
        self._prepared = _Prepared(own, directory, restored, split_count)

    @contextmanager
    def assigned(self, stage: Stage, service: Service) -> Iterator[Work]:
        """Collective."""
        if self._prepared is None:
            self.prepare(stage)
        prepared = self._prepared
        self._prepared = None
        if prepared is None:
            yield Work(TaskQueue([], self._group.host))
            return
        self._queue = queue = self._new_queue(stage, prepared.assignment)
        steals = self.options.steal and self.options.placement == "optimal" and self._group.size > 1
        stolen = (
            queue.stolen(service, prepared.assignment.holders)
            if steals and prepared.assignment.has_waiting_tasks
            else ()
        )
        recorder = self._new_recorder(stage, prepared)
        with recorder.observer.watching() if recorder else nullcontext():
            yield Work(queue, stolen, prepared.restored, recorder)
        self.stolen_bytes += queue.stolen_bytes
        self.restored_bytes += prepared.restored.input_bytes
        self.restored_counters.update(prepared.restored.counters)

    def await_checkpoint(self) -> None:
        for recorder in self._recorders:
            recorder.await_writes()

    def remove_checkpoint(self) -> None:
        if self._checkpoint:
            self._checkpoint.directory.remove()

    def _new_queue(self, stage: Stage, assignment: Assignment) -> TaskQueue:
        # With no exchange, a stolen split's rows would land in another part.
        is_free = isinstance(stage.output, Exchange) and len(set(self._hosts)) == 1 and has_core_for_each_rank()
        tolerance = ENDING_TOGETHER if is_free else KEEPING_THE_PLAN
        return TaskQueue(assignment.tasks, self._group.host, tolerance, UNCACHED_GUESS if self.cache else REMOTE_GUESS)

    def _directory_of(self, stage: Stage) -> CheckpointDirectory | None:
        if not self._checkpoint or (isinstance(stage.output, Output) and stage.output.limit is not None):
            return None
        if stage.checkpoint_key is not None:
            return self._checkpoint.directory.for_stage(stage.checkpoint_key)
        if self._group.rank == 0:
            scans = " and ".join(map(str, stage.scans.values()))
            problem = "it is joined with rows that may differ in a later run, as a Result's or a LIMIT's may"
            warnings.warn(f"the {scans} has no checkpoint, since {problem}", MpilocWarning, 2)
        return None

    def _new_recorder(self, stage: Stage, prepared: _Prepared) -> Recorder | None:
        if not (self._checkpoint and prepared.directory):
            return None
        recorder = Recorder(
            prepared.directory.stem(self._group.rank),
            prepared.assignment.own_bytes,
            prepared.split_count,
            stage.operator.stage_schema,
            Observer(vouches=self._checkpoint.is_vouched_for),
            self.options,
            self.timeline,
        )
        self._recorders.append(recorder)
        return recorder
