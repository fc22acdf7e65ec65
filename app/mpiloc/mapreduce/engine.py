"""One rank's part of a job."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from importlib import import_module
from itertools import chain
from typing import Any

import pyarrow as pa
from mpi4py import MPI

from mpiloc import cleanup
from mpiloc.comm.failure import check_launcher, supervised
from mpiloc.comm.group import Group
from mpiloc.comm.service import Service
from mpiloc.formats.base import Format, ReadTally, SplitFile
from mpiloc.kernels import recycle_memory
from mpiloc.kernels.partition import divide
from mpiloc.mapreduce import current
from mpiloc.mapreduce.folders import JobFolders, save
from mpiloc.mapreduce.job import Job, Source
from mpiloc.mapreduce.options import Options
from mpiloc.mapreduce.partitioning import KeySample, Partitioner, by_function, by_hash
from mpiloc.mapreduce.planning import Share, locate_inputs, plan_job
from mpiloc.mapreduce.progress import Display, Meter
from mpiloc.mapreduce.report import RankReport, Report, peak_rss_bytes
from mpiloc.mapreduce.result import Result
from mpiloc.mapreduce.shuffle import MpiShuffle, Shuffle
from mpiloc.mapreduce.sinks import FileSink
from mpiloc.mapreduce.spool import SpillArea, Spool
from mpiloc.mapreduce.stages import Batches, Stages
from mpiloc.mapreduce.stealing import TaskQueue
from mpiloc.mapreduce.timeline import Timeline, to_trace
from mpiloc.placement import name_of
from mpiloc.sizes import MIB
from mpiloc.storage import Location
from mpiloc.storage.locations import open_reader
from mpiloc.storage.places import Inputs


def run_job(
    job: Job, sources: Sequence[Source], sink: FileSink | None, settings: Mapping[str, Any], comm: MPI.Intracomm | None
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
        self, job: Job, sources: Sequence[Source], sink: FileSink | None, options: Options, group: Group
    ) -> None:
        self._job, self._sources, self._sink, self._options, self._group = job, sources, sink, options, group
        self.timeline, self._tally = Timeline(with_splits=bool(options.trace)), ReadTally()
        self._area = SpillArea(options.spill_dir)
        self._stages = Stages(job, options, self._area)
        self.kept = Spool(self._area, options.memory_bytes // 4)
        current.take_counters()
        with self.timeline.phase("plan"):
            self._plan()
        self._shuffle = self._choose_shuffle()

    def execute(self) -> Report:
        """A byte's way: split, batch, map, combine, partition, shuffle, reduce, staged part, committed directory."""
        group, timeline, stages = self._group, self.timeline, self._stages
        handlers = {"progress": self._display.update, "give": self._queue.give}
        with closing(self._display), supervised(group, self._hosts, self.folders.discard, **handlers) as service:
            meter = Meter(service, enabled=self._options.progress)
            with timeline.phase("map"):
                pairs = stages.combine(self._map(service, meter))
                if self._job.shuffles:
                    waiting, partitioner = self._hold(pairs)
                else:
                    self._deliver(pairs)
                    self._agree_on_columns()
            if self._job.shuffles:
                with timeline.phase("shuffle"):
                    outgoing = chain.from_iterable(
                        divide(batch, partitioner(batch.column(0)), group.size) for batch in waiting.drain()
                    )
                    rows = stages.reduce(meter.counting("shuffle", self._shuffle.exchange(outgoing)))
                with timeline.phase("reduce"):
                    self._deliver(meter.counting("reduce", rows))
            with timeline.phase("commit"):
                if group.rank == 0:
                    self.folders.commit()
            return self._report()

    def _plan(self) -> None:
        group, options = self._group, self._options
        formats = {number: source for number, source in enumerate(self._sources) if isinstance(source, Format)}
        paths = [path for source in formats.values() for path in source.paths]
        self._hosts, plan, read = group.allgather(group.host), list[Share](), list[Location]()
        with group.together():
            if group.rank == 0:
                inputs = locate_inputs(formats, self._hosts)
                plan = plan_job(formats, inputs, self._hosts, options)
                # A glob or a link may lead into the output, where the paths as typed do not.
                read += map(Location.parse, [*paths, *(file.url for _, file in inputs), *options.also_read])
            elif any(str(path).startswith("hdfs:") for path in paths):
                # While rank 0 waits for the NameNode. In the map, the delay would make a rank look slow.
                import_module("mpiloc.storage.hdfs.filesystem")
        self._share = group.scatter(plan)
        self._queue = TaskQueue(self._share.tasks, group.host)
        self._display = Display(sum(task.split.length for share in plan for task in share.tasks), "map")
        output = self._sink.path if self._sink else None
        self.folders = JobFolders.create(group, output, Inputs(read), options)

    def _choose_shuffle(self) -> Shuffle:
        options = self._options
        if self.folders.shuffle is None:
            return MpiShuffle(self._group, options.compress, min(32 * MIB, options.memory_bytes // 32))
        from mpiloc.mapreduce.file_shuffles import FILE_SHUFFLES

        return FILE_SHUFFLES[options.shuffle](self._group, options.compress, self.folders.shuffle, self._area)

    def _map(self, service: Service, meter: Meter) -> Batches:
        mappers = [self._stages.mapper(number, source) for number, source in enumerate(self._sources)]
        for source, mapper in zip(self._sources, mappers, strict=True):
            for batch in source.spool if isinstance(source, Result) else ():
                yield from mapper(batch)
        tasks, tally = self._queue.own(), self._tally
        if self._takes_over():
            tasks = chain(tasks, self._queue.stolen(service, self._share.holders))
        for number, file, (_, offset, length, _) in tasks:
            source, reader = self._sources[number], open_reader(file, self._group.host, direct=self._options.direct)
            assert isinstance(source, Format)
            # A rank steals only after all its own splits.
            is_stolen = self._queue.stolen_bytes > 0
            with (
                self.timeline.split(tally, file=file.url, offset=offset, length=length, stolen=is_stolen),
                SplitFile(file, reader, offset, offset + length, tally) as split,
                current.reading(split),
            ):
                for batch in source.read(split):
                    yield from mappers[number](batch)
                    meter.update("map", tally.local_bytes + tally.remote_bytes)

    def _takes_over(self) -> bool:
        return self._options.steal and self._options.placement == "optimal" and self._group.size > 1

    def _hold(self, pairs: Iterable[pa.RecordBatch]) -> tuple[Spool, Partitioner]:
        """Keep the map's output until every rank has its own: only then are the key ranges known."""
        job, group = self._job, self._group
        waiting = Spool(self._area, self._options.memory_bytes // 4)
        sample = KeySample(group.rank) if job.sort and not job.partition else None
        for batch in pairs:
            waiting.put(batch)
            if sample:
                sample.add(batch.column(0))
        self._agree_on_columns()
        if sample:
            return waiting, sample.by_range(group, may_split_keys=job.reduce is None)
        return waiting, by_function(job.partition, group.size) if job.partition else by_hash(group.size)

    def _agree_on_columns(self) -> None:
        checker = self._stages.checker
        for layout, has_floats in self._group.allgather((checker.layout, checker.has_floats)):
            checker.agree(layout, has_floats)

    def _deliver(self, rows: Iterator[pa.RecordBatch]) -> None:
        if self._sink:
            prepared = self._sink.prepare(rows, self._group, self.kept)
            with self.folders.create_part(self._group.rank, self._options.replication, self._area.directory) as part:
                self._sink.write(prepared, part)
        else:
            for batch in rows:
                self.kept.put(batch)
        self._group.barrier()

    def _report(self) -> Report:
        own = RankReport(
            host=self._group.host,
            input_bytes=self._queue.done_bytes,
            stolen_bytes=self._queue.stolen_bytes,
            shuffle_bytes=self._shuffle.sent_bytes,
            spill_bytes=self._area.written_bytes,
            peak_rss_bytes=peak_rss_bytes(),
            seconds=self.timeline.seconds(),
            **asdict(self._tally),
        )
        everyone, totals = self._group.gather((own, current.take_counters())), Counter[str]()
        for _, counters in everyone:
            totals.update(counters)
        ranks, placement = [rank for rank, _ in everyone], name_of(self._options.placement)
        return self._group.broadcast(
            Report(placement=placement, seconds=own.seconds, counters=dict(totals), ranks=ranks)
        )
