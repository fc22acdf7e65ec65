"""Writing to HDFS that outlasts a DataNode.

The client mends a pipeline that breaks, but gives up on a block whose pipeline begins with a dead DataNode, and the
NameNode offers that one until it has missed it. So the bytes go out in segments, each of which can be sent again.
"""

import errno
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

from mpiloc.sizes import MIB
from mpiloc.storage.locations import Location
from mpiloc.storage.protocol import Writer

SEGMENT_BYTES = 256 * MIB
PATIENCE_SECONDS = 25


@contextmanager
def create_resuming(location: Location, *, replication: int | None, scratch: str | None = None) -> Iterator[Writer]:
    """Write a new file in a directory of the caller's own, which the caller removes after a failure."""
    if not location.is_hdfs:
        with location.fs.create(location.path) as writer:
            yield writer
        return
    with tempfile.SpooledTemporaryFile(4 * MIB, dir=scratch) as copy, ExitStack() as open_segment:
        segments = _Segments(location, replication, copy, open_segment)
        yield segments
        segments.finish()


class _Segments:
    def __init__(self, location: Location, replication: int | None, copy: IO[bytes], open_segment: ExitStack) -> None:
        self._location, self._replication = location, replication
        self._copy: IO[bytes] | None = copy
        self._open_segment = open_segment
        self._paths = [location.path]
        self._size = 0
        self._writer = self._create()

    def write(self, data: bytes | memoryview) -> None:
        rest = memoryview(data).cast("B") if len(data) else memoryview(b"")
        while rest:
            if self._size == SEGMENT_BYTES:
                self._next_segment()
            room = SEGMENT_BYTES - self._size
            self._write(rest[:room])
            rest = rest[room:]

    def sync(self) -> None:
        self._insist(lambda: self._writer.sync())

    def finish(self) -> None:
        self._insist(self._open_segment.close)
        self._location.fs.concat(self._paths[0], self._paths[1:])

    def _create(self) -> Writer:
        return self._open_segment.enter_context(
            self._location.fs.create(self._paths[-1], replication=self._replication)
        )

    def _write(self, piece: memoryview) -> None:
        self._insist(lambda: self._writer.write(piece))
        self._size += len(piece)
        try:
            if self._copy:
                self._copy.write(piece)
        except OSError:
            # A full local disk costs only the second chance.
            with suppress(OSError):
                self._copy.close()  # type: ignore[union-attr]
            self._copy = None

    def _next_segment(self) -> None:
        self._insist(self._open_segment.close)
        self._paths.append(f"{self._location.path}.{len(self._paths)}")
        self._size, self._writer = 0, self._create()
        if self._copy:
            self._copy.seek(0)

    def _insist(self, action: Callable[[], None]) -> None:
        """If the action fails for a DataNode's sake, send the segment again and repeat it."""
        deadline = None
        while True:
            try:
                if deadline:
                    self._send_again()
                return action()
            except OSError as error:
                deadline = deadline or time.monotonic() + PATIENCE_SECONDS
                transient = error.errno in (errno.EIO, errno.EHOSTUNREACH) and "NameNode" not in str(error)
                if not (transient and self._copy and time.monotonic() < deadline):
                    raise
                self._open_segment.__exit__(OSError, error, None)
                time.sleep(1)

    def _send_again(self) -> None:
        assert self._copy is not None
        self._writer = self._create()
        self._copy.seek(0)
        for offset in range(0, self._size, MIB):
            self._writer.write(self._copy.read(min(MIB, self._size - offset)))
