"""What a user writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

from mpiloc.errors import MpilocError
from mpiloc.mapreduce.exchange.partitioning import PartitionFunction
from mpiloc.mapreduce.operators.aggregates import Aggregate
from mpiloc.mapreduce.operators.grouping import ReduceFunction
from mpiloc.mapreduce.operators.mapping import BatchMap, RecordMap
from mpiloc.mapreduce.plan import Source
from mpiloc.mapreduce.report.figures import Report
from mpiloc.mapreduce.result import Result
from mpiloc.mapreduce.sinks.formats import FileSink

if TYPE_CHECKING:
    from mpi4py import MPI


@dataclass(frozen=True, kw_only=True)
class Job:
    """Map, and then perhaps reduce or sort. docs/jobs.md has the whole story.

    `map` takes a record and yields `(key, value)` pairs; `map_batch` takes an Arrow batch and gives one whose first
    column is the key. Either may be a list, with a function for each input. With neither, the records are the pairs.
    `reduce` is a built-in aggregate, or a function of a key and an iterator over its values; so is `combine`, which
    may run on any of a key's values beforehand. `partition(key, ranks)` gives a key's rank. `sort` orders the output
    by key, across the ranks too. A job with no `reduce`, `sort` or `partition` only maps, and may yield any rows.
    """

    map: RecordMap | Sequence[RecordMap] | None = None
    map_batch: BatchMap | Sequence[BatchMap] | None = None
    combine: ReduceFunction | None = None
    reduce: Aggregate | ReduceFunction | None = None
    partition: PartitionFunction | None = None
    sort: bool = False

    def __post_init__(self) -> None:
        if self.map and self.map_batch:
            raise MpilocError("a job takes map or map_batch, not both")
        if not (self.reduce is None or callable(self.reduce) or isinstance(self.reduce, Aggregate)):
            raise MpilocError("reduce must be a function, or one of mpiloc's COUNT, SUM, MIN, MAX and MEAN")
        if self.combine is not None and not (callable(self.combine) and callable(self.reduce)):
            raise MpilocError(
                "combine is a function, and goes with a reduce function; aggregates combine by themselves"
            )

    @property
    def shuffles(self) -> bool:
        return self.reduce is not None or self.sort or self.partition is not None

    @overload
    def run(self, source: Source | Sequence[Source], sink: FileSink, **options: Any) -> Report: ...
    @overload
    def run(self, source: Source | Sequence[Source], sink: None = None, **options: Any) -> Result: ...
    def run(self, source: Source | Sequence[Source], sink: FileSink | None = None, **options: Any) -> Report | Result:
        """Run on all the ranks, or on those of the option `comm`. Collective. docs/jobs.md lists the others.

        With a sink it gives the report. Without one the rows stay with the ranks, as a `Result`.
        A mistake that shows before the map is raised on all these ranks. A later error ends the whole MPI program,
        unless the job has just one rank, where it is raised.
        """
        from mpiloc.mapreduce.engine import run_job

        sources = list(source) if isinstance(source, list | tuple) else [source]
        if not sources or not all(isinstance(each, Source) for each in sources):
            raise MpilocError("a job's input is a format such as lines(path), a Result, or a list of those")
        if not (sink is None or isinstance(sink, FileSink)):
            raise MpilocError("a job's output is a sink such as tsv(path), jsonl(path) or to_parquet(path)")
        functions = self.map or self.map_batch
        if isinstance(functions, Sequence) and len(functions) != len(sources):
            raise MpilocError(f"the job has {len(functions)} maps, and {len(sources)} inputs")
        comm: MPI.Intracomm | None = options.pop("comm", None)
        return run_job(self, sources, sink, options, comm)  # type: ignore[arg-type]
