"""Runs one rank's part of a plan."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from functools import partial
from itertools import chain, count
from typing import Any

from mpi4py import MPI

from mpiloc import cleanup
from mpiloc.comm.failure import check_launcher, fail_job, supervised
from mpiloc.comm.group import Group
from mpiloc.comm.service import Service
from mpiloc.kernels import recycle_memory
from mpiloc.mapreduce import current
from mpiloc.mapreduce.batches import Batches, coalesce
from mpiloc.mapreduce.checkpoint.recorder import Recorder
from mpiloc.mapreduce.exchange.partitioning import ByRange
from mpiloc.mapreduce.exchange.router import Router
from mpiloc.mapreduce.exchange.shuffle import Receive, Shuffle
from mpiloc.mapreduce.exchange.streaming import StreamingShuffle
from mpiloc.mapreduce.map_phase import MapPhase
from mpiloc.mapreduce.options import Options
from mpiloc.mapreduce.plan import Exchange, Request, Source, make_plan
from mpiloc.mapreduce.preparation import prepare
from mpiloc.mapreduce.report.figures import RankReport, Report, gather_report, peak_rss_bytes
from mpiloc.mapreduce.report.progress import Display, Meter
from mpiloc.mapreduce.report.timeline import Timeline, to_trace
from mpiloc.mapreduce.result import Result
from mpiloc.mapreduce.scheduling.stealing import TaskQueue
from mpiloc.mapreduce.sinks.folders import save
from mpiloc.mapreduce.sinks.formats import FileSink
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
        with group.together():
            options = Options.of(settings)
        run = _Run(job, sources, sink, options, group)
        report = run.execute()
        if options.report:
            group.from_root(lambda: save(run.folders.report, report.to_json()))
        if options.trace:
            spans = group.gather(run.timeline.spans)
            group.from_root(lambda: save(run.folders.trace, to_trace([rank.host for rank in report.ranks], spans)))
    if group.rank == 0 and options.progress and sink:
        print(report.summary(), file=sys.stderr)
    return report if sink else Result(run.kept, comm, report)


class _Run:
    def __init__(
        self, job: Request, sources: Sequence[Source], sink: FileSink | None, options: Options, group: Group
    ) -> None:
        self._sink, self._options, self._group = sink, options, group
        self.timeline, self._area = Timeline(with_splits=bool(options.trace)), SpillArea(options.scratch)
        # With a sink, rows wait here only for their schema, and perhaps while the reducer is still full.
        self.kept = Spool(self._area, options.budget.total // 8 if sink and job.shuffles else options.budget.result)
        self._rounds, self._shuffle_bytes = count(), 0
        current.reset_counters()
        with self.timeline.phase("plan"):
            self._plan = make_plan(job, sources, group, options.budget, self._area)
            self._prepared = prepare(job, self._plan, sink.path if sink else None, options, group)
        self._hosts, self._share, self.folders, self._checkpoint, self._restored, _ = self._prepared
        self._queue, self._recorder = TaskQueue(self._share.tasks, group.host), None
        if self._checkpoint:
            stem = self._checkpoint.stem(group.rank)
            self._recorder = Recorder(stem, self._share.own_bytes, self._plan.checker, options, self.timeline)

    def execute(self) -> Report:
        """A byte's way: split, batch, map, combine, partition, shuffle, reduce, staged part, committed directory."""
        group, timeline, options = self._group, self.timeline, self._options
        display = Display(self._share.job_bytes, "map")
        handlers = {"progress": display.update, "give": self._queue.give}
        with closing(display), supervised(group, self._hosts, self.folders.discard, **handlers) as service:
            meter = Meter(service, enabled=options.progress)
            mapping = MapPhase(
                self._plan,
                self._queue,
                self._prepared,
                self._recorder,
                timeline,
                meter,
                host=group.host,
                direct=options.direct,
            )
            if exchange := self._plan.exchange:
                self._map_and_shuffle(mapping, exchange, service, meter)
                with timeline.phase("reduce"):
                    reduced = timeline.timed(exchange.reducer.work, exchange.reducer.finish())
                    self._deliver(meter.counting("reduce", exchange.finish(reduced)))
            else:
                with timeline.phase("map"):
                    self._deliver(coalesce(self._map(mapping, service), options.budget.batch))
                    self._agree_on_columns()
            with timeline.phase("commit"):
                self._commit()
            return self._report(mapping)

    def _map(self, mapping: MapPhase, service: Service) -> Batches:
        steals = self._options.steal and self._options.placement == "optimal" and self._group.size > 1
        return mapping.rows(self._queue.stolen(service, self._share.holders) if steals else ())

    def _map_and_shuffle(self, mapping: MapPhase, exchange: Exchange, service: Service, meter: Meter) -> None:
        budget, ranks = self._options.budget, self._group.size
        with self.timeline.phase("map"):
            first = []
            if isinstance(exchange.partitioner, ByRange):
                first = mapping.first_rows(budget.in_flight)
                exchange.partitioner.estimate(first, self._input_bytes())
            router = Router(
                exchange.partitioner,
                partial(self._new_shuffle, service),
                exchange.reducer,
                self.timeline,
                ranks=ranks,
                gather_bytes=budget.before_partitioning(ranks),
            )
            router.send(chain((first.pop() for _ in range(len(first))), self._map(mapping, service)))
            self._agree_on_columns()
        with self.timeline.phase("shuffle"):
            router.send(meter.counting("shuffle", mapping.last_rows()))
            router.finish(meter)
        self._shuffle_bytes = router.sent_bytes

    def _input_bytes(self) -> int:
        in_memory = sum(source.spool.bytes for source in self._plan.sources if isinstance(source, Result))
        return self._share.own_bytes + in_memory + self._restored.input_bytes

    def _new_shuffle(self, service: Service, receive: Receive) -> Shuffle:
        options = self._options
        if self.folders.shuffle is None:
            return StreamingShuffle(
                self._group, options.compress, receive, options.budget.in_flight, partial(fail_job, service)
            )
        from mpiloc.mapreduce.exchange.file_shuffles import FILE_SHUFFLES

        directory = self.folders.shuffle / str(next(self._rounds))
        self._group.from_root(lambda: directory.fs.makedirs(directory.path))
        return FILE_SHUFFLES[options.shuffle](self._group, options.compress, receive, directory, options.scratch)

    def _agree_on_columns(self) -> None:
        checker = self._plan.checker
        for layout, has_floats in self._group.allgather((checker.layout, checker.has_floats)):
            checker.agree(layout, has_floats)

    def _deliver(self, rows: Batches) -> None:
        if self._sink:
            prepared = self._sink.prepare(rows, self._group, self.kept, is_uniform=self._plan.exchange is not None)
            with self.folders.create_part(self._group.rank, self._options.replication, self._options.scratch) as part:
                self._sink.write(prepared, part)
        else:
            for batch in rows:
                self.kept.put(batch)
        if self._recorder:
            self._recorder.await_writes()
        self._group.barrier()

    def _commit(self) -> None:
        if self._group.rank == 0:
            self.folders.commit()
            if self._checkpoint:
                self._checkpoint.remove()

    def _report(self, mapping: MapPhase) -> Report:
        counters = current.counters()
        own = RankReport(
            host=self._group.host,
            input_bytes=self._queue.done_bytes,
            restored_bytes=self._restored.input_bytes,
            stolen_bytes=self._queue.stolen_bytes,
            shuffle_bytes=self._shuffle_bytes,
            spill_bytes=self._area.written_bytes,
            peak_rss_bytes=peak_rss_bytes(),
            seconds=self.timeline.seconds(),
            work_seconds=self.timeline.work_seconds,
            **asdict(mapping.tally),
        )
        counters.update(self._restored.counters)
        return gather_report(self._group, own, counters, name_of(self._options.placement))
