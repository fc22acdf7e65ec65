"""Runs one rank's part of a plan."""

import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import asdict
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa
from mpi4py import MPI

from mpiloc import cleanup
from mpiloc.comm.failure import check_launcher, supervised
from mpiloc.comm.group import Group
from mpiloc.comm.service import Service
from mpiloc.comm.waiting import has_core_for_each_rank
from mpiloc.errors import ConflictError, MpilocError, MpilocWarning
from mpiloc.kernels import recycle_memory
from mpiloc.mapreduce import current
from mpiloc.mapreduce.arguments import check_option_types
from mpiloc.mapreduce.batches import Batches, coalesce
from mpiloc.mapreduce.budget import Budget
from mpiloc.mapreduce.checkpoint.observer import Observer
from mpiloc.mapreduce.checkpoint.recorder import Recorder
from mpiloc.mapreduce.exchange.partitioning import ByRange
from mpiloc.mapreduce.exchange.router import Router, Routers
from mpiloc.mapreduce.inputs.feeds import Feed, Feeder
from mpiloc.mapreduce.inputs.scanning import Scanner
from mpiloc.mapreduce.inputs.sources import Join, Source, all_within
from mpiloc.mapreduce.map_phase import MapPhase
from mpiloc.mapreduce.operators.combining import Combining
from mpiloc.mapreduce.operators.limits import head, head_of_all
from mpiloc.mapreduce.options import Options
from mpiloc.mapreduce.plan import make_plan
from mpiloc.mapreduce.plan.model import Exchange, Request, lends_rows
from mpiloc.mapreduce.preparation import prepare
from mpiloc.mapreduce.report.figures import RankReport, Report, gather_report, peak_rss_bytes
from mpiloc.mapreduce.report.progress import Display, Meter
from mpiloc.mapreduce.report.timeline import Timeline, to_trace
from mpiloc.mapreduce.result import Result
from mpiloc.mapreduce.scheduling.stealing import (
    ENDING_TOGETHER,
    KEEPING_THE_PLAN,
    REMOTE_GUESS,
    UNCACHED_GUESS,
    TaskQueue,
)
from mpiloc.mapreduce.scheduling.tasks import Task
from mpiloc.mapreduce.sinks.base import Delivery, FileSink
from mpiloc.mapreduce.sinks.folders import save
from mpiloc.mapreduce.spool import SpillArea, Spool
from mpiloc.placement import name_of


def run_job(
    job: Request,
    sources: Sequence[Source],
    sink: FileSink | None,
    settings: Mapping[str, Any],
    comm: MPI.Intracomm | None,
) -> Report | Result:
    check_launcher()
    recycle_memory()
    with cleanup.termination.raising(), closing(Group(MPI.COMM_WORLD if comm is None else comm)) as group:
        with group.sharing_errors():
            check_option_types(settings)
            options = Options.of(settings)
        run = _Run(job, sources, sink, options, group)
        report, folders = run.execute(), run.prepared.folders
        if options.report:
            group.from_root(lambda: save(folders.report, report.to_json()))
        if options.trace:
            spans = group.gather(run.timeline.spans)
            group.from_root(lambda: save(folders.trace, to_trace([rank.host for rank in report.ranks], spans)))
        for claim, make_text in zip(folders.also_written, options.also_write.values(), strict=True):
            group.from_root(partial(save, claim, make_text()))
    if group.rank == 0 and options.progress and sink:
        print(report.summary(), file=sys.stderr)
    return report if sink else Result(run.kept, comm, report, is_table=run.plan.is_table)


