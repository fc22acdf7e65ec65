"""The settings of one run."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

from mpiloc.engine.budget import Budget
from mpiloc.errors import MpilocError
from mpiloc.formats.base import PathLike
from mpiloc.placement import Planner
from mpiloc.sizes import GIB, MIB, format_size, parse_size
from mpiloc.storage.cache.settings import CacheSettings
from mpiloc.storage.commit import Overwrite
from mpiloc.storage.locations import Location
from mpiloc.storage.protocol import Striping

DEFAULT_MEMORY = 1 * GIB
LEAST_MEMORY = 1 * MIB
SHUFFLES = ("mpi", "files", "indexed", "served")


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword arguments of `Job.run`; docs/jobs.md explains them."""

    placement: str | Planner = "optimal"
    split_size: int | str | None = None
    memory: int | str = DEFAULT_MEMORY
    spill_dir: PathLike | None = None
    steal: bool = True
    direct: bool = True
    cache: PathLike | None = None
    cache_size: int | str | None = None
    threads: int = 1
    join: str = "auto"
    shuffle: str = "mpi"
    shuffle_dir: PathLike | None = None
    compress: str | None = None
    striping_factor: int = 0
    striping_unit: int | str = 0
    replication: int | None = None
    overwrite: Overwrite = False
    append: bool | str = False
    report: PathLike | None = None
    trace: PathLike | None = None
    checkpoint: PathLike | None = None
    progress: bool = True
    also_read: Sequence[PathLike] = ()
    also_write: Mapping[PathLike, Callable[[], str]] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        names = [each.name for each in fields(cls)]
        if unknown := settings.keys() - set(names):
            if unknown & {"retries", "ranks", "hostfile"}:
                advice = "the launcher starts a script's ranks; only the mpiloc command has that flag"
            else:
                advice = f"its options are comm, {', '.join(names)}"
            raise MpilocError(f"run() has no option {', '.join(sorted(unknown))}: {advice}")
        return cls(**settings)

    def __post_init__(self) -> None:
        if self.split_size is not None and parse_size(self.split_size) < 1:
            raise MpilocError("the split size must be at least 1 byte")
        if self.budget.total < LEAST_MEMORY:
            raise MpilocError(f"a rank needs a memory budget of at least {format_size(LEAST_MEMORY)}")
        if self.replication is not None and self.replication < 1:
            raise MpilocError("the replication must be at least 1")
        if not isinstance(self.overwrite, bool) and self.overwrite not in ("partitions", "all"):
            raise MpilocError(f'overwrite= is True, False, "partitions" or "all", not {self.overwrite!r}')
        if not isinstance(self.append, bool | str) or self.append == "":
            raise MpilocError(f"append= is True, False or the name of a load, not {self.append!r:.80}")
        if self.append and self.overwrite:
            raise MpilocError("a job either appends or overwrites")
        if self.shuffle not in SHUFFLES:
            raise MpilocError(f"{self.shuffle!r} is not a shuffle; choose from {', '.join(SHUFFLES)}")
        if self.threads < 1:
            raise MpilocError("a rank needs at least 1 thread")
        if self.join not in ("auto", "broadcast", "shuffle"):
            raise MpilocError(f'join= is "auto", "broadcast" or "shuffle", not {self.join!r}')
        if self.compress not in (None, "lz4", "zstd"):
            raise MpilocError(f"the shuffle is compressed with lz4 or zstd, not {self.compress!r}")
        if isinstance(self.also_read, str | os.PathLike):
            raise MpilocError("also_read is a list of paths")
        if not (isinstance(self.also_write, Mapping) and all(map(callable, self.also_write.values()))):
            raise MpilocError("also_write is a dict from paths to functions that give their text")
        self.striping.check()
        # Now, while an error is still raised on all the ranks.
        _ = self.scratch, self.cache_settings

    @property
    def striping(self) -> Striping:
        return Striping(self.striping_factor, parse_size(self.striping_unit))

    @cached_property
    def scratch(self) -> str | None:
        """The local directory for temporary files, or None for the system's."""
        if not self.spill_dir:
            return None
        location = Location.parse(self.spill_dir)
        if not location.is_mounted:
            raise MpilocError(f"a rank spills to a local or a lustre:// directory, and not to {location}")
        return location.path

    @cached_property
    def cache_settings(self) -> CacheSettings | None:
        return CacheSettings.of(self.cache, self.cache_size)

    @property
    def budget(self) -> Budget:
        return Budget(parse_size(self.memory))
