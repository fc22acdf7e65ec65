"""The two write modes: `shared` with its `assembly` and `syncing` is WRITE_ON_CLOSE, and `flushing` is HFLUSH."""

from typing import Protocol

from mpiloc.kernels.extents import Extents


class GroupWriter(Protocol):
    """One rank's part in writing a file. Making one, `resize`, `persist` and `finish` are collective."""

    def write(self, offset: int, data: memoryview) -> None: ...

    def write_extents(self, extents: Extents, packed: memoryview) -> None: ...

    def known_size(self) -> int:
        """Give a size that the file has at least, without asking. It counts all of this rank's writes."""

    def size(self) -> int: ...

    def synchronised(self, size: int) -> None:
        """All the ranks have been in one collective call with nothing under way, and have found this size."""

    def resize(self, size: int) -> None: ...

    def persist(self) -> None:
        """Make the file durable as it is, after `synchronised`."""

    def finish(self) -> None:
        """Complete the file, after `synchronised`."""

    def release(self) -> None:
        """Free what this rank holds."""

    def discard(self) -> None:
        """Drop what all the ranks have written since the last `persist`. Any one rank may call it, from any thread."""