class _Run:
    def __init__(
        self, job: Request, sources: Sequence[Source], sink: FileSink | None, options: Options, group: Group
    ) -> None:
        self._limit, self._sink, self._options, self._group = job.limit, sink, options, group
        self._lends_rows = lends_rows(job)
        self._ends_in_batch_function = job.reduce_batches is not None
        self.timeline, self._area = Timeline(with_splits=bool(options.trace)), SpillArea(options.scratch)
        self._joins = sum(isinstance(each, Join) for each in all_within(sources))
        # Joins share one half, and a sink that sorts its rows has a quarter of the rest.
        total = options.budget.total // (2 if self._joins else 1)
        self._sink_budget = Budget(total // 4 if sink and sink.partition_by else 0)
        self._budget = Budget(total - self._sink_budget.total)
        # With a sink, rows wait here only for their schema, and perhaps while the reducer is still full.
        self.kept = Spool(self._area, self._budget.total // 8 if sink and job.shuffles else self._budget.result)
        current.reset_counters()
        with self.timeline.phase("plan"):
            self.plan = make_plan(job, sources, group, self._budget, self._area)
            self.prepared = prepared = prepare(job, sources, self.plan, sink, options, group)
        # With no shuffle, a stolen split's rows would land in another part.
        steals_freely = job.shuffles and len(set(prepared.hosts)) == 1 and has_core_for_each_rank()
        tolerance = ENDING_TOGETHER if steals_freely else KEEPING_THE_PLAN
        remote_guess = UNCACHED_GUESS if prepared.cache else REMOTE_GUESS
        self._queue = TaskQueue(prepared.share.tasks, group.host, tolerance, remote_guess)
        self._recorder = None
        if prepared.checkpoint:
            stem = prepared.checkpoint.stem(group.rank)
            observer = Observer(vouches=job.code_version is not None)
            self._recorder = Recorder(
                stem, prepared.share.own_bytes, prepared.split_count, self.plan.layout, observer, options, self.timeline
            )

    def execute(self) -> Report:
        """A byte's way: split, batch, join, map, combine, partition, shuffle, reduce, staged part, commit."""
        group, timeline, options, prepared = self._group, self.timeline, self._options, self.prepared
        display = Display(sum(share.job_bytes for share in (prepared.share, *prepared.join_shares.values())), "map")
        handlers = {"progress": display.update, "give": self._queue.give}
        watching = self._recorder.observer.watching() if self._recorder else nullcontext()
        with (
            closing(display),
            supervised(group, prepared.hosts, prepared.folders.discard, **handlers) as service,
            watching,
        ):
            self._meter = Meter(service, enabled=options.progress)
            self._scanner = Scanner(
                prepared.formats,
                prepared.surveys,
                timeline,
                self._meter,
                host=group.host,
                direct=options.direct,
                cache=prepared.cache,
            )
            self._routers = Routers(service, options, prepared.folders.shuffle, timeline, self._meter)
            with timeline.phase("join", is_skipped=not self._joins):
                feeds = self._feeds()
            mapping = self._map(feeds, service)
            if self.plan.exchanges:
                self._map_and_exchange(
                    mapping, prepared.share.own_bytes + prepared.restored.input_bytes + sum(feed.size for feed in feeds)
                )
            else:
                with timeline.phase("map"):
                    self._deliver(coalesce(chain(prepared.empty_batches, mapping.rows()), self._budget.batch))
                    self._agree_on_layout()
            with timeline.phase("commit"):
                refusal = self._commit()
            report = self._report()
        with group.sharing_errors():
            if refusal:
                raise refusal
        return report

    def _feeds(self) -> list[Feed]:
        def take_tasks(scan: int) -> Sequence[Task]:
            share = self.prepared.join_shares.get(scan)
            return share.tasks if share else self._queue.withdraw(scan)

        budget = Budget(self._options.budget.total // (2 * max(1, self._joins)))
        feeder = Feeder(self._scanner, take_tasks, self._routers, self._area, budget)
        is_resumed = bool(self._joins and self._recorder) and self._group.any(bool(self.prepared.restored.states))
        feeds = [feeder.feed(relation, is_resumed=is_resumed) for relation in self.prepared.relations]
        if self._recorder and self._group.rank == 0 and all(feed.scan is None for feed in feeds):
            warnings.warn("this job has no checkpoint, since both sides of its join are large", MpilocWarning, 2)
        return [feed.then(mapper) for feed, mapper in zip(feeds, self.plan.mappers, strict=True)]

    def _map(self, feeds: Sequence[Feed], service: Service) -> MapPhase:
        options, prepared, exchanges = self._options, self.prepared, self.plan.exchanges
        for state in prepared.restored.states:
            self.plan.layout.agree(state.layout)
        steals = options.steal and options.placement == "optimal" and self._group.size > 1
        return MapPhase(
            feeds,
            Combining(exchanges[0].combiner if exchanges else None, are_lent=self._lends_rows),
            self._scanner,
            self._queue,
            self._queue.stolen(service, prepared.share.holders) if steals else (),
            self._recorder,
            prepared.restored,
            # A left join knows its unmatched rows only when all is read.
            None if exchanges or self._joins else self._limit,
        )

    def _map_and_exchange(self, mapping: MapPhase, input_bytes: int) -> None:
        first, *later = self.plan.exchanges
        with self.timeline.phase("map"):
            router = self._send(first, mapping, input_bytes, self.prepared.empty_batches)
            self._agree_on_layout()
        with self.timeline.phase("shuffle"):
            router.finish(mapping.last_rows())
        with self.timeline.phase("reduce"):
            rows = self._reduced(first)
            for exchange in later:
                mapping = MapPhase([Feed(rows=rows)], Combining(exchange.combiner), self._scanner)
                self._send(exchange, mapping, 1).finish(mapping.last_rows())
                rows = self._reduced(exchange)
            self._deliver(self._meter.counting("reduce", rows if self._limit is None else head(rows, self._limit)))

    def _send(self, exchange: Exchange, mapping: MapPhase, input_bytes: int, first: Sequence[Any] = ()) -> Router:
        first = list(first)
        if isinstance(exchange.partitioner, ByRange):
            first += mapping.first_rows(self._budget.in_flight)
            exchange.partitioner.estimate(first, input_bytes)
        router = self._routers.open(exchange.partitioner, exchange.reducer)
        router.send(chain((first.pop() for _ in range(len(first))), mapping.rows()))
        return router

    def _reduced(self, exchange: Exchange) -> Batches:
        return exchange.finish(self.timeline.timed(exchange.reducer.work, exchange.reducer.finish()))

    def _agree_on_layout(self) -> None:
        """Only schemas that differ from this rank's are decoded, since a wide one is costly."""
        layout = self.plan.layout
        own = None if layout.schema is None else layout.schema.serialize().to_pybytes()
        for other in dict.fromkeys(self._group.allgather(own)):
            if other not in (None, own):
                layout.agree(pa.ipc.read_schema(pa.py_buffer(other)))

    def _deliver(self, rows: Batches) -> None:
        group, prepared = self._group, self.prepared
        if self._limit is not None:
            rows = head_of_all(rows, self._limit, group, Spool(self._area, self._budget.total // 8))
        if self._sink:
            is_uniform = bool(self.plan.exchanges) or (bool(prepared.empty_batches) and bool(prepared.formats))
            is_uniform &= not self._ends_in_batch_function
            numbered = partial(prepared.folders.parts, options=self._options)
            self._sink.deliver(
                rows,
                Delivery(group, numbered(group.rank), numbered, self.kept, self._area, self._sink_budget, is_uniform),
            )
        else:
            for batch in rows:
                self.kept.put(batch)
        if self._recorder:
            self._recorder.await_writes()
        group.barrier()

    def _commit(self) -> Exception | None:
        """Give rank 0 the reason if the output is refused, which all the ranks may then catch."""
        if self._group.rank != 0:
            return None
        try:
            self.prepared.folders.commit()
        except (ConflictError, MpilocError) as refusal:
            self.prepared.folders.discard()
            return refusal
        if self.prepared.checkpoint:
            self.prepared.checkpoint.remove()
        return None

    def _report(self) -> Report:
        counters, restored = current.counters(), self.prepared.restored
        own = RankReport(
            host=self._group.host,
            input_bytes=self._scanner.input_bytes,
            restored_bytes=restored.input_bytes,
            stolen_bytes=self._queue.stolen_bytes,
            shuffle_bytes=self._routers.sent_bytes,
            spill_bytes=self._area.written_bytes,
            peak_rss_bytes=peak_rss_bytes(),
            seconds=self.timeline.seconds(),
            work_seconds=self.timeline.work_seconds,
            **asdict(self._scanner.tally),
        )
        counters.update(restored.counters)
        return gather_report(self._group, own, counters, name_of(self._options.placement))
