"""The local copy of an HDFS file. Only the bytes that the program has changed are published, so other ranks' stay."""

import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

from mpiloc.errors import ConflictError, MpilocError
from mpiloc.file.pmpi.posix.descriptors import LocalFile, write_at
from mpiloc.sizes import MIB, format_size, parse_size
from mpiloc.storage import Entry, Location, Writer
from mpiloc.storage.cache.settings import CacheSettings
from mpiloc.storage.commit import Claim, claim_file, writing
from mpiloc.storage.fileobject import open_readable
from mpiloc.storage.synced.peers import has_live_peer, writers_lock

if TYPE_CHECKING:
    from mpiloc.storage.staged.single import StagedFile

LIMIT_VARIABLE = "MPILOC_COPY_LIMIT"
DEFAULT_LIMIT = "4GiB"
CHUNK_BYTES = MIB
# Other copies wait for the lock, so only a writer of another kind gets in between.
PUBLICATION_TRIES = 5
# Changed bytes that lie no further apart count as one write.
WIDEST_GAP_IN_RUN = 64


class Publication(NamedTuple):
    """The file on HDFS before and after."""

    old: Entry
    new: Entry


class _Changes(NamedTuple):
    # A local file that has the changed chunks at their offsets, and that nobody writes.
    source: LocalFile
    offsets: list[int]
    size: int

    def chunks(self) -> Iterator[tuple[int, bytes]]:
        for offset in self.offsets:
            yield offset, _chunk(self.source, offset, self.size)


class Copy:
    """Failures are OSErrors."""

    def __init__(self, server: str) -> None:
        self._server = server
        self.file = LocalFile.on_disk(server)
        # The copy as it was last fetched or published, once it may be written.
        self._base: LocalFile | None = None

    def fetch(self, location: Location) -> None:
        """Raise ESTALE if the file is replaced meanwhile."""
        with closing(open_readable(location, CacheSettings.of())) as source:
            _check_size(location, source.size)
            offset = 0
            while data := source.read(CHUNK_BYTES):
                write_at(self.file.descriptor, data, offset)
                offset += len(data)

    def allow_changes(self) -> None:
        if self._base is None:
            base = LocalFile.on_disk(self._server)
            try:
                _changes_between(base, self.file, into=base)
            except OSError:
                base.close()
                raise
            self._base = base

    def cut(self, size: int) -> None:
        """Follow a truncation that HDFS has already seen."""
        for file in filter(None, (self.file, self._base)):
            os.ftruncate(file.descriptor, size)

    def publish(self, location: Location, *, appends: bool, is_last: bool) -> Publication | None:
        """Give None if nothing has changed. Unless `is_last`, writing may go on."""
        base = self._base
        if base is None:
            return None
        with closing(LocalFile.on_disk(self._server)) as snapshot:
            changes = _changes_between(base, self.file, into=None if is_last else snapshot)
            if not changes.offsets and changes.size == base.size:
                return None
            publication = _publish(location, base, changes, appends=appends)
            if is_last:
                self._base = None
                base.close()
                return publication
            for offset, data in changes.chunks():
                write_at(base.descriptor, data, offset)
            os.ftruncate(base.descriptor, changes.size)
        return publication

    def close(self) -> None:
        for file in filter(None, (self.file, self._base)):
            file.close()


def resize(location: Location, size: int) -> None:
    with _publishing(location) as (claim, is_shared):
        assert claim.old
        if is_shared:
            with _syncing(location) as staged:
                staged.truncate(size)
        elif size == claim.old.size:
            location.fs.touch(location.path)
        elif size:
            with _rewriting(claim) as staged:
                staged.truncate(size)
        else:
            with _writing(claim):
                pass


def _check_size(location: Location, size: int) -> None:
    try:
        limit = parse_size(os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT)
    except ValueError as error:
        raise MpilocError(f"{LIMIT_VARIABLE}: {error}") from None
    needed = f"This call needs a local copy of the whole file, which has {format_size(size)}"
    if size > limit:
        problem = f"{needed}: use MPI-IO, or raise {LIMIT_VARIABLE} above {format_size(limit)}"
        raise OSError(errno.EFBIG, problem, str(location))
    if size > shutil.disk_usage(tempfile.gettempdir()).free:
        raise OSError(errno.ENOSPC, f"{needed}: set TMPDIR to a disk with more room", str(location))


def _chunk(file: LocalFile, offset: int, size: int) -> bytes:
    """Past its end, a file counts as zeros."""
    length = min(CHUNK_BYTES, size - offset)
    return os.pread(file.descriptor, length, offset).ljust(length, b"\0")


