"""What a user writes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from mpiloc.formats.base import Format
from mpiloc.mapreduce.aggregates import Aggregate
from mpiloc.mapreduce.options import Options
from mpiloc.mapreduce.report import Report
from mpiloc.mapreduce.sinks import FileSink

if TYPE_CHECKING:
    from mpi4py import MPI


@dataclass(frozen=True, kw_only=True)
class Job:
    """`map_batch` turns each Arrow batch of the input into a batch of keys, or of keys and values."""

    map_batch: Callable[[pa.RecordBatch], pa.RecordBatch]
    reduce: Aggregate

    def run(self, source: Format, sink: FileSink, *, comm: "MPI.Intracomm | None" = None, **options: Any) -> Report:
        """Run on all the ranks of `comm`, by default on all there are. Collective. `Options` lists the options."""
        from mpiloc.mapreduce.engine import run_job

        return run_job(self, source, sink, Options(**options), comm)
