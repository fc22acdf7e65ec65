"""One opening of a file by a group: its life from Open to Close, and the bytes that pass meanwhile."""

import errno
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from mpi4py import MPI

from mpiloc.comm.caches import ask_caches
from mpiloc.comm.failure import supervised
from mpiloc.comm.group import Group
from mpiloc.file.coordinator import Coordinator
from mpiloc.file.errors import FileError, as_mpi_errors, unsupported
from mpiloc.file.hints import HFLUSH, Hints, check_amode
from mpiloc.file.read.sieving import Sieve
from mpiloc.file.read.two_phase import Demand, interleaved_range, plan_windows, read_in_two_phases
from mpiloc.file.views.view import View
from mpiloc.file.write import GroupWriter
from mpiloc.file.write.flushing import FlushingWriter
from mpiloc.file.write.shared import SharedStagedFile
from mpiloc.runtime import cleanup
from mpiloc.storage import Entry, HostNames, Location, Reader, StoredFile
from mpiloc.storage.cache.entries import BLOCK_BYTES
from mpiloc.storage.cache.local import cache_of_process
from mpiloc.storage.cache.reader import open_through
from mpiloc.storage.cache.settings import CacheSettings
from mpiloc.storage.commit import Claim, Staging, claim_file, remove_file
from mpiloc.storage.posix.following import FollowedFile, FollowingReader
from mpiloc.storage.staged import LayoutError, Target
from mpiloc.storage.staged.joining import put_together
from mpiloc.storage.staged.recording import restore_mark
from mpiloc.storage.synced.layout import has_journal
from mpiloc.storage.synced.peers import has_live_peer, other_writers, registered, remove_dead_writers, writers_lock

T = TypeVar("T")

# How often this process has synced each file, or closed it after a sync. Its other handles then look again.
_syncs = Counter[Location]()


