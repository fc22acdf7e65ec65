"""A staged file that one process writes."""

import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager

from mpiloc.kernels.store import OwnedRange
from mpiloc.runtime import cleanup
from mpiloc.storage.commit import Claim, claim_file
from mpiloc.storage.hosts import HostNames
from mpiloc.storage.locations import Location
from mpiloc.storage.staged.assembly import Part, commit, fill_gaps, find_gaps
from mpiloc.storage.staged.changes import store_changes
from mpiloc.storage.staged.reader import StagedReader
from mpiloc.storage.staged.recording import Recorder, begin_journal
from mpiloc.storage.staged.target import Target
from mpiloc.storage.staged.writer import StagedWriter
from mpiloc.storage.synced.state import SyncedState


class StagedFile:
    """Failures are OSErrors."""

    def __init__(self, target: Target, host: str) -> None:
        self._target = target
        self._host = host
        self.size = self._kept = self._untouched = target.old_size
        self._writer = StagedWriter(target, 0, readable=True)
        self._reader = self._open_reader()

    def read_into(self, offset: int, buffer: memoryview, read_ahead_end: int) -> int:
        return self._reader.read_into(offset, buffer[: max(0, self.size - offset)], read_ahead_end).total

    def write(self, offset: int, data: memoryview) -> None:
        self._untouched = min(self._untouched, offset)
        parts = len(self._writer.parts)
        self._writer.write(offset, data)
        if len(self._writer.parts) > parts:
            self._writer.remove_rewritten_parts()
        self.size = max(self.size, offset + len(data))

    def truncate(self, size: int) -> None:
        self._writer.truncate(size)
        self.size = size
        self._kept = min(self._kept, size)
        self._untouched = min(self._untouched, size)

    def publish(self) -> None:
        parts = self._writer.unchanged_parts()
        ranges = find_gaps(parts, self._target.kept_in_place(self._untouched), self.size)
        gaps = [Part.for_gap(self._target, start, end) for start, end in ranges]
        fill_gaps(self._target, gaps, self._open_reader, self._writer.finish_part)
        commit(self._target, parts + gaps, self.size, self._host)

    def sync(self, seen: SyncedState) -> None:
        journal = self._target.location.at(seen.journal)
        changes = store_changes(self._target, self._writer, [OwnedRange(0, self.size, 0)], journal)
        Recorder().record(self._target, seen, changes, kept=self._kept, size=self.size)

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    def _open_reader(self) -> StagedReader:
        stores = [self._writer.store]
        return StagedReader(
            self._target, self._host, stores, lambda start, end: [OwnedRange(start, end, 0)], lambda: self._kept
        )


@contextmanager
def rewriting(claim: Claim, *, replication: int | None = None, block_size: int | None = None) -> Iterator[StagedFile]:
    """Give a staged file that begins as the old file, and publish it unless the block raises."""
    host = socket.gethostname()
    with cleanup.termination.raising():
        target = Target.prepare(claim, HostNames([host]), block_size, replication)
        try:
            with closing(StagedFile(target, host)) as staged:
                yield staged
                staged.publish()
        except BaseException:
            target.staging.discard()
            raise


@contextmanager
def syncing(file: Location) -> Iterator[StagedFile]:
    """The same for a file that MPI-IO has open, which then finds these bytes in the journal, as another handle's.

    The caller holds the `writers_lock`.
    """
    host = socket.gethostname()
    target = Target.prepare(claim_file(file), HostNames([host]), None, None)
    try:
        seen = begin_journal(target, host)
        with closing(StagedFile(target, host)) as staged:
            yield staged
            staged.sync(seen)
    finally:
        target.staging.discard()
