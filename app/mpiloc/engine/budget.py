"""How a rank's memory budget is shared. While the shuffle streams, the map's side and the reducer's are both alive.

The reducer holds rows in a little over half of it. A sort, or the two hash tables, work in up to three eighths. The
rest is for batches and messages under way. In a query, DuckDB takes the place of the reducer.
"""

from dataclasses import dataclass

from mpiloc.sizes import GIB, KIB, MIB

LEAST_FOR_DUCKDB = 64 * MIB


@dataclass(frozen=True)
class Budget:
    total: int

    @property
    def held(self) -> int:
        """A little over half, for the batches' own overhead."""
        return self.total * 9 // 16

    @property
    def stored(self) -> int:
        """For the rows that wait between the stages of a query."""
        return self.total // 4

    @property
    def database(self) -> int:
        """DuckDB's limit. With less than its least, it could not hold a page of each of a few hash tables."""
        return max(LEAST_FOR_DUCKDB, self.total * 9 // 16)

    @property
    def sorting(self) -> int:
        """What a sort needs beside its rows. It may join a column, which must stay under 2 GiB."""
        return min(self.total // 4, 3 * GIB // 2)

    @property
    def hash_table(self) -> int:
        """For the combiner's, and as much for the reducer's."""
        return self.total * 3 // 16

    @property
    def function_combiner(self) -> int:
        """It works beside the reducer's sort. Sorting more at once gains it little, and leaves the cache."""
        return min(self.total // 8, 64 * MIB)

    @property
    def batch(self) -> int:
        """The size of the batches that pass between the operators, several of which are alive at a time."""
        return min(4 * MIB, self.total // 32)

    @property
    def in_flight(self) -> int:
        """For the messages that a rank is sending, and as much for those that it is receiving."""
        return min(64 * MIB, max(2 * MIB, self.total // 32))

    def before_partitioning(self, ranks: int) -> int:
        """How much of the map's output is gathered, so that each rank's part of it is worth a message."""
        return max(256 * KIB, min(self.total // 32, max(self.batch, ranks * 2 * MIB)))

    @property
    def result(self) -> int:
        """For the rows of a job that has no sink. They come on top of the budget."""
        return self.held
