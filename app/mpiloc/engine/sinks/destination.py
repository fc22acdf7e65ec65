"""Where a plan's last stage sends its rows: to a sink, or into the spool of a Result."""

from functools import partial

from mpiloc.comm.group import Group
from mpiloc.engine.batches import Batches
from mpiloc.engine.budget import Budget
from mpiloc.engine.limits import head_of_all
from mpiloc.engine.options import Options
from mpiloc.engine.plan import Output
from mpiloc.engine.sinks.base import Delivery, FileSink, Move
from mpiloc.engine.sinks.folders import JobFolders
from mpiloc.engine.spool import SpillArea, Spool


class Destination:
    """`kept` has a Result's rows. With a sink, rows wait there for their schema."""

    def __init__(
        self,
        sink: FileSink | None,
        folders: JobFolders,
        group: Group,
        options: Options,
        area: SpillArea,
        sink_budget: Budget,
        kept_bytes: int,
    ) -> None:
        self._sink = sink
        self._group = group
        self._area = area
        self._sink_budget = sink_budget
        self._parts = partial(folders.parts, options=options)
        self._table_schema = folders.table_schema
        self._limit_bytes = options.budget.total // 8
        self.kept = Spool(area, kept_bytes)

    def deliver(self, rows: Batches, output: Output, move: Move) -> None:
        """Collective."""
        group = self._group
        if output.limit is not None:
            rows = head_of_all(rows, output.limit, group, Spool(self._area, self._limit_bytes))
        if self._sink is None:
            for batch in rows:
                self.kept.put(batch)
            return
        own_parts = self._parts(group.rank)
        delivery = Delivery(
            group,
            own_parts,
            self._parts,
            self.kept,
            self._area,
            self._sink_budget,
            output.is_uniform,
            move,
            self._table_schema,
        )
        self._sink.deliver(rows, delivery)