def _changes_between(base: LocalFile, file: LocalFile, into: LocalFile | None) -> _Changes:
    size = file.size
    offsets = []
    for offset in range(0, size, CHUNK_BYTES):
        data = _chunk(file, offset, size)
        if data != _chunk(base, offset, size):
            offsets.append(offset)
            if into:
                write_at(into.descriptor, data, offset)
    if into:
        os.ftruncate(into.descriptor, size)
    return _Changes(into or file, offsets, size)


def _publish(location: Location, base: LocalFile, changes: _Changes, *, appends: bool) -> Publication:
    for _ in range(PUBLICATION_TRIES - 1):
        with suppress(ConflictError):
            return _publish_once(location, base, changes, appends=appends)
    return _publish_once(location, base, changes, appends=appends)


def _publish_once(location: Location, base: LocalFile, changes: _Changes, *, appends: bool) -> Publication:
    with _publishing(location) as (claim, is_shared):
        assert claim.old
        if not (is_shared or claim.old.size or base.size):
            with _writing(claim) as writer:
                for offset in range(0, changes.size, CHUNK_BYTES):
                    writer.write(_chunk(changes.source, offset, changes.size))
        else:
            with _syncing(location) if is_shared else _rewriting(claim) as staged:
                if appends and changes.size > base.size and _keeps_base(base, changes):
                    _append(staged, changes, base.size)
                else:
                    _merge(staged, base, changes, is_shared=is_shared)
        return Publication(claim.old, location.find() or claim.old)


def _keeps_base(base: LocalFile, changes: _Changes) -> bool:
    overlapping = (offset for offset in changes.offsets if offset < base.size)
    return all(_chunk(changes.source, at, base.size) == _chunk(base, at, base.size) for at in overlapping)


def _append(staged: "StagedFile", changes: _Changes, start: int) -> None:
    """At the end that the file has now, behind what other ranks have appended."""
    for offset in range(start, changes.size, CHUNK_BYTES):
        staged.write(staged.size, memoryview(_chunk(changes.source, offset, changes.size)))


def _merge(staged: "StagedFile", base: LocalFile, changes: _Changes, *, is_shared: bool) -> None:
    import numpy as np

    old_size = staged.size
    for offset, data in changes.chunks():
        theirs = bytearray(len(data))
        staged.read_into(offset, memoryview(theirs), offset + len(data))
        ours = np.frombuffer(data, np.uint8)
        differs = ours != np.frombuffer(_chunk(base, offset, changes.size), np.uint8)
        np.copyto(np.frombuffer(theirs, np.uint8), ours, where=differs)
        if is_shared:
            # The bytes between these runs may be MPI-IO's, and not yet synced.
            places = np.flatnonzero(differs)
            for run in np.split(places, 1 + np.flatnonzero(np.diff(places) > WIDEST_GAP_IN_RUN)):
                staged.write(offset + int(run[0]), memoryview(theirs)[run[0] : run[-1] + 1])
        else:
            # What is only added to need not be rewritten.
            first = min(int(differs.argmax()), max(0, old_size - offset))
            staged.write(offset + first, memoryview(theirs)[first:])
    if changes.size < base.size or (changes.size > base.size and changes.size > staged.size):
        staged.truncate(changes.size)


@contextmanager
def _publishing(location: Location) -> Iterator[tuple[Claim, bool]]:
    """Give a claim on a file that exists, and whether MPI-IO has that open. Keep its other writers waiting."""
    gone = OSError(errno.ESTALE, "Another program has removed or renamed the file while it was open", str(location))
    with writers_lock(location):
        entry = location.find()
        if entry is None:
            raise gone
        with _writable(location, entry):
            claim = claim_file(location)
            if claim.old is None:
                raise gone
            yield claim, has_live_peer(location, None)


@contextmanager
def _writable(location: Location, entry: Entry) -> Iterator[None]:
    """A descriptor still writes to a file that has since been made read-only, or was created so."""
    try:
        location.fs.check_access(location.path, write=True)
    except PermissionError:
        location.fs.set_permission(location.path, entry.permission | stat.S_IWUSR)
    else:
        yield
        return
    try:
        yield
    finally:
        location.fs.set_permission(location.path, entry.permission)


def _writing(claim: Claim) -> AbstractContextManager[Writer]:
    """With the old file's layout."""
    old = claim.old
    assert old
    replication = old.replication if old.replication and claim.target.fs.can_sync(old.path) else None
    return writing(claim, replication=replication, block_size=old.block_size if old.block_size > 0 else None)


def _rewriting(claim: Claim) -> AbstractContextManager["StagedFile"]:
    # It takes NumPy, which a program that writes only new files is spared.
    from mpiloc.storage.staged.single import rewriting

    return rewriting(claim)


def _syncing(location: Location) -> AbstractContextManager["StagedFile"]:
    from mpiloc.storage.staged.single import syncing

    return syncing(location)
