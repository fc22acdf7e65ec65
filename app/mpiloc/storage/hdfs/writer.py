"""Writes through the client, and gives up on a call that a frozen DataNode would hold for ever."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from mpiloc.sizes import KIB, MIB
from mpiloc.timeouts import Timeout

if TYPE_CHECKING:
    from hdfs_native._internal import RawFileWriter

# The client copies each piece twice, which is cheap only while the piece is in cache.
PIECE_BYTES = 1 * MIB
# Less than this is not worth a thread.
GATHER_BYTES = 256 * KIB


class HdfsWriter:
    def __init__(
        self, file: "RawFileWriter", sending: Callable[[], AbstractContextManager[None]], client: object = None
    ) -> None:
        self._file = file
        # The file works only while its client lives.
        self._client = client
        self._patience = Timeout.WRITE.seconds
        self._sending = sending
        self._gathered = bytearray()

    def write(self, data: bytes | memoryview) -> None:
        for start in range(0, len(data), PIECE_BYTES):
            piece = data[start : start + PIECE_BYTES]
            if self._gathered or len(piece) < GATHER_BYTES:
                self._gathered += piece
                if len(self._gathered) >= GATHER_BYTES:
                    self._send_gathered()
            else:
                # Any buffer but `bytes` and `bytearray` is converted one element at a time.
                self._call(self._file.write, bytes(piece))

    def sync(self) -> None:
        self._send_gathered()
        self._call(self._file.hsync)

    def close(self) -> None:
        self._send_gathered()
        self._call(self._file.close)

    def _send_gathered(self) -> None:
        gathered, self._gathered = self._gathered, bytearray()
        if gathered:
            self._call(self._file.write, gathered)

    def _call(self, method: Callable[..., object], *arguments: object) -> None:
        outcome = Future[object]()

        def run() -> None:
            try:
                outcome.set_result(method(*arguments))
            except BaseException as error:
                outcome.set_exception(error)

        with self._sending():
            # Not a pool's thread, since Python would wait for that at exit.
            threading.Thread(target=run, name="mpiloc-write", daemon=True).start()
            if not wait([outcome], self._patience).done:
                raise TimeoutError(f"a write has stood still for {self._patience} s")
            outcome.result()
