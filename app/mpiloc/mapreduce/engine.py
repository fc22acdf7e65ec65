"""One rank's part of a job."""

import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

import pyarrow as pa
from mpi4py import MPI

from mpiloc.comm.failure import FailureGuard, check_launcher
from mpiloc.comm.group import Group
from mpiloc.comm.service import Service
from mpiloc.formats.base import Format, ReadTally, SplitFile
from mpiloc.kernels.partition import divide, hash_partitions
from mpiloc.mapreduce.aggregates import PartialTable
from mpiloc.mapreduce.options import Options
from mpiloc.mapreduce.output import StagedOutput
from mpiloc.mapreduce.planning import Task, find_inputs, plan_tasks
from mpiloc.mapreduce.progress import Display, Meter
from mpiloc.mapreduce.report import PhaseClock, RankReport, Report, peak_rss_bytes
from mpiloc.mapreduce.shuffle import MpiShuffle
from mpiloc.mapreduce.sinks import FileSink
from mpiloc.storage import Location

if TYPE_CHECKING:
    from mpiloc.mapreduce.job import Job


def run_job(job: "Job", source: Format, sink: FileSink, options: Options, comm: MPI.Intracomm | None) -> Report:
    check_launcher()
    clock, group = PhaseClock(), Group(comm or MPI.COMM_WORLD)
    service = Service(group)
    with clock.phase("plan"):
        hosts, plan = group.gather(group.host), []
        with group.together():
            if group.rank == 0:
                plan = plan_tasks([(0, file) for file in find_inputs(source, hosts)], hosts, options)
        tasks = deque(group.scatter(plan))
        output = group.from_root(lambda: StagedOutput.stage(sink.path, source.paths, overwrite=options.overwrite))
    input_bytes = sum(task.split.length for task in tasks)
    display = Display(sum(task.split.length for tasks in plan for task in tasks), "map")
    guard = FailureGuard(service, output.staging.discard)
    service.start(fail=guard.end_job, progress=display.update)
    meter, tally = Meter(service, enabled=options.progress), ReadTally()
    shuffle = MpiShuffle(group, options.memory_bytes // 16)

    def batches(task: Task) -> Iterator[pa.RecordBatch]:
        reader = Location.parse(task.file.url).fs.open(task.file, host=group.host, direct=options.direct)
        with SplitFile(task.file, reader, task.split.offset, task.split.end, tally) as split:
            yield from source.read(split)

    with guard.watching():
        with clock.phase("map"):
            combiner = PartialTable(job.reduce, seed=0)
            while tasks:
                for batch in batches(tasks.popleft()):
                    combiner.add(job.map_batch(batch))
                    meter.update("map", tally.local_bytes + tally.remote_bytes)
            for pairs in combiner.partials(options.batch_bytes):
                for partition, rows in divide(pairs, hash_partitions(pairs["key"], group.size), group.size):
                    shuffle.send(partition, rows)
            del combiner
            group.barrier()
        with clock.phase("shuffle"):
            reducer = PartialTable(job.reduce, seed=1)
            for pairs in shuffle.receive():
                reducer.add(pairs)
        with clock.phase("reduce"):
            with output.create_part(group.rank, options.replication) as part:
                sink.write(map(job.reduce.finish, reducer.partials(options.batch_bytes)), part)
            group.barrier()
        with clock.phase("commit"):
            if group.rank == 0:
                output.commit()
            service.close()
    display.close()
    own = RankReport(
        host=group.host,
        input_bytes=input_bytes,
        shuffle_bytes=shuffle.sent_bytes,
        peak_rss_bytes=peak_rss_bytes(),
        **asdict(tally),
    )
    report = group.broadcast(Report(placement=options.placement, seconds=clock.seconds(), ranks=group.gather(own)))
    if group.rank == 0 and options.report:
        with Location.parse(options.report).replacing() as file:
            file.write(report.to_json().encode())
    if group.rank == 0 and options.progress:
        print(report.summary(), file=sys.stderr)
    group.close()
    return report
