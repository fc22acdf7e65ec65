"""What a sink is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from mpiloc.engine.batches import Batches
from mpiloc.engine.budget import Budget
from mpiloc.engine.sinks.parts import Parts
from mpiloc.engine.spool import SpillArea, Spool
from mpiloc.errors import MpilocError
from mpiloc.formats.base import PathLike
from mpiloc.storage import Writer

if TYPE_CHECKING:
    from mpiloc.comm.group import Group


class Delivery(NamedTuple):
    """Where a rank's rows go, and where they can wait. `is_uniform` says that all the batches have one schema."""

    group: "Group"
    parts: Parts
    # For a sink whose parts have other numbers than the ranks'.
    numbered_parts: Callable[[int], Parts]
    spool: Spool
    area: SpillArea
    budget: Budget
    is_uniform: bool


class FileSink(ABC):
    """A directory with one part from each rank, whose name ends in the `suffix`."""

    suffix = ""
    partition_by: Sequence[str] = ()

    def __init__(self, path: PathLike) -> None:
        self.path = path

    def deliver(self, batches: Batches, delivery: Delivery) -> None:
        """Write this rank's rows. Collective."""
        with delivery.parts.create(self.suffix) as part:
            self.write(batches, part)

    @abstractmethod
    def write(self, batches: Iterable[pa.RecordBatch], part: Writer) -> None:
        """Write one part. Not collective."""


def check_sink(sink: object) -> None:
    if not (sink is None or isinstance(sink, FileSink)):
        raise MpilocError("a job's output is a sink such as tsv(path), to_csv(path) or to_parquet(path)")
