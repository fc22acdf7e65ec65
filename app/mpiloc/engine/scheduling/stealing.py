"""A rank's queue of splits, from which ranks that have finished may take."""

import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mpiloc.comm.service import Service
from mpiloc.comm.waiting import LONGEST_PAUSE, poll
from mpiloc.engine.scheduling.tasks import Task

# What a remote split is taken to cost, in local ones, until the rank has timed one.
REMOTE_GUESS = 4
# The same where the others' splits are cached, and would come from servers that all the ranks share.
UNCACHED_GUESS = 16
# Beside the ranks whose splits it holds, a rank asks so many others.
REMOTE_VICTIMS = 16


class Tolerance(NamedTuple):
    """A rank is slow if it would end after the one that asks by both so many seconds and this share of its time."""

    seconds: float
    share: float


# Ranks on a healthy cluster end a little apart, and keep their plan.
KEEPING_THE_PLAN = Tolerance(1.0, 0.5)
# Where stealing costs nothing, it evens out cores of unequal speed.
ENDING_TOGETHER = Tolerance(0.1, 0)


class TaskQueue:
    """`give` must be the service's handler of that name."""

    def __init__(
        self,
        tasks: Sequence[Task],
        host: str,
        tolerance: Tolerance = KEEPING_THE_PLAN,
        remote_guess: int = REMOTE_GUESS,
    ) -> None:
        self.planned = tasks
        self._remote_guess = remote_guess
        # Both by the tasks' ids.
        self._waiting = {id(task): task for task in tasks}
        self._stolen: dict[int, Task] = {}
        self._host = host
        self._tolerance = tolerance
        self._lock = threading.Lock()
        self._began = time.monotonic()
        self._running: Task | None = None
        self._running_since = self._began
        self._is_slow = False
        self._seconds = {True: 0.0, False: 0.0}
        self._bytes = {True: 0, False: 0}
        self.stolen_bytes = 0

    @property
    def done_bytes(self) -> int:
        return sum(self._bytes.values())

    def has_stolen(self, task: Task) -> bool:
        return id(task) in self._stolen

    def withdraw(self, task: Task) -> bool:
        """Keep a task from being stolen, and tell whether it is this rank's."""
        with self._lock:
            return self._waiting.pop(id(task), None) is not None or self.has_stolen(task)

    def claim(self, task: Task) -> bool:
        """The same, and time it from now to the next claim, or to `end_task`."""
        is_own = self.withdraw(task)
        if is_own:
            self.end_task()
            if not self.done_bytes:
                # What a stage does before its first split tells nothing of its pace.
                self._began = self._running_since
            self._running = task
        return is_own

    def end_task(self) -> None:
        task = self._running
        self._running = None
        began = self._running_since
        self._running_since = time.monotonic()
        if task:
            near = self._is_near(task, self._host)
            self._seconds[near] += self._running_since - began
            self._bytes[near] += task.split.length

    def stolen(self, service: Service, holders: Sequence[int]) -> Iterator[list[Task]]:
        """Take from slow ranks until every rank's own queue is empty. Collective, after the planned tasks."""
        group = service.group
        others = [(group.rank + step) % group.size for step in range(1, min(group.size, 1 + REMOTE_VICTIMS))]
        asks = [(rank, False) for rank in holders] + [(rank, True) for rank in others]
        everyone_done = service.begin_barrier()
        ask_at = time.monotonic() + self._tolerance.seconds / 20
        while True:
            poll(lambda: everyone_done.Test() or time.monotonic() >= ask_at, LONGEST_PAUSE / 2)  # noqa: B023
            if everyone_done.Test():
                return
            answers = (
                service.call(rank, "give", self._host, self._pace(True), self._pace(False) if remote_too else None)
                for rank, remote_too in asks
                if not everyone_done.Test()
            )
            tasks: list[Task] = next(filter(None, answers), [])
            self.stolen_bytes += sum(task.split.length for task in tasks)
            if tasks:
                self._stolen.update({id(task): task for task in tasks})
                yield tasks
            ask_at = 0 if tasks else time.monotonic() + self._tolerance.seconds / 4

    def give(self, host: str, near_pace: float, far_pace: float | None) -> list[Task]:
        """Give a rank that takes so many seconds a byte the last splits that it would finish sooner than this one."""
        with self._lock:
            # A rank that has yet to begin has no pace.
            if not (self._running or self.done_bytes):
                return []
            elapsed = time.monotonic() - self._began
            queued = sum(task.split.length for task in self._waiting.values())
            running = self._running
            # Counting the running split as done can only flatter this rank.
            own_pace = elapsed / max(1, self.done_bytes + (running.split.length if running else 0))
            self._is_slow |= queued * own_pace > max(self._tolerance.seconds, self._tolerance.share * elapsed)
            given: list[Task] = []
            their_seconds = given_bytes = 0.0
            offered = reversed(self._waiting.values()) if self._is_slow else ()
            for task in offered:
                pace = near_pace if self._is_near(task, host) else far_pace
                if pace is None:
                    continue
                # An eighth at a time leaves some for the other ranks, and keeps many small files from going singly.
                their_seconds += pace * task.split.length
                if their_seconds >= (queued - given_bytes) * own_pace or given_bytes > queued / 8:
                    break
                given.append(task)
                given_bytes += task.split.length
            for task in given:
                del self._waiting[id(task)]
            return given

    def _pace(self, near: bool) -> float:
        if self._bytes[near]:
            return self._seconds[near] / self._bytes[near]
        return sum(self._seconds.values()) / max(1, self.done_bytes) * (1 if near else self._remote_guess)

    @staticmethod
    def _is_near(task: Task, host: str) -> bool:
        """A file with no known hosts is as near to one rank as to another."""
        return not task.split.hosts or host in task.split.hosts
