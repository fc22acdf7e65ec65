"""Writes a new file as several, which concat then joins.

hdfs-native has the DataNodes sync each block to disk, and sends nothing until they have. So one segment is closed while
the next is written. A closed segment also needs no local copy any more.
"""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing

from mpiloc.runtime.threads import in_thread
from mpiloc.sizes import MIB
from mpiloc.storage.hdfs.resuming import ResumingWriter

LEAST_SEGMENT_BYTES = 64 * MIB


class SegmentedWriter:
    """The caller joins `paths` after `finish`.

    `open_segment` takes a path and the segment's offset in the whole. `segment_bytes` is asked only of a file that
    outgrows the least segment, and gives None if files cannot be joined there.
    """

    def __init__(
        self, path: str, open_segment: Callable[[str, int], ResumingWriter], segment_bytes: Callable[[], int | None]
    ) -> None:
        self.paths = [path]
        self._open_segment = open_segment
        self._segment_bytes = segment_bytes
        self._segment = open_segment(path, 0)
        self._previous: tuple[ResumingWriter, Future[None]] | None = None
        self._size = 0
        self._length: int | None = None
        # Where the segment ends, or None if it is the last.
        self._end: int | None = LEAST_SEGMENT_BYTES

    def write(self, data: bytes | memoryview) -> None:
        rest = memoryview(data).cast("B") if len(data) else memoryview(b"")
        while rest:
            if self._size == self._end and self._length is None:
                self._end = self._length = self._segment_bytes()
            if self._size == self._end:
                self._begin_next()
            if self._length:
                self._segment.keep_whole(self._length)
            piece = rest if self._end is None else rest[: self._end - self._size]
            self._segment.write(piece)
            self._size += len(piece)
            rest = rest[len(piece) :]

    def sync(self) -> None:
        self._segment.sync()
        self._await_previous()

    def finish(self) -> None:
        self._segment.finish()
        self._await_previous()

    def close(self) -> None:
        """Free the local copies."""
        self._segment.close()
        if self._previous:
            self._previous[0].close()

    def _begin_next(self) -> None:
        assert self._length is not None
        self._await_previous()
        full = self._segment

        def finish_full() -> None:
            with closing(full):
                full.finish()

        self._previous = full, in_thread(finish_full)
        self.paths.append(f"{self.paths[0]}.{len(self.paths)}")
        self._segment = self._open_segment(self.paths[-1], self._size)
        self._end = self._size + self._length

    def _await_previous(self) -> None:
        if self._previous:
            self._previous[1].result()
