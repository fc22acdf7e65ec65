"""Runs one rank's part of any plan. It knows no format and no operator."""

import time
from collections.abc import Sequence
from dataclasses import asdict

import pyarrow as pa

from mpiloc.comm.service import Service
from mpiloc.comm.waiting import idle_seconds
from mpiloc.engine import current
from mpiloc.engine.batches import Batches, coalesce
from mpiloc.engine.exchange.router import Routers
from mpiloc.engine.pipeline import Pipeline
from mpiloc.engine.plan import Exchange, Held, Input, Outcome, Output, Plan, Received, Receiver, Stage
from mpiloc.engine.report.figures import RankReport, Report, StageWork, gather_report, peak_rss_bytes
from mpiloc.engine.report.progress import Meter
from mpiloc.engine.scheduler import Scheduler
from mpiloc.engine.scheduling.scanning import Scanner
from mpiloc.engine.sinks.destination import Destination
from mpiloc.formats.bad_rows import BadRowLog
from mpiloc.placement import name_of
from mpiloc.storage.commit import Staging


class Runner:
    """All is collective. `shuffle_directory` is for a shuffle through files."""

    def __init__(
        self, scheduler: Scheduler, destination: Destination, service: Service, shuffle_directory: Staging | None
    ) -> None:
        options = scheduler.options
        self._scheduler = scheduler
        self._destination = destination
        self._service = service
        self._group = service.group
        self._timeline = scheduler.timeline
        self._meter = Meter(service, enabled=options.progress)
        self._scanner = Scanner(self._timeline, self._meter, self._group.host, scheduler.cache, direct=options.direct)
        self._routers = Routers(service, options, shuffle_directory, scheduler.area, self._timeline, self._meter)
        self._receivers: dict[Received, Receiver] = {}
        self._received_bytes: dict[Received, int] = {}
        self._outcomes: list[Outcome] = []
        self._work: list[StageWork] = []

    def run(self, plan: Plan) -> None:
        while len(self._outcomes) < len(plan.stages):
            stage = plan.stages[len(self._outcomes)]
            with self._timeline.stage(len(self._outcomes)):
                self._run_stage(stage)
            if plan.revise and isinstance(stage.output, Exchange) and stage.output.is_measured:
                plan = plan.revise(self._outcomes)
            self._release_all_but(plan.stages[len(self._outcomes) :])

    def _run_stage(self, stage: Stage) -> None:
        began = time.monotonic()
        idle_before = idle_seconds()
        self._meter.begin_stage(len(self._outcomes))
        with self._scheduler.assigned(stage, self._service) as work:
            pipeline = Pipeline(stage, work, self._scanner, self._rows_of, self._group.rank)
            input_bytes = sum(map(self._bytes_of, set(stage.inputs)))
            if isinstance(stage.output, Exchange):
                outcome = self._exchange(stage, stage.output, pipeline, input_bytes + work.planned_bytes)
            else:
                outcome = self._output(stage, stage.output, pipeline)
        busy = time.monotonic() - began - (idle_seconds() - idle_before)
        input_bytes += pipeline.scanned_bytes
        self._work.append(StageWork(stage.describe(), stage.is_on_one_rank, input_bytes, *pipeline.given, busy))
        self._outcomes.append(outcome)

    def _exchange(self, stage: Stage, exchange: Exchange, pipeline: Pipeline, input_bytes: int) -> Outcome:
        with self._timeline.phase(stage.phase):
            router = self._routers.open(exchange)
            router.send(router.sampled(pipeline.first_rows, input_bytes))
            router.send(pipeline.rows())
            if not stage.operator.has_fixed_columns:
                self._agree_on_schema(stage)
        with self._timeline.phase("shuffle"):
            router.finish(pipeline.last_rows())
            own = router.received_rows, router.received_bytes
            counts = self._group.allgather_ints(*own) if exchange.is_measured else []
        received = Received(len(self._outcomes))
        self._receivers[received] = router.receiver
        self._received_bytes[received] = router.received_bytes
        return Outcome([rows for rows, _ in counts], [size for _, size in counts], stage.operator.stage_schema.schema)

    def _output(self, stage: Stage, output: Output, pipeline: Pipeline) -> Outcome:
        with self._timeline.phase(stage.phase):
            if stage.phase == "map":
                rows = coalesce(pipeline.rows(), self._scheduler.options.budget.batch)
            else:
                rows = self._meter.counting("reduce", pipeline.rows())
            self._destination.deliver(rows, output, self._routers.move)
            self._scheduler.await_checkpoint()
            self._agree_on_schema(stage)
        return Outcome((), (), None)

    def _agree_on_schema(self, stage: Stage) -> None:
        """Only schemas that differ from this rank's are decoded, since a wide one is costly."""
        stage_schema = stage.operator.stage_schema
        if not self._group.any(stage_schema.schema is not None):
            return
        own = None if stage_schema.schema is None else stage_schema.schema.serialize().to_pybytes()
        schemas = dict.fromkeys(self._group.allgather(own))
        stage_schema.unify(
            [pa.ipc.read_schema(pa.py_buffer(each)) for each in schemas if each] if len(schemas) > 1 else []
        )

    def _rows_of(self, source: Held | Received) -> Batches:
        if isinstance(source, Held):
            return iter(source.spool)
        receiver = self._receivers[source]
        return self._timeline.timed(receiver.work, receiver.rows(self._outcomes[source.stage].schema))

    def _bytes_of(self, source: Input) -> int:
        if isinstance(source, Received):
            return self._received_bytes[source]
        return source.spool.bytes if isinstance(source, Held) else 0

    def _release_all_but(self, stages: Sequence[Stage]) -> None:
        needed = {source for stage in stages for source in stage.inputs}
        self._receivers = {source: receiver for source, receiver in self._receivers.items() if source in needed}

    @property
    def bad_rows(self) -> BadRowLog:
        return self._scanner.bad_rows

    def report(self) -> Report:
        scheduler = self._scheduler
        scanner = self._scanner
        own = RankReport(
            host=self._group.host,
            input_bytes=scanner.input_bytes,
            restored_bytes=scheduler.restored_bytes,
            stolen_bytes=scheduler.stolen_bytes,
            shuffle_bytes=self._routers.sent_bytes,
            spill_bytes=scheduler.area.written_bytes,
            peak_rss_bytes=peak_rss_bytes(),
            seconds=self._timeline.seconds(),
            work_seconds=self._timeline.work_seconds,
            **asdict(scanner.tally),
        )
        counters = current.counters()
        counters.update(scheduler.restored_counters)
        return gather_report(self._group, own, self._work, counters, name_of(scheduler.options.placement))
