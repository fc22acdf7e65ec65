"""The operators of a job's stages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa

from mpiloc.engine import current
from mpiloc.engine.batches import Mapper, Step
from mpiloc.engine.plan import Input, Operator, Received, RowsOf, Scan, Steps
from mpiloc.engine.scheduling.scanning import Splits


@dataclass(eq=False)
class Map(Operator):
    """Has a mapper for each of the stage's inputs. Its `first_batches` are empty, and tell the output its columns."""

    step: str
    inputs: Sequence[Input]
    mappers: Sequence[Mapper]
    first_batches: Sequence[pa.RecordBatch] = ()

    def describe(self) -> Sequence[str]:
        return [self.step] if self.step else []

    def scan(self, splits: Splits, rows_of: RowsOf) -> Steps:
        for task in filter(splits.claim, splits.tasks):
            with splits.opened(task) as split, current.reading(split):
                for batch in splits.batches(task, split):
                    yield from _mapped(self.mappers[task.source], batch)

    def rest(self, rows_of: RowsOf) -> Steps:
        yield from self.first_batches
        for source, mapper in zip(self.inputs, self.mappers, strict=True):
            if isinstance(source, Scan):
                continue
            for batch in rows_of(source):
                yield from _mapped(mapper, batch)


@dataclass(eq=False)
class MapAfterQuery(Operator):
    """Takes the rows of a query's last stage as they are made."""

    scans_many_splits: ClassVar[bool] = True

    step: str
    query: Operator
    mapper: Mapper
    first_batches: Sequence[pa.RecordBatch] = ()

    def describe(self) -> Sequence[str]:
        return [*self.query.describe(), *([self.step] if self.step else [])]

    def scan(self, splits: Splits, rows_of: RowsOf) -> Steps:
        return self._mapped(self.query.scan(splits, rows_of))

    def rest(self, rows_of: RowsOf) -> Steps:
        yield from self.first_batches
        yield from self._mapped(self.query.rest(rows_of))

    def _mapped(self, steps: Steps) -> Steps:
        for batch in steps:
            if not isinstance(batch, int) and len(batch):
                yield from _mapped(self.mapper, batch)


@dataclass(eq=False)
class Reduce(Operator):
    """Takes all the rows of one exchange."""

    step: str
    source: Received
    reduce: Step

    def describe(self) -> Sequence[str]:
        return [self.step] if self.step else []

    def rest(self, rows_of: RowsOf) -> Steps:
        return self.reduce(rows_of(self.source))


def _mapped(mapper: Mapper, batch: pa.RecordBatch) -> Steps:
    yield from mapper(batch)
    yield batch.get_total_buffer_size()
