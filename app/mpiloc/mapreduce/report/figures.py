"""What a job did, as measured while it ran."""

import json
import resource
import sys
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpiloc.sizes import format_size

if TYPE_CHECKING:
    from mpiloc.comm.group import Group

FORMAT_VERSION = 1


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
        return (
            f"time     {self.seconds['total']:.2f} s ({phases})\n"
            f"read     {cached}{format_size(self.local_bytes)} local ({self.local_bytes / read if read else 1:.1%}), "
            f"{format_size(self.remote_bytes)} remote{restored}\n{on_hdfs}"
            f"moved    {format_size(self.shuffle_bytes)} shuffled, {format_size(self.spill_bytes)} spilled, "
            f"{format_size(self.stolen_bytes)} of input stolen\n"
            f"balance  the busiest of {len(self.ranks)} ranks had {self.imbalance:.2f} times the mean input"
        ) + "".join(f"\ncounter  {name}: {amount}" for name, amount in self.counters.items())


def gather_report(group: "Group", own: RankReport, counters: Counter[str], placement: str) -> Report:
    """Collective."""
    everyone, totals = group.gather((own, counters)), Counter[str]()
    for _, theirs in everyone:
        totals.update(theirs)
    ranks = [rank for rank, _ in everyone]
    return group.broadcast(Report(placement=placement, seconds=own.seconds, counters=dict(totals), ranks=ranks))


def peak_rss_bytes() -> int:
    if sys.platform == "linux":
        # getrusage would also count the peak of the process that this one was forked from.
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
