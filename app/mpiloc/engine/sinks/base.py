"""What a sink is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import chain, count
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from mpiloc.engine.arguments import SIZE
from mpiloc.engine.batches import Batches, coalesce
from mpiloc.engine.budget import Budget
from mpiloc.engine.sinks.parts import Parts
from mpiloc.engine.spool import SpillArea, Spool
from mpiloc.errors import MpilocError
from mpiloc.formats.base import PathLike
from mpiloc.sizes import KIB, MIB, format_size, parse_size
from mpiloc.storage import Writer

if TYPE_CHECKING:
    from mpiloc.comm.group import Group


LEAST_PART_BYTES = 64 * KIB
# A part ends after the piece that fills it.
PIECES_A_PART = 8

# Collective: sends each batch to its rank, where it goes to the function.
Move = Callable[[Iterable[tuple[int, pa.RecordBatch]], Callable[[pa.RecordBatch], None]], None]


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
    move: Move
    # That of the table to which the rows are appended, as far as its parts tell.
    table_schema: pa.Schema | None


class _CountingWriter:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self.size = 0

    def write(self, data: bytes | memoryview) -> None:
        self._writer.write(data)
        self.size += memoryview(data).nbytes

    def sync(self) -> None:
        self._writer.sync()


class FileSink(ABC):
    """A directory with one part from each rank, or as many as have about `part_size`. Their names end in `suffix`."""

    suffix = ""
    partition_by: Sequence[str] = ()

    def __init__(self, path: PathLike, *, part_size: int | str | None = None) -> None:
        SIZE.check("part_size", part_size)
        self.path = path
        self.part_size = None if part_size is None else parse_size(part_size)
        if self.part_size is not None and self.part_size < LEAST_PART_BYTES:
            raise MpilocError(f"part_size= must be at least {format_size(LEAST_PART_BYTES)}")

    def deliver(self, batches: Batches, delivery: Delivery) -> None:
        """Write this rank's rows. Collective."""
        if delivery.parts.are_appended:
            # A rank with no rows adds no part.
            first = next(filter(len, batches), None)
            if first is None:
                return
            batches = chain([first], batches)
        self._write_parts(batches, partial(delivery.parts.create, self.suffix, ""), self.write)

    def _write_parts(
        self,
        batches: Batches,
        create: Callable[[int | None], AbstractContextManager[Writer]],
        write: Callable[[Batches, Writer], None],
    ) -> None:
        """There is at least one."""
        if self.part_size is None:
            with create(None) as part:
                write(batches, part)
            return
        pieces = coalesce(batches, min(4 * MIB, self.part_size // PIECES_A_PART))
        first = next(pieces, None)
        for number in count():
            with create(number) as part:
                counting = _CountingWriter(part)
                write(_until_full(first, pieces, counting, self.part_size), counting)
            first = next(filter(len, pieces), None)
            if first is None:
                return

    @abstractmethod
    def write(self, batches: Iterable[pa.RecordBatch], part: Writer) -> None:
        """Write one part. Not collective."""


def _until_full(first: pa.RecordBatch | None, others: Batches, part: _CountingWriter, size: int) -> Batches:
    batch = first
    while batch is not None:
        yield batch
        batch = next(others, None) if part.size < size else None


def check_sink(sink: object) -> None:
    if not (sink is None or isinstance(sink, FileSink)):
        raise MpilocError("a job's output is a sink such as tsv(path), to_csv(path) or to_parquet(path)")
