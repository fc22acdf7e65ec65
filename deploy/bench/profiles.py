"""How large the experiments are."""

import sys
from dataclasses import dataclass, replace

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30


@dataclass(frozen=True, kw_only=True)
class Profile:
    name: str
    runs: int
    # The smaller and the larger input of the locality experiments.
    sizes: tuple[int, int]
    # The files of the connector's and the storage's experiments.
    file_bytes: int
    whole_matrix: bool
    scale: float = 1
    # A researcher's planner, as `module:function`.
    placement: str = ""

    def scaled(self, size: int) -> int:
        return max(8 * MIB, int(size * self.scale) // (8 * MIB) * (8 * MIB))

    @property
    def hdfs_bytes(self) -> int:
        """Two kinds of input, at replication 1 and 3, and room for the other experiments."""
        return 2 * 4 * sum(map(self.scaled, self.sizes)) + 16 * self.scaled(self.file_bytes)

    @property
    def shared_bytes(self) -> int:
        return 2 * sum(map(self.scaled, self.sizes)) + 8 * self.scaled(self.file_bytes)


_PROFILES = {
    "quick": Profile(name="quick", runs=3, sizes=(256 * MIB, GIB), file_bytes=512 * MIB, whole_matrix=False),
    "paper": Profile(name="paper", runs=5, sizes=(8 * 10**9, 32 * 10**9), file_bytes=4 * GIB, whole_matrix=True),
}


def choose_profile(name: str, runs: str, scale: str, placement: str = "") -> Profile:
    profile = _PROFILES.get(name or "quick") or sys.exit(f"PROFILE={name} is neither {' nor '.join(_PROFILES)}.")
    try:
        profile = replace(profile, runs=int(runs or profile.runs), scale=float(scale or 1))
    except ValueError:
        profile = replace(profile, runs=0)
    if profile.runs < 1 or not 0 < profile.scale <= 1000:
        sys.exit("RUNS must be a whole number from 1, and SCALE a factor such as 0.01.")
    if placement and ":" not in placement:
        sys.exit(f"PLACEMENT={placement} is not like module:function, for a function in work/module.py.")
    return replace(profile, placement=placement)
