"""A rank's queue of splits, from which ranks that have finished may take."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mpiloc.comm.service import Service
from mpiloc.comm.waiting import LONGEST_PAUSE
from mpiloc.mapreduce.scheduling.tasks import Task

# What a remote split is taken to cost, in local ones, until the rank has timed one.
REMOTE_GUESS = 4
# The same where the others' splits are cached, and would come from servers that all the ranks share.
UNCACHED_GUESS = 16
# Beside the ranks whose splits it holds, a rank asks so many others.
STRANGERS = 16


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
        self, tasks: Sequence[Task], host: str, tolerance: Tolerance, remote_guess: int = REMOTE_GUESS
    ) -> None:
        self._remote_guess = remote_guess
        self._waiting = deque(tasks)
        self._host, self._tolerance = host, tolerance
        self._lock = threading.Lock()
        self._began = time.monotonic()
        self._running_bytes = 0
        self._is_slow = False
        self._seconds = {True: 0.0, False: 0.0}
        self._bytes = {True: 0, False: 0}
        self.stolen_bytes = 0

    @property
    def done_bytes(self) -> int:
        return sum(self._bytes.values())

    def withdraw(self, source: int) -> list[Task]:
        """Take an input's tasks out of the queue, before the map begins."""
        with self._lock:
            tasks, self._waiting = self._waiting, deque(task for task in self._waiting if task.source != source)
        return [task for task in tasks if task.source == source]

    def own(self) -> Iterator[Task]:
        self._began = time.monotonic()
        while True:
            with self._lock:
                if not self._waiting:
                    return
                task = self._waiting.popleft()
            yield from self._timed([task])

    def stolen(self, service: Service, holders: Sequence[int]) -> Iterator[Task]:
        """Take from slow ranks until every rank's own queue is empty. Collective, after `own`."""
        group = service.group
        others = [(group.rank + step) % group.size for step in range(1, min(group.size, 1 + STRANGERS))]
        asks = [(rank, False) for rank in holders] + [(rank, True) for rank in others]
        everyone_done = service.begin_barrier()
        ask_at = time.monotonic() + self._tolerance.seconds / 20
        while not everyone_done.Test():
            if time.monotonic() < ask_at:
                time.sleep(LONGEST_PAUSE / 2)
                continue
            answers = (
                service.call(rank, "give", self._host, self._pace(True), self._pace(False) if remote_too else None)
                for rank, remote_too in asks
                if not everyone_done.Test()
            )
            tasks: list[Task] = next(filter(None, answers), [])
            self.stolen_bytes += sum(task.split.length for task in tasks)
            yield from self._timed(tasks)
            ask_at = 0 if tasks else time.monotonic() + self._tolerance.seconds / 4

    def give(self, host: str, near_pace: float, far_pace: float | None) -> list[Task]:
        """Give a rank that takes so many seconds a byte the last splits that it would finish sooner than this one."""
        with self._lock:
            elapsed = time.monotonic() - self._began
            queued = sum(task.split.length for task in self._waiting)
            # Counting the running split as done can only flatter this rank.
            own_pace = elapsed / max(1, self.done_bytes + self._running_bytes)
            self._is_slow |= queued * own_pace > max(self._tolerance.seconds, self._tolerance.share * elapsed)
            given: list[Task] = []
            their_seconds = given_bytes = 0.0
            for task in [*reversed(self._waiting)] if self._is_slow else ():
                pace = near_pace if self._is_near(task, host) else far_pace
                if pace is None:
                    continue
                # An eighth at a time leaves some for the other ranks, and keeps many small files from going singly.
                their_seconds += pace * task.split.length
                if their_seconds >= (queued - given_bytes) * own_pace or given_bytes > queued / 8:
                    break
                given.append(task)
                given_bytes += task.split.length
            taken = set(map(id, given))
            self._waiting = deque(task for task in self._waiting if id(task) not in taken)
            return given

    def _timed(self, tasks: Sequence[Task]) -> Iterator[Task]:
        for task in tasks:
            began, self._running_bytes = time.monotonic(), task.split.length
            yield task
            near, self._running_bytes = self._is_near(task, self._host), 0
            self._seconds[near] += time.monotonic() - began
            self._bytes[near] += task.split.length

    def _pace(self, near: bool) -> float:
        if self._bytes[near]:
            return self._seconds[near] / self._bytes[near]
        return sum(self._seconds.values()) / max(1, self.done_bytes) * (1 if near else self._remote_guess)

    @staticmethod
    def _is_near(task: Task, host: str) -> bool:
        """A file with no known hosts is as near to one rank as to another."""
        return not task.split.hosts or host in task.split.hosts
