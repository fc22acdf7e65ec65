"""What rank 0 keeps for all the ranks of an open file. Its service thread answers while rank 0 computes."""

from mpiloc.comm.group import Group
from mpiloc.comm.service import Service


class Coordinator:
    """Making and closing one is collective."""

    def __init__(self, group: Group, pointer: int) -> None:
        self._service = Service(group)
        self._pointer = pointer
        self._writer: int | None = None
        if group.rank == 0:
            self._service.start(advance=self._advance, move=self._move, claim=self._claim)

    def advance(self, etypes: int) -> int:
        """Add to the shared pointer in one step, and give where it stood."""
        return int(self._service.call(0, "advance", etypes))

    def move(self, position: int) -> None:
        self._service.call(0, "move", position)

    def claim(self) -> int:
        """Give the first rank that has called this."""
        return int(self._service.call(0, "claim", self._service.group.rank))

    def close(self) -> None:
        self._service.close()

    def _advance(self, etypes: int) -> int:
        self._pointer += etypes
        return self._pointer - etypes

    def _move(self, position: int) -> None:
        self._pointer = position

    def _claim(self, rank: int) -> int:
        if self._writer is None:
            self._writer = rank
        return self._writer
