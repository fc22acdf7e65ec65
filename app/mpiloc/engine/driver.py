"""A job from end to end: find the input, plan, claim the output, run, commit, and report."""

import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from mpi4py import MPI

from mpiloc.comm.failure import check_launcher, supervised
from mpiloc.comm.group import Group
from mpiloc.engine import current
from mpiloc.engine.arguments import check_option_types
from mpiloc.engine.budget import Budget
from mpiloc.engine.inputs import Request, Site, find_inputs
from mpiloc.engine.options import Options
from mpiloc.engine.report.figures import Report
from mpiloc.engine.report.progress import Display
from mpiloc.engine.report.timeline import Timeline, to_trace
from mpiloc.engine.result import Result
from mpiloc.engine.runner import Runner
from mpiloc.engine.scheduler import Scheduler
from mpiloc.engine.sinks.base import FileSink
from mpiloc.engine.sinks.destination import Destination
from mpiloc.engine.sinks.folders import JobFolders, save
from mpiloc.engine.spool import SpillArea
from mpiloc.errors import ConflictError, MpilocError, MpilocWarning
from mpiloc.formats.bad_rows import BadRowLog, json_lines_of
from mpiloc.kernels import recycle_memory
from mpiloc.runtime import cleanup


def run(request: Request, sink: FileSink | None, settings: Mapping[str, Any]) -> Report | Result:
    """Collective. It fails as `Job.run` does."""
    with joined(settings) as (group, options):
        job = _Job(request, sink, options, group)
        report = job.execute()
        job.save_reports(report)
    if group.rank == 0 and options.progress and sink:
        print(report.summary(), file=sys.stderr)
    return report if sink else Result(job.destination.kept, settings.get("comm"), report, is_table=request.is_table)


def explain(request: Request, settings: Mapping[str, Any]) -> str:
    """Collective."""
    with joined(settings) as (group, options), ExitStack() as resources:
        scans, _ = find_inputs(request.formats, group.allgather(group.host), group)
        return str(request.plan(Site(group, options, options.budget, SpillArea(options.scratch), resources, scans)))


@contextmanager
def joined(settings: Mapping[str, Any]) -> Iterator[tuple[Group, Options]]:
    """Collective. A mistake in the settings is raised on all the ranks."""
    check_launcher()
    recycle_memory()
    own = dict(settings)
    comm = own.pop("comm", None)
    with cleanup.termination.raising(), closing(Group(MPI.COMM_WORLD if comm is None else comm)) as group:
        with group.sharing_errors():
            check_option_types(own)
            options = Options.of(own)
        yield group, options


class _Job:
    def __init__(self, request: Request, sink: FileSink | None, options: Options, group: Group) -> None:
        self._request = request
        self._sink = sink
        self._options = options
        self._group = group
        self._timeline = Timeline(with_splits=bool(options.trace))
        self._area = SpillArea(options.scratch)

    def execute(self) -> Report:
        group = self._group
        timeline = self._timeline
        current.reset_counters()
        with ExitStack() as resources:
            with timeline.phase("plan"):
                self._prepare(resources)
            display = resources.enter_context(closing(Display(self._scheduler.first_stage_bytes, "map")))
            handlers = {"progress": display.update, "give": self._scheduler.give}
            with supervised(group, self._hosts, self._folders.discard, **handlers) as service:
                runner = Runner(self._scheduler, self.destination, service, self._folders.shuffle)
                runner.run(self._plan)
                with timeline.phase("commit"):
                    self._save_bad_rows(runner.bad_rows)
                    refusal = self._commit()
                report = runner.report()
        with group.sharing_errors():
            if refusal:
                raise refusal
        return report

    def save_reports(self, report: Report) -> None:
        group = self._group
        options = self._options
        folders = self._folders
        if options.report:
            group.from_root(lambda: save(folders.report, report.to_json()))
        if options.trace:
            spans = group.gather(self._timeline.spans)
            group.from_root(lambda: save(folders.trace, to_trace(self._hosts, spans, report.stages)))
        for claim, make_text in zip(folders.also_written, options.also_write.values(), strict=True):
            group.from_root(partial(save, claim, make_text()))

    def _prepare(self, resources: ExitStack) -> None:
        """An error is raised on all the ranks, and leaves nothing staged."""
        request = self._request
        sink = self._sink
        options = self._options
        group = self._group
        self._hosts = group.allgather(group.host)
        scans, found = find_inputs(request.formats, self._hosts, group)
        # A sink that sorts its rows has a quarter of the budget.
        sink_budget = Budget(options.budget.total // 4 if sink and sink.partition_by else 0)
        budget = Budget(options.budget.total - sink_budget.total)
        self._plan = request.plan(Site(group, options, budget, self._area, resources, scans))
        # A glob or a link may lead into the output, where the paths as typed do not.
        read = [*(path for source in request.formats for path in source.paths), *found, *options.also_read]
        self._folders = folders = JobFolders.create(group, sink, read, request.bad_row_files, options)
        try:
            # With a sink, rows wait only for their schema, and perhaps while a reducer is still full.
            waiting_bytes = budget.total // 8 if sink and len(self._plan.stages) > 1 else budget.result
            self.destination = Destination(sink, folders, group, options, self._area, sink_budget, waiting_bytes)
            checkpoint = None
            if options.checkpoint and request.bad_row_files:
                if group.rank == 0:
                    warnings.warn(
                        "this job has no checkpoint, since that would not keep its bad rows", MpilocWarning, 2
                    )
            elif options.checkpoint and any(stage.scans for stage in self._plan.stages):
                from mpiloc.engine.checkpoint.resumption import open_checkpoint

                placed = replace(options, checkpoint=folders.checkpoint_place(options.checkpoint))
                output = sink.path if sink else None
                checkpoint = open_checkpoint(request.identity, list(scans.values()), output, placed, group)
            self._scheduler = Scheduler(group, self._hosts, options, self._area, self._timeline, checkpoint)
            self._scheduler.prepare(self._plan.stages[0])
        except BaseException:
            if group.rank == 0:
                folders.discard()
            raise

    def _save_bad_rows(self, own: BadRowLog) -> None:
        """Before the commit, so that no output lacks rows of which there is no record."""
        if not self._folders.bad_rows:
            return
        splits = [split for each in self._group.gather(own.splits) for split in each]
        if self._group.rank:
            return
        for path, claim in self._folders.bad_rows.items():
            lines = list(json_lines_of(split for split in splits if split.target == path))
            current.count("bad rows", len(lines))
            save(claim, "".join(lines))

    def _commit(self) -> Exception | None:
        """Give rank 0 the reason if the output is refused, which all the ranks may then catch."""
        if self._group.rank != 0:
            return None
        try:
            self._folders.commit(self._sink)
        except (ConflictError, MpilocError) as refusal:
            self._folders.discard()
            return refusal
        self._scheduler.remove_checkpoint()
        return None
