"""Moves the surplus rows of some ranks to those that have too few."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from mpiloc.comm.group import Group
from mpiloc.engine.batches import from_frames, in_pieces, new_frame, to_frame
from mpiloc.engine.spool import Spool
from mpiloc.loader.batching import Rows
from mpiloc.sizes import MIB

MESSAGE_BYTES = 4 * MIB


class Move(NamedTuple):
    sender: int
    receiver: int
    rows: int


def moves_for(counts: Sequence[int], quota: int) -> Iterator[Move]:
    """Bring every rank to the quota. The counts must suffice for that."""
    surpluses = [count - quota for count in counts]
    senders = [rank for rank, surplus in enumerate(surpluses) if surplus > 0]
    for receiver in range(len(counts)):
        while surpluses[receiver] < 0:
            sender = senders[-1]
            rows = min(surpluses[sender], -surpluses[receiver])
            surpluses[sender] -= rows
            surpluses[receiver] += rows
            if not surpluses[sender]:
                senders.pop()
            yield Move(sender, receiver, rows)


def carry_out(moves: Sequence[Move], own: Rows, received: Spool, group: Group) -> None:
    """Collective. It goes in rounds, so that the rows arrive in the same order each time."""

    def messages() -> Iterator[dict[int, pa.Buffer]]:
        for move in moves:
            if move.sender == group.rank:
                for batch in own.take(move.rows):
                    yield from ({move.receiver: to_frame(piece)} for piece in in_pieces(batch, MESSAGE_BYTES))

    waiting = messages()
    while True:
        with group.sharing_errors():
            outgoing = next(waiting, {})
        if not group.any(bool(outgoing)):
            return
        frames = group.exchange(outgoing, new_frame)
        with group.sharing_errors():
            for frame in frames.values():
                for batch in from_frames(frame, len(frame)):
                    received.put(batch)