class OpenFile:
    """Making one is collective, and so are `read_collectively`, `sync`, `persist`, `resize` and `close`.

    Errors are MPI's. With `catch_signals`, SIGTERM raises an exception while the file is open for writing.
    """

    def __init__(
        self, comm: MPI.Intracomm, location: Location, amode: int, info: MPI.Info | None, *, catch_signals: bool
    ) -> None:
        self.group = Group(comm)
        self.location = location
        self.amode = amode
        self.is_readable = not amode & MPI.MODE_WRONLY
        self.is_writable = not amode & MPI.MODE_RDONLY
        self.is_atomic = False
        self._writer: GroupWriter | None = None
        self._staged: SharedStagedFile | None = None
        self._followed: FollowedFile | None = None
        self._failure: Exception | None = None
        self._until_close = ExitStack()
        self._syncs_seen = _syncs[location]
        # For independent reads, and for collective ones, which may run beside them. Each with its version of the file.
        self._sieves: dict[str, tuple[Sieve, StoredFile | None]] = {}
        with as_mpi_errors(), ExitStack() as on_error:
            on_error.callback(self.group.close)
            self._agree_on_arguments(info)
            self._names = None if self.hints.locality == 0 else HostNames(self.hosts)
            on_error.enter_context(self._until_close)
            if self.is_writable:
                self._until_close.enter_context(cleanup.termination.raising() if catch_signals else nullcontext())
                self._open_for_writing(on_error)
            else:
                self._open_for_reading()
            # Collective reads may run beside the program's other collective calls.
            self._reading_group = Group(self.group.comm) if self.is_readable and self.group.size > 1 else None
            on_error.pop_all()

    def _agree_on_arguments(self, info: MPI.Info | None) -> None:
        with self.group.sharing_errors():
            check_amode(self.amode)
            hints = Hints().updated(info)
            (self.location.fs if self.is_writable else self.location.readable).log_in()
            settings = None if self.is_writable else CacheSettings.of()
        self._cache = cache_of_process(settings) if settings else None
        everyone = self.group.allgather((self.group.host, hints, bool(settings), self.amode, self.location))
        self._has_caches = any(has_cache for _, _, has_cache, *_ in everyone)
        # Each rank opens a mounted file by its own name for it, as the MPI library would.
        self._is_followed = self._has_caches and all(location.is_mounted for *_, location in everyone)
        if len({(amode, self._is_followed or location) for *_, amode, location in everyone}) > 1:
            raise FileError(MPI.ERR_NOT_SAME, "all the ranks must open the same file, in the same mode")
        self.hosts = [host for host, *_ in everyone]
        self.hints = everyone[0][1]
        # The same on every rank, which the hint need not stay.
        self._window_bytes = self.hints.buffer_size
        if self.amode & MPI.MODE_RDWR and self.hints.write_mode == HFLUSH:
            raise unsupported("HFLUSH writes in order and reads nothing, so it needs MODE_WRONLY")

    def _open_for_reading(self) -> None:
        def locate() -> tuple[Entry, StoredFile]:
            fs = self.location.readable
            entry = fs.stat(self.location.path)
            if entry.is_directory:
                raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(self.location))
            fs.check_access(entry.path, write=False)
            entry = self._with_journal(entry)
            return entry, fs.locate(entry, self._names)

        self._entry, self._old = self.from_root(locate)
        block_size = max(0, self._old.block_size)
        if self._has_caches:
            held = ask_caches(self.group, self.hosts, self._cache, [self._old] if self.group.rank == 0 else [])
            (self._old,) = self.group.broadcast(held)
            block_size = block_size or BLOCK_BYTES
        if self._is_followed:
            with self.group.sharing_errors():
                self._followed = self._until_close.enter_context(closing(FollowedFile(self.location.path, self._old)))
        self._latest = self._old
        self.hints = replace(self.hints, block_size=block_size, replication=self._entry.replication)
        self.first_position = self._old.size if self.amode & MPI.MODE_APPEND else 0
        self.coordinator = Coordinator(self.group, self.first_position)

    def _open_for_writing(self, on_error: ExitStack) -> None:
        group = self.group
        target = self.from_root(lambda: self._prepare_target(on_error))
        self.hints = replace(self.hints, block_size=target.block_size, replication=target.replication)
        self._old = target.old or StoredFile(str(self.location), 0)
        self.first_position = target.old_size if self.amode & MPI.MODE_APPEND else 0
        self.coordinator = Coordinator(group, self.first_position)
        on_error.callback(self.coordinator.close)
        if self.hints.write_mode == HFLUSH:
            self._writer = FlushingWriter(target, group, self.coordinator.claim)
        else:
            self._staged = SharedStagedFile(
                target, group, self.hosts, self.hints.buffer_size, readable=self.is_readable
            )
            self._writer = self._staged
        # Other programs may be waiting for this file, so a lost host must not leave it open for ever.
        self._until_close.enter_context(supervised(group, self.hosts, self.discard))

    def _prepare_target(self, on_error: ExitStack) -> Target:
        location = self.location
        entry = location.find()
        if entry is None and not self.amode & MPI.MODE_CREATE and not has_live_peer(location, None):
            location.fs.stat(location.path)
        if entry and self._is_exclusive:
            raise self._exists()
        if entry:
            entry = self._with_journal(entry)
        if self.hints.write_mode == HFLUSH:
            if entry and entry.journal:
                put_together(location)
            target = self._claim_target(None)
            on_error.callback(target.staging.discard)
            return target
        staging = self._until_close.enter_context(registered(location))
        on_error.callback(staging.discard)
        if not other_writers(location, staging):
            return self._claim_target(staging)
        # A writer that is closing may not have seen this one.
        with writers_lock(location):
            if not has_live_peer(location, staging):
                remove_dead_writers(location, staging)
            return self._claim_target(staging)

    def _with_journal(self, entry: Entry) -> Entry:
        """A restart must not take a file for unsynced because another tool has changed its mode."""
        if entry.journal or not self.location.is_writable or not has_journal(self.location.plain_fs, entry):
            return entry
        restore_mark(self.location, entry)
        return self.location.fs.stat(entry.path)

    def _exists(self) -> FileExistsError:
        return FileExistsError(errno.EEXIST, "The file exists, and the mode has MODE_EXCL", str(self.location))

    @property
    def _is_exclusive(self) -> bool:
        return bool(self.amode & MPI.MODE_CREATE and self.amode & MPI.MODE_EXCL)

    def _claim_target(self, staging: Staging | None) -> Target:
        location = self.location
        is_exclusive = self._is_exclusive
        if is_exclusive and (has_live_peer(location, staging) or location.find()):
            raise self._exists()
        claim = Claim(location, None) if is_exclusive else claim_file(location)
        if claim.old and self.is_readable:
            location.fs.check_access(location.path, write=False)
        try:
            return Target.prepare(claim, self._names, self.hints.block_size, self.hints.replication, staging)
        except LayoutError as error:
            hint = "hdfs_blocksize" if "block size" in str(error.strerror) else "hdfs_replication"
            raise FileError(MPI.ERR_INFO_VALUE, f"the NameNode refuses the hint {hint}: {error.strerror}") from None

    def from_root(self, compute: Callable[[], T]) -> T:
        return self.group.from_root(as_mpi_errors()(compute))

    def check_readable(self) -> None:
        if not self.is_readable:
            raise FileError(MPI.ERR_ACCESS, f"{self.location} is open for writing only")

    def check_writable(self) -> GroupWriter:
        if self._writer is None:
            raise FileError(MPI.ERR_READ_ONLY, f"{self.location} is open for reading only")
        return self._writer

    @as_mpi_errors()
    def size(self) -> int:
        sized = self._writer or self._followed
        return sized.size() if sized else self._as_last_synced().size

    def stored(self, size: int) -> StoredFile:
        """Describe the file. Its blocks are those that it had at Open, and unknown once its size has changed."""
        return self._old if self.is_readable and size == self._old.size else StoredFile(str(self.location), size)

    def available(self, view: View, position: int, size: int) -> int:
        """Tell how many of the bytes asked for lie before the file's end."""
        if self._writer and view.position_at(self._writer.known_size()) >= position + size:
            return size
        return max(0, min(size, view.position_at(self.size()) - position))

    def read(self, view: View, position: int, data: memoryview) -> int:
        with as_mpi_errors(), self._atomically(view, position, len(data)):
            size = self.available(view, position, len(data))
            self._sieve("independent").read(view, position, data[:size], self.hints.buffer_size)
        return size

    def read_collectively(self, view: View, position: int, data: memoryview) -> int | None:
        """Read in two phases. Give None, with nothing read, where the ranks do better by themselves."""
        group = self._reading_group
        if group is None or (self.is_atomic and self.is_writable):
            return None
        try:
            size = self.available(view, position, len(data))
        except MPI.Exception:
            # The others then read by themselves.
            group.allgather_ints(*Demand(is_ascending=False, sieved=1))
            raise
        wanted = interleaved_range(list(map(Demand._make, group.allgather_ints(*Demand.of(view, position, size)))))
        if wanted is None:
            return None
        windows = plan_windows(self._old, *wanted, self.hosts, self._window_bytes)
        with as_mpi_errors():
            with group.sharing_errors():
                sieve = self._sieve("collective")
            read_in_two_phases(group, windows, sieve, view, position, data[:size])
        return size

    def write(self, view: View, position: int, data: memoryview) -> int:
        writer = self.check_writable()
        size = len(data)
        with self._failing_on_error(), self._atomically(view, position, size):
            if view.is_contiguous and size:
                writer.write(view.offset_of(position), data)
                return size
            for extents in view.extents(position, size):
                writer.write_extents(extents, data[: extents.total])
                data = data[extents.total :]
        return size

    def sync(self) -> None:
        """Tell every rank of the file's size, or of any rank's failed write."""
        writer = self.check_writable()
        states = self.group.allgather_ints(writer.known_size(), self._failure is not None)
        if any(failed for _, failed in states):
            with self.group.sharing_errors():
                if self._failure:
                    raise self._failure
        writer.synchronised(max(size for size, _ in states))

    def persist(self) -> None:
        """Make what was written durable, and take in what other handles have synced. It follows a `sync`."""
        writer = self.check_writable()
        with self._failing_on_error():
            # They read the staged file that now ends.
            self._close_sieves()
            writer.persist()
        _syncs[self.location] += 1

    def resize(self, size: int) -> None:
        """It follows a `sync`."""
        with self._failing_on_error():
            self.check_writable().resize(size)

    def close(self) -> None:
        with closing(self.group), self._until_close:
            try:
                self._close_sieves()
                self.coordinator.close()
                if self._reading_group:
                    self._reading_group.close()
                if self._writer:
                    self._commit(self._writer)
                if self.amode & MPI.MODE_DELETE_ON_CLOSE:
                    self.from_root(self._delete)
            except MPI.Exception:
                # Every rank raises it, so the program may go on.
                self._until_close.close()
                raise

    def discard(self) -> None:
        if self._writer:
            self._writer.discard()

    def _as_last_synced(self) -> StoredFile:
        """A read-only handle cannot call Sync, so it follows those of this process's other handles."""
        if self._syncs_seen != (syncs := _syncs[self.location]):
            fs = self.location.fs
            self._latest = fs.locate(fs.stat(self.location.path), self._names)
            self._syncs_seen = syncs
        return self._latest

    def _open_reader(self) -> Reader:
        if self._staged:
            return self._staged.open_reader()
        open_latest = partial(open_through, self._cache, self._latest, self.group.host)
        return FollowingReader(self._followed, open_latest) if self._followed else open_latest()

    def _sieve(self, use: str) -> Sieve:
        """It follows `available`, which has looked for a later version."""
        file = None if self._staged else self._latest
        if use in self._sieves and self._sieves[use][1] is not file:
            self._sieves.pop(use)[0].close()
        if use not in self._sieves:
            self._sieves[use] = Sieve(self._open_reader()), file
        return self._sieves[use][0]

    def _close_sieves(self) -> None:
        while self._sieves:
            _, (sieve, _) = self._sieves.popitem()
            sieve.close()

    def _atomically(self, view: View, position: int, size: int) -> AbstractContextManager[None]:
        if self.is_atomic and self._staged and size and view.tile_size:
            return self._staged.locked(*view.span(position, size))
        return nullcontext()

    def _delete(self) -> None:
        remove_file(Claim.of(self.location) if self._writer else Claim(self.location, self._entry))

    def _commit(self, writer: GroupWriter) -> None:
        with as_mpi_errors():
            try:
                self.sync()
                writer.finish()
            except Exception:
                with suppress(OSError):
                    writer.release()
                self.group.barrier()
                with suppress(OSError):
                    self.group.from_root(writer.discard)
                raise
            writer.release()
            if self._staged and self._staged.has_journal:
                _syncs[self.location] += 1

    @contextmanager
    def _failing_on_error(self) -> Iterator[None]:
        """After a failed write the file would be wrong, so Close must not show it."""
        if self._failure:
            raise self._failure
        try:
            with as_mpi_errors():
                yield
        except Exception as error:
            self._failure = error
            raise
        except BaseException:
            self._failure = FileError(MPI.ERR_IO, f"{self.location}: a write was interrupted")
            raise
