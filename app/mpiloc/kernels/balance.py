"""Maximum flow from divisible items to bins."""

from array import array
from collections.abc import Iterable, Sequence

import _mpiloc_native as native


class Flow:
    """Item i may go to the bins `bin_of[first_edge[i]:first_edge[i + 1]]`, whole or in parts."""

    def __init__(self, weights: Sequence[int], first_edge: Sequence[int], bin_of: Sequence[int], bins: int) -> None:
        self._flow = native.Balancer(array("q", weights), array("i", first_edge), array("i", bin_of), bins)

    def fill(self, capacities: Iterable[int]) -> list[int]:
        """Place as much as fits, and give each bin's load. Capacities may only grow from call to call."""
        self._flow.fill(array("q", capacities))
        return list(self._flow.loads().cast("q"))

    def bottleneck(self) -> list[int]:
        """The bins in which more room would let more be placed."""
        return list(self._flow.bottleneck())

    def amounts(self) -> list[int]:
        """What goes along each edge."""
        return list(self._flow.flows().cast("q"))
