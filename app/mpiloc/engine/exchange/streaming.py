"""The shuffle over MPI: point to point, while the map runs.

A thread on each rank receives, so that a rank which is deep in a user's function holds nobody up. Sends are
synchronous: one ends only when its receiver has taken it, which gives back-pressure, and lets a barrier after the last
send tell that no message is left (the NBX protocol of Hoefler, Siebert and Lumsdaine, 2010).
"""

import threading
from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa
from mpi4py import MPI

from mpiloc.comm.group import TRANSFER_TAG, Group
from mpiloc.comm.waiting import LONGEST_PAUSE, LONGEST_PAUSE_IN_TRANSFER, POLLS_IN_TRANSFER, poll, polls_in_transfer
from mpiloc.engine.batches import from_frames, new_frame, to_frame
from mpiloc.engine.exchange.shuffle import Receive
from mpiloc.runtime.threads import in_thread, sleep

# MPI keeps small messages for their receiver whether it has room or not, so their number is limited too.
MESSAGES_A_RECEIVER = 4
# Arrow pads frames to 8 bytes, and counting in those takes a message past the 2 GiB of libraries older than MPI 4.
_WORD = MPI.INT64_T
# A rank may begin the next shuffle while another is ending this one. MPI promises tags up to 32767.
_TAGS = range(TRANSFER_TAG + 1, 32768)


class _Transfer(NamedTuple):
    request: MPI.Request
    frame: pa.Buffer
    rank: int


class StreamingShuffle:
    """A rank has at most `window` bytes and one message on their way out, and as much on their way in.

    `number` counts the group's shuffles. An error in receiving goes to `fail`, which must end the job: the main thread
    may be waiting for the senders.
    """

    def __init__(
        self,
        group: Group,
        number: int,
        compression: str | None,
        receive: Receive,
        window: int,
        fail: Callable[[Exception], None],
    ) -> None:
        self.sent_bytes = 0
        self._fail = fail
        self._rank = group.rank
        self._compression = compression
        self._receive = receive
        self._window = window
        self._comm = group.comm
        self._tag = _TAGS[number % len(_TAGS)]
        self._outgoing = list[_Transfer]()
        self._incoming = list[_Transfer]()
        self._outgoing_bytes = 0
        self._outgoing_to = [0] * group.size
        # The thread holds it while it receives, until `finish` takes that work over.
        self._receiving = threading.Lock()
        self._is_finishing = False
        self._failure: Exception | None = None
        if group.size > 1:
            in_thread(self._receive_until_finishing)

    def send(self, rank: int, batch: pa.RecordBatch) -> None:
        if rank == self._rank:
            self._receive(batch)
            return
        while self._outgoing_bytes >= self._window or self._outgoing_to[rank] >= MESSAGES_A_RECEIVER:
            poll(lambda: self._end_some_sends(polls_in_transfer()), LONGEST_PAUSE_IN_TRANSFER)
        frame = to_frame(batch, self._compression)
        self._outgoing.append(_Transfer(self._comm.Issend([frame, _WORD], rank, self._tag), frame, rank))
        self._outgoing_bytes += len(frame)
        self._outgoing_to[rank] += 1
        self.sent_bytes += len(frame)

    def finish(self) -> None:
        with self._receiving:
            self._is_finishing = True
        if self._failure:
            raise self._failure
        self._move_until(lambda: not self._outgoing)
        all_are_sent = self._comm.Ibarrier()
        self._move_until(lambda: all_are_sent.Test() and not self._incoming)

    def _move_until(self, is_done: Callable[[], bool]) -> None:
        """The rank has nothing else to do now, so it polls often while a message is under way."""
        polls = polls_in_transfer()
        while not is_done():
            if self._outgoing or self._incoming:
                poll(lambda: self._receive_some(polls) | self._end_some_sends(polls), LONGEST_PAUSE_IN_TRANSFER)
            else:
                poll(lambda: self._receive_some() or bool(self._incoming) or is_done())

    def _end_some_sends(self, polls: int) -> bool:
        finished = _take_finished(self._outgoing, polls)
        for transfer in finished:
            self._outgoing_bytes -= len(transfer.frame)
            self._outgoing_to[transfer.rank] -= 1
        return bool(finished)

    def _receive_until_finishing(self) -> None:
        # The first rows take a while, and a small stage is over by then.
        while not (self._is_finishing or self._receive_unless_finishing()):
            sleep(LONGEST_PAUSE)
        while not self._is_finishing:
            poll(self._receive_unless_finishing)

    def _receive_unless_finishing(self) -> bool:
        with self._receiving:
            try:
                return self._is_finishing or self._receive_some()
            except Exception as error:
                self._failure = error
                self._fail(error)
                raise

    def _receive_some(self, polls: int = POLLS_IN_TRANSFER) -> bool:
        room = self._window - sum(len(each.frame) for each in self._incoming)
        status = MPI.Status()
        # Polling is also what moves this rank's own sends, while its main thread maps.
        for _ in range(POLLS_IN_TRANSFER if self._outgoing else 2):
            while room > 0 and (message := self._comm.Improbe(tag=self._tag, status=status)):
                frame = new_frame(_WORD.size * status.Get_count(_WORD))
                self._incoming.append(_Transfer(message.Irecv([frame, _WORD]), frame, status.source))
                room -= len(frame)
        finished = _take_finished(self._incoming, polls)
        for _, frame, _ in finished:
            for batch in from_frames(frame, len(frame)):
                self._receive(batch)
        return bool(finished)


def _take_finished(transfers: list[_Transfer], polls: int) -> list[_Transfer]:
    requests = [each.request for each in transfers]
    for _ in range(polls if transfers else 0):
        if finished := MPI.Request.Testsome(requests):
            return [transfers.pop(at) for at in sorted(finished, reverse=True)]
    return []
