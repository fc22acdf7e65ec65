"""Carries batches from all the mappers to the ranks that reduce them."""

from collections.abc import Callable
from typing import Protocol

import pyarrow as pa

# It may be called from another thread, and must not wait for another rank.
Receive = Callable[[pa.RecordBatch], None]


class Shuffle(Protocol):
    """Serves for one exchange. Making one is collective."""

    # What has left this rank: for other ranks, or for files.
    sent_bytes: int

    def send(self, rank: int, batch: pa.RecordBatch) -> None:
        """Not collective. It waits while too much is under way."""

    def finish(self) -> None:
        """Collective. When it returns, this rank has received all its batches."""
