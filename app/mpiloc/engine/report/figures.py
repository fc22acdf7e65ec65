"""What a job did, as measured while it ran."""

import json
import resource
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from mpiloc.sizes import MIB, format_size

if TYPE_CHECKING:
    from mpiloc.comm.group import Group

FORMAT_VERSION = 1
# A stage is skewed if a rank has so many times the mean bytes, and at least so many more.
SKEWED = 1.5
LEAST_SKEWED_BYTES = 1 * MIB


class StageWork(NamedTuple):
    """One rank's part of a `StageReport`."""

    steps: list[str]
    is_on_one_rank: bool
    input_bytes: int
    rows: int
    bytes: int
    busy_seconds: float


@dataclass(frozen=True, kw_only=True)
class StageReport:
    """Each list but `steps` has an item for each rank: what it has read or received, what it has made, and its time."""

    steps: list[str]
    input_bytes: list[int]
    rows: list[int]
    bytes: list[int]
    busy_seconds: list[float]
    skewed_rank: int | None

    @classmethod
    def of(cls, ranks: Sequence[StageWork]) -> Self:
        inputs = [rank.input_bytes for rank in ranks]
        outputs = [rank.bytes for rank in ranks]
        skewed = [sizes.index(max(sizes)) for sizes in (inputs, outputs) if _is_skewed(sizes)]
        return cls(
            steps=ranks[0].steps,
            input_bytes=inputs,
            rows=[rank.rows for rank in ranks],
            bytes=outputs,
            busy_seconds=[rank.busy_seconds for rank in ranks],
            skewed_rank=skewed[0] if skewed and not ranks[0].is_on_one_rank else None,
        )

    def of_rank(self, rank: int) -> dict[str, str | int | float | bool]:
        figures = {name: getattr(self, name)[rank] for name in ("input_bytes", "rows", "bytes", "busy_seconds")}
        return {"steps": "; ".join(self.steps), **figures, "is_skewed": rank == self.skewed_rank}

    def describe_skew(self, rank: int) -> str:
        def beside_mean(sizes: list[int]) -> str:
            return f"{format_size(sizes[rank])} (mean {format_size(sum(sizes) // len(sizes))})"

        busy = f"{self.busy_seconds[rank]:.2f} s (mean {sum(self.busy_seconds) / len(self.busy_seconds):.2f})"
        return f"rank {rank} took {beside_mean(self.input_bytes)} and gave {beside_mean(self.bytes)} in {busy}"


def _is_skewed(sizes: Sequence[int]) -> bool:
    mean = sum(sizes) / len(sizes)
    return max(sizes) >= max(SKEWED * mean, mean + LEAST_SKEWED_BYTES)


