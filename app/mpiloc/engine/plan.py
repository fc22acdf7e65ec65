"""A plan is data that prints: stages, each from scans or exchanges through an operator, to an exchange or out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

import pyarrow as pa

from mpiloc.engine.batches import Batches
from mpiloc.engine.combining import Combiner
from mpiloc.engine.scheduling.scanning import Splits
from mpiloc.engine.schemas import StageSchema
from mpiloc.engine.spool import SpillArea, Spool
from mpiloc.formats.base import Format
from mpiloc.placement.optimal import LEAST_GAIN_BYTES
from mpiloc.storage import StoredFile

# The logical partitions that each rank owns. An aggregate that overflows works on one of them at a time.
PARTITIONS_A_RANK = 32


@dataclass(frozen=True, eq=False)
class Scan:
    """A format's files, with what its `survey` has found out. Only rank 0 has the `files`."""

    format: Format
    survey: Any
    files: Sequence[StoredFile]
    file_count: int
    size: int

    def __str__(self) -> str:
        paths = ", ".join(map(str, self.format.paths[:3])) + ", ..." * (len(self.format.paths) > 3)
        return f"scan {paths} ({self.file_count} file{'s' * (self.file_count != 1)})"


@dataclass(frozen=True, eq=False)
class Held:
    """The rows that an earlier job has left on this rank."""

    spool: Spool

    def __str__(self) -> str:
        return "read a Result"


@dataclass(frozen=True)
class Received:
    """The rows that the exchange of an earlier stage has brought to this rank."""

    stage: int

    def __str__(self) -> str:
        return f"read stage {self.stage + 1}"


Input = Scan | Held | Received
RowsOf = Callable[[Held | Received], Batches]
# Output, and after each batch of input its size, at which the caller can pause even if there is no output.
Steps = Iterator[pa.RecordBatch | int]


@dataclass(eq=False)
class Operator:
    """Makes one rank's rows of a stage. Nothing that it does is collective.

    `stage_schema` has the columns that it has given, on which the ranks agree at the end of the stage.
    """

    # Whether `scan` should get as many splits at a time as can be, and be called at least once.
    scans_many_splits: ClassVar[bool] = False
    # A block stays on its host unless moving it spares the busiest rank so much input.
    least_gain_bytes: ClassVar[int] = LEAST_GAIN_BYTES
    # A shorter split would cost more to open than it could gain by being stolen.
    least_split: ClassVar[int] = 0
    # Whether the plan has fixed its columns, so that the ranks need not agree on them.
    has_fixed_columns: ClassVar[bool] = False

    stage_schema: StageSchema = field(default_factory=StageSchema, kw_only=True)

    def describe(self) -> Sequence[str]:
        """Give a line for each thing that it does."""
        raise NotImplementedError

    def scan(self, splits: Splits, rows_of: RowsOf) -> Steps:
        """Give all the rows that come of these splits, however the input is divided."""
        return iter(())

    def rest(self, rows_of: RowsOf) -> Steps:
        """Give the rows that come of no split."""
        return iter(())


@dataclass(frozen=True)
class Keep:
    def __str__(self) -> str:
        return "keep on each rank"


@dataclass(frozen=True)
class Gather:
    def __str__(self) -> str:
        return "gather on rank 0"


@dataclass(frozen=True)
class Broadcast:
    def __str__(self) -> str:
        return "broadcast"


@dataclass(frozen=True)
class ByHash:
    """Of the first column, which stands for the `keys`. It may be there only to choose the rank."""

    keys: Sequence[str]
    sends_first_column: bool = True

    def __str__(self) -> str:
        return f"shuffle by hash of {', '.join(self.keys)}"


@dataclass(frozen=True)
class ByRange:
    """Rank 0 gets the first rows in the order of the first column, which stands for the `keys`."""

    keys: Sequence[str]
    is_descending: bool = False
    may_split_keys: bool = True

    def __str__(self) -> str:
        return f"shuffle by range of {', '.join(self.keys)}{' descending' * self.is_descending}"


@dataclass(frozen=True)
class ByFunction:
    """`function` takes one of a batch's `python_keys` and the number of ranks."""

    function: Callable[[Any, int], int]
    python_keys: Callable[[pa.RecordBatch], list[Any]]

    def __str__(self) -> str:
        return "shuffle by the job's partition function"


