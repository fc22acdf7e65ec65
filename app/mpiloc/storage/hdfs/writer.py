"""Writes through the client, in pieces of the size that it takes fastest."""

import atexit
import os
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from mpiloc.runtime.threads import in_thread
from mpiloc.sizes import KIB

if TYPE_CHECKING:
    from hdfs_native._internal import RawFileWriter

# The client copies each piece twice, which is cheap only while the piece is in cache.
PIECE_BYTES = 1024 * KIB
# Less than this is not worth a thread.
GATHER_BYTES = 256 * KIB
# The first and the longest pause between two questions whether a file is closed.
FIRST_POLL_SECONDS = 0.005
LAST_POLL_SECONDS = 0.25

# Calls of the client's `close` that are still asleep, although their files are closed.
_closing: set[Future[None]] = set()
os.register_at_fork(after_in_child=_closing.clear)


@atexit.register
def await_closes() -> None:
    """One that woke during an append would close that file too. One that woke while Python ends would abort it."""
    wait(list(_closing), 2)


class NewFile(NamedTuple):
    """Two questions to the NameNode. Neither raises OSError."""

    # The bytes of the blocks that the client has ended, and a DataNode has reported.
    complete_size: Callable[[], int | None]
    # Tells whether the file is closed.
    recover_lease: Callable[[], bool]


class HdfsWriter:
    """`send` makes a call in a thread, and gives up if it stalls. So a `write` should be of a few MiB at most."""

    # Only a writer that is relayed knows it.
    file_id: int | None = None

    def __init__(
        self,
        file: "RawFileWriter",
        send: Callable[[Callable[[], object]], None],
        new_file: NewFile | None = None,
    ) -> None:
        self._new_file = new_file
        self._size = 0
        self._file = file
        self._send = send
        self._gathered = bytearray()

    def write(self, data: bytes | memoryview) -> None:
        self._size += len(data)
        if len(data) < GATHER_BYTES:
            self._gathered += data
            if len(self._gathered) >= GATHER_BYTES:
                self._send_gathered()
        else:
            self._send_gathered()
            self._send(partial(self._write_pieces, data))

    def sync(self) -> None:
        self._send_gathered()
        self._send(self._file.hsync)

    def close(self) -> None:
        self._send_gathered()
        if self._new_file and self._size:
            self._send(partial(self._close_promptly, self._new_file))
        else:
            self._send(self._file.close)

    def _close_promptly(self, file: NewFile) -> None:
        """The client sleeps for half a second if the NameNode hears from it before it hears from a DataNode.

        Once all the blocks are complete, a lease recovery only closes the file. Any sooner, it would take the client's
        lease and recover the last block.
        """
        closing = in_thread(self._file.close)
        _closing.add(closing)
        closing.add_done_callback(_closing.discard)
        pause = FIRST_POLL_SECONDS
        while not wait([closing], pause).done:
            if file.complete_size() == self._size and file.recover_lease():
                return
            pause = min(LAST_POLL_SECONDS, 1.3 * pause)
        closing.result()

    def _write_pieces(self, data: bytes | memoryview) -> None:
        for start in range(0, len(data), PIECE_BYTES):
            # Any buffer but `bytes` and `bytearray` is converted one element at a time.
            self._file.write(bytes(data[start : start + PIECE_BYTES]))

    def _send_gathered(self) -> None:
        gathered = self._gathered
        self._gathered = bytearray()
        if gathered:
            self._send(partial(self._file.write, gathered))
