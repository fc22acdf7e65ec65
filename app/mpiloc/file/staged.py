"""Writing under WRITE_ON_CLOSE: what one rank does before Close.

A long run of adjoining writes streams into a part file of its own. All else goes to the spool.
"""

import itertools
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

from mpiloc.comm.group import Group
from mpiloc.file.assembly import Part, assemble
from mpiloc.file.errors import written_twice
from mpiloc.file.pieces import Pieces
from mpiloc.file.spool import Spool
from mpiloc.file.target import Target
from mpiloc.sizes import KIB, MIB
from mpiloc.storage import Writer
from mpiloc.storage.locations import read_range

# At Close, a rank may receive a record from every other one at a time.
EXCHANGE_BYTES = 32 * MIB


class StagedWriter:
    def __init__(self, target: Target, group: Group, buffer_size: int) -> None:
        self._target = target
        self._group = group
        self._buffer_size = buffer_size
        self._record_bytes = max(4 * KIB, min(buffer_size, MIB, EXCHANGE_BYTES // group.size))
        self._spool = Spool(self._record_bytes)
        self._kept = target.old_size
        self._parts: list[Part] = []
        self._numbers = itertools.count()
        # The last part, while it is open.
        self._stream: Writer | None = None
        self._streaming = ExitStack()
        # The latest run, until it ends or has grown long enough for a part.
        self._run: IO[bytes] = tempfile.SpooledTemporaryFile(buffer_size)  # noqa: SIM115
        self._run_start = self._run_end = 0

    def write(self, offset: int, data: memoryview) -> None:
        end = offset + len(data)
        for start, stop in ((self._run_start, self._run_end), *((part.start, part.end) for part in self._parts[-1:])):
            if max(start, offset) < min(stop, end):
                raise written_twice(str(self._target.location), max(start, offset))
        if not (self._stream and offset == self._parts[-1].end):
            if offset != self._run_end:
                self._spool_run()
                self._run_start = self._run_end = offset
            # A rank's first part may be short: one more file costs little, and most programs write just one run.
            worth_a_part = self._target.block_size if self._parts else min(self._target.block_size, self._buffer_size)
            if end - self._run_start < worth_a_part:
                self._run_end += self._run.write(data)
                return
            self._start_part(self._run_start)
            for _, earlier in self._take_run():
                self._extend_part(earlier)
        self._extend_part(data)

    def write_pieces(self, pieces: Pieces, data: memoryview) -> None:
        """Take one request's pieces, and their bytes packed."""
        if len(pieces.lengths) > 1 and pieces.lengths.max() < self._record_bytes:
            self._spool.add_pieces(pieces, data)
            return
        for offset, piece in pieces.each(data):
            self.write(offset, piece)

    def resize(self, size: int) -> None:
        self._kept = min(self._kept, size)
        self._spool_run()
        self._spool.truncate(size)
        if any(part.end > size for part in self._parts):
            self._end_part()
            cut = [part for part in self._parts if part.start < size < part.end]
            self._parts = [part for part in self._parts if part.end <= size]
            for part in cut:
                fs = self._target.location.fs
                file = fs.locate(fs.stat((self._target.staging / part.name).path), None)
                self._start_part(part.start)
                for data in read_range(file, 0, size - part.start, self._group.host):
                    self._extend_part(data)

    def finish(self, size: int) -> None:
        """Make the file appear. Collective."""
        with self._group.together():
            self._spool_run()
            self._end_part()
        assemble(self._group, self._target, self._parts, self._spool, size=size, kept=self._kept)

    def release(self) -> None:
        """Free this rank's scratch space, and give up a part that is still open."""
        self._run.close()
        self._spool.close()
        self._streaming.__exit__(InterruptedError, InterruptedError(), None)

    def discard(self) -> None:
        self._target.staging.discard()

    def _take_run(self) -> Iterator[tuple[int, bytes]]:
        self._run.seek(0)
        for offset in range(self._run_start, self._run_end, MIB):
            yield offset, self._run.read(min(MIB, self._run_end - offset))
        self._run.seek(0)
        self._run_start = self._run_end

    def _spool_run(self) -> None:
        for offset, data in self._take_run():
            self._spool.add(offset, data)

    def _start_part(self, offset: int) -> None:
        self._end_part()
        part = Part(offset, offset, f"rank-{self._group.rank}-{next(self._numbers)}")
        self._stream = self._streaming.enter_context(self._target.create(self._target.staging / part.name))
        self._parts.append(part)

    def _extend_part(self, data: bytes | memoryview) -> None:
        assert self._stream is not None
        self._stream.write(data)
        self._parts[-1] = self._parts[-1]._replace(end=self._parts[-1].end + len(data))

    def _end_part(self) -> None:
        self._stream = None
        self._streaming.close()
