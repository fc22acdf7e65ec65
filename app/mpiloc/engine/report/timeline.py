"""When a rank did what: its phases for the report, and with its splits for a trace."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple, TypeVar

from mpiloc.engine.report.figures import StageReport
from mpiloc.formats.split_file import ReadTally

T = TypeVar("T")

TRACE_VERSION = 1

_SPLIT_NAMES = {"local_bytes": "local split", "remote_bytes": "remote split", "cache_bytes": "cached split"}


class Span(NamedTuple):
    category: str
    name: str
    began: float
    seconds: float
    details: dict[str, str | int | float | bool]


class Timeline:
    """Times count from its making, which follows a collective call: the hosts' clocks need not agree."""

    def __init__(self, *, with_splits: bool) -> None:
        self.spans: list[Span] = []
        self.work_seconds: dict[str, float] = {}
        self._origin = time.perf_counter()
        self._with_splits = with_splits

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        began = self._now()
        yield
        self.spans.append(Span("phase", name, began, self._now() - began, {}))

    @contextmanager
    def stage(self, number: int) -> Iterator[None]:
        began = self._now()
        yield
        self.spans.append(Span("stage", f"stage {number + 1}", began, self._now() - began, {"stage": number + 1}))

    @contextmanager
    def work(self, name: str) -> Iterator[None]:
        """Count time that is spread over the phases."""
        began = self._now()
        yield
        self.work_seconds[name] = self.work_seconds.get(name, 0) + self._now() - began

    def timed(self, name: str, items: Iterator[T]) -> Iterator[T]:
        """Count the making of the items as work."""
        while True:
            with self.work(name):
                item = next(items, None)
            if item is None:
                return
            yield item

    @contextmanager
    def split(self, tally: ReadTally, **details: str | int | bool) -> Iterator[None]:
        """The split is named after where most of its bytes have come from."""
        began = self._now()
        before = replace(tally)
        yield
        if self._with_splits:
            counts = {field: getattr(tally, field) - getattr(before, field) for field in _SPLIT_NAMES}
            name = _SPLIT_NAMES[max(counts, key=counts.__getitem__)]
            self.spans.append(Span("split", name, began, self._now() - began, {**details, **counts}))

    def seconds(self) -> dict[str, float]:
        """Of each phase, in all the stages together."""
        totals: dict[str, float] = {}
        for span in self.spans:
            if span.category == "phase":
                totals[span.name] = totals.get(span.name, 0) + span.seconds
        return totals | {"total": self._now()}

    def _now(self) -> float:
        return time.perf_counter() - self._origin


def to_trace(hosts: Sequence[str], spans_by_rank: Sequence[Sequence[Span]], stages: Sequence[StageReport] = ()) -> str:
    """Give the Trace Event Format's JSON, with a process for each rank."""
    events: list[dict[str, object]] = []
    # Perfetto takes the id 0 for the kernel's idle task.
    for process, (host, spans) in enumerate(zip(hosts, spans_by_rank, strict=True), 1):
        track = {"pid": process, "tid": process}
        events.append({"ph": "M", "name": "process_name", "args": {"name": f"rank {process - 1} on {host}"}, **track})
        for category, name, began, seconds, details in sorted(spans, key=lambda span: span.began):
            if category == "stage":
                details = details | stages[int(details["stage"]) - 1].of_rank(process - 1)
            start = round(1e6 * began)
            end = round(1e6 * (began + seconds))
            events.append(
                {"ph": "X", "cat": category, "name": name, "ts": start, "dur": end - start, "args": details, **track}
            )
    return json.dumps({"traceEvents": events, "otherData": {"format_version": TRACE_VERSION}}) + "\n"