@dataclass(frozen=True, kw_only=True)
class RankReport:
    host: str
    input_bytes: int
    local_bytes: int
    remote_bytes: int
    cache_bytes: int
    direct_bytes: int
    short_circuit_bytes: int
    datanode_bytes: int
    overlap_bytes: int
    read_seconds: float
    restored_bytes: int
    stolen_bytes: int
    shuffle_bytes: int
    spill_bytes: int
    peak_rss_bytes: int
    seconds: dict[str, float]
    work_seconds: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Report:
    """A job's measurements, the same on every rank. Its attributes are the fields of the report's JSON."""

    placement: str
    seconds: dict[str, float]
    counters: dict[str, int]
    ranks: list[RankReport]
    stages: list[StageReport] = field(default_factory=list)

    @property
    def input_bytes(self) -> int:
        return sum(rank.input_bytes for rank in self.ranks)

    @property
    def local_bytes(self) -> int:
        return sum(rank.local_bytes for rank in self.ranks)

    @property
    def remote_bytes(self) -> int:
        return sum(rank.remote_bytes for rank in self.ranks)

    @property
    def cache_bytes(self) -> int:
        """What the ranks found in their own hosts' caches. It is neither local nor remote."""
        return sum(rank.cache_bytes for rank in self.ranks)

    @property
    def direct_bytes(self) -> int:
        return sum(rank.direct_bytes for rank in self.ranks)

    @property
    def short_circuit_bytes(self) -> int:
        return sum(rank.short_circuit_bytes for rank in self.ranks)

    @property
    def datanode_bytes(self) -> int:
        """What was read from HDFS neither directly nor by short circuit, locally or not."""
        return sum(rank.datanode_bytes for rank in self.ranks)

    @property
    def shuffle_bytes(self) -> int:
        return sum(rank.shuffle_bytes for rank in self.ranks)

    @property
    def spill_bytes(self) -> int:
        return sum(rank.spill_bytes for rank in self.ranks)

    @property
    def stolen_bytes(self) -> int:
        return sum(rank.stolen_bytes for rank in self.ranks)

    @property
    def restored_bytes(self) -> int:
        """The input that a checkpoint has spared this run."""
        return sum(rank.restored_bytes for rank in self.ranks)

    @property
    def imbalance(self) -> float:
        """The busiest rank's input over the mean."""
        busiest = max((rank.input_bytes for rank in self.ranks), default=0)
        return busiest * len(self.ranks) / self.input_bytes if busiest else 1.0

    def to_json(self) -> str:
        """Give what `report=` writes."""
        totals = (
            "input_bytes",
            "local_bytes",
            "remote_bytes",
            "cache_bytes",
            "direct_bytes",
            "short_circuit_bytes",
            "datanode_bytes",
            "shuffle_bytes",
            "spill_bytes",
            "stolen_bytes",
            "restored_bytes",
            "imbalance",
        )
        fields: dict[str, Any] = {"format_version": FORMAT_VERSION, **{name: getattr(self, name) for name in totals}}
        return json.dumps(fields | asdict(self), indent=2) + "\n"

    def summary(self) -> str:
        """Give the lines that a job prints at its end."""
        read = self.local_bytes + self.remote_bytes + self.cache_bytes
        cached = f"{format_size(self.cache_bytes)} cached ({self.cache_bytes / read:.1%}), " if self.cache_bytes else ""
        restored = f"; the checkpoint spared {format_size(self.restored_bytes)}" * (self.restored_bytes > 0)
        phases = ", ".join(f"{phase} {seconds:.2f}" for phase, seconds in self.seconds.items() if phase != "total")
        ways = {"directly": self.direct_bytes, "by short circuit": self.short_circuit_bytes}
        ways["through DataNodes"] = self.datanode_bytes
        used = ", ".join(f"{format_size(size)} {way}" for way, size in ways.items() if size)
        on_hdfs = f"HDFS     {used}\n" if used else ""
        skew = "".join(
            f"\nskew     stage {number}: {stage.describe_skew(stage.skewed_rank)}"
            for number, stage in enumerate(self.stages, 1)
            if stage.skewed_rank is not None
        )
        return (
            f"time     {self.seconds['total']:.2f} s ({phases})\n"
            f"read     {cached}{format_size(self.local_bytes)} local ({self.local_bytes / read if read else 1:.1%}), "
            f"{format_size(self.remote_bytes)} remote{restored}\n{on_hdfs}"
            f"moved    {format_size(self.shuffle_bytes)} shuffled, {format_size(self.spill_bytes)} spilled, "
            f"{format_size(self.stolen_bytes)} of input stolen\n"
            f"balance  the busiest of {len(self.ranks)} ranks had {self.imbalance:.2f} times the mean input{skew}"
        ) + "".join(f"\ncounter  {name}: {amount}" for name, amount in self.counters.items())


def gather_report(
    group: "Group", own: RankReport, work: Sequence[StageWork], counters: Counter[str], placement: str
) -> Report:
    """Collective."""
    everyone = group.gather((own, [each._replace(steps=[]) if group.rank else each for each in work], counters))
    totals = Counter[str]()
    for _, _, theirs in everyone:
        totals.update(theirs)
    ranks = [rank for rank, _, _ in everyone]
    stages = [StageReport.of(each) for each in zip(*(stages for _, stages, _ in everyone), strict=True)]
    report = Report(placement=placement, seconds=own.seconds, counters=dict(totals), ranks=ranks, stages=stages)
    return group.broadcast(report)


def peak_rss_bytes() -> int:
    if sys.platform == "linux":
        # getrusage would also count the peak of the process that this one was forked from.
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