Distribution = Keep | Gather | Broadcast | ByHash | ByRange | ByFunction


class Partitions(Protocol):
    """Divides a rank's own keys."""

    # Whether all the keys of a partition sort before those of the next.
    is_ordered: ClassVar[bool]

    def partitions(self, keys: pa.Array) -> pa.Array:
        """Give each key a number below PARTITIONS_A_RANK."""


class Receiver(Protocol):
    """Takes rows in any order, within the budget. It runs no user's function, so any one thread may feed it."""

    # The name of its time in the report.
    work: str

    def add(self, batch: pa.RecordBatch) -> None: ...

    def evict(self) -> Batches:
        """Start anew, and give back all that it had, in a form that `add` takes."""

    def rows(self, schema: pa.Schema | None) -> Batches:
        """`schema` is the one on which the senders have agreed."""


class Reducer(Protocol):
    """Work that is done on rows as they arrive. It prints as what it does."""

    def open(self, area: SpillArea, partitions: Partitions) -> Receiver: ...


@dataclass(frozen=True)
class Exchange:
    """Without a reducer, the rows wait as they came, and can be read any number of times."""

    distribution: Distribution
    reducer: Reducer | None = None
    # Whether the plan is revised with its outcome.
    is_measured: bool = True

    def __str__(self) -> str:
        return f"{self.distribution}, and {self.reducer}" if self.reducer else str(self.distribution)


@dataclass(frozen=True)
class Output:
    """The job's sink, or its Result. `is_uniform` says that all the batches have one schema."""

    limit: int | None = None
    is_uniform: bool = False

    def __str__(self) -> str:
        return "output" if self.limit is None else f"output the first {self.limit} rows"


@dataclass(frozen=True, kw_only=True)
class Stage:
    inputs: Sequence[Input]
    operator: Operator
    output: Exchange | Output
    # The name of its time in the report.
    phase: str
    combiner: Combiner | None = None
    # Whether the operator may change a batch once it is asked for the next.
    lends_rows: bool = False
    # Each column's name and type, where those are known beforehand.
    schema: Sequence[tuple[str, str]] = ()
    is_on_one_rank: bool = False
    # What else a reader of the plan should know.
    notes: Sequence[str] = ()
    # Stages of one job with the same key make the same rows of a split. None if a later run could not rely on that.
    checkpoint_key: str | None = None

    @property
    def scans(self) -> dict[int, Scan]:
        """By their places among the inputs."""
        return {number: source for number, source in enumerate(self.inputs) if isinstance(source, Scan)}

    def describe(self) -> list[str]:
        lines = [*map(str, dict.fromkeys(self.inputs)), *self.operator.describe()]
        if self.combiner:
            lines.append("combine")
        lines.append(f"=> {self.output}")
        if self.schema:
            lines.append("columns: " + ", ".join(f"{name} {kind}" for name, kind in self.schema))
        return [*lines, *self.notes]


class Outcome(NamedTuple):
    """What a stage's exchange has brought to each rank, if it is measured, and the schema on which they have agreed."""

    rows: Sequence[int]
    sizes: Sequence[int]
    schema: pa.Schema | None


@dataclass(frozen=True)
class Plan:
    """`revise` takes the outcomes of the first stages. It gives a plan that begins with those, fitted to them."""

    stages: Sequence[Stage]
    revise: Callable[[Sequence[Outcome]], "Plan"] | None = None

    def __str__(self) -> str:
        lines = []
        for number, stage in enumerate(self.stages, 1):
            lines.append(f"stage {number}{', on one rank' * stage.is_on_one_rank}")
            lines += [f"    {line}" for line in stage.describe()]
        return "\n".join(lines)


@dataclass
class PlanBuilder:
    """Numbers a plan's stages, and knows how those that have run turned out."""

    outcomes: Sequence[Outcome]
    stages: list[Stage] = field(default_factory=list)

    def add(self, stage: Stage) -> Received:
        self.stages.append(stage)
        return Received(len(self.stages) - 1)

    def outcome_of(self, received: Received) -> Outcome | None:
        return self.outcomes[received.stage] if received.stage < len(self.outcomes) else None


class Identity(NamedTuple):
    """What tells a job from others, beside its input."""

    # All of the user's code that runs before the first exchange.
    functions: object
    definition: object
    # With one, the user vouches for what cannot be observed.
    code_version: str | None = None
