"""Shows on stderr how far a job has come: a bar on a terminal, a line now and then elsewhere."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from mpiloc.comm.service import Service
from mpiloc.sizes import format_size

if TYPE_CHECKING:
    from rich.progress import Progress

SECONDS_BETWEEN_UPDATES = 0.25
SECONDS_BETWEEN_LINES = 5


class Meter:
    """Tells rank 0's `Display`, through the service's handler `progress`, of this rank's bytes."""

    def __init__(self, service: Service, *, enabled: bool) -> None:
        self._service = service
        self._enabled = enabled
        self._prefix = ""
        self._due = time.monotonic() + SECONDS_BETWEEN_UPDATES

    def begin_stage(self, number: int) -> None:
        """The phases of each later stage are shown under its number."""
        self._prefix = f"stage {number + 1}, " if number else ""

    def update(self, phase: str, done: int) -> None:
        if self._enabled and (now := time.monotonic()) >= self._due:
            self._due = now + SECONDS_BETWEEN_UPDATES
            self._service.post(0, "progress", self._prefix + phase, self._service.group.rank, done)

    def counting(self, phase: str, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        done = 0
        for batch in batches:
            if self._enabled:
                done += batch.nbytes
                self.update(phase, done)
            yield batch


class Display:
    """A job that ends before its first update shows nothing, and does not pay for importing Rich."""

    def __init__(self, total_bytes: int, first_phase: str) -> None:
        self._totals = {first_phase: total_bytes}
        self._done: dict[str, dict[int, int]] = {}
        # Under mpiexec stderr is a pipe; whoever sees the terminal says so in Rich's own variable.
        self._on_terminal = sys.stderr.isatty() or os.environ.get("TTY_COMPATIBLE") == "1"
        self._bars: Progress | None = None
        self._line_due = time.monotonic() + SECONDS_BETWEEN_LINES

    def update(self, phase: str, rank: int, done: int) -> None:
        self._done.setdefault(phase, {})[rank] = done
        if phase != next(reversed(self._done)):
            return
        done = sum(self._done[phase].values())
        total = self._totals.get(phase)
        amount = format_size(done) + (f" of {format_size(total)}" if total else "")
        if self._on_terminal:
            self._draw(phase, done, total, amount)
        elif time.monotonic() >= self._line_due:
            self._line_due = time.monotonic() + SECONDS_BETWEEN_LINES
            print(f"{phase}: {amount}", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._bars:
            self._bars.stop()

    def _draw(self, phase: str, done: int, total: int | None, amount: str) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TimeElapsedColumn

        if self._bars is None:
            columns = ("{task.description:8}", BarColumn(), "{task.fields[amount]}", TimeElapsedColumn())
            console = Console(stderr=True)
            self._bars = Progress(*columns, console=console, transient=True, auto_refresh=False, redirect_stdout=False)
            self._bars.add_task(phase, amount=amount)
            self._bars.start()
        (task,) = self._bars.tasks
        task.total = total
        self._bars.update(task.id, description=phase, completed=done, amount=amount, refresh=True)
