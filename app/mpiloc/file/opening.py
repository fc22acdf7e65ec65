"""One opening of an HDFS file by a group: its life from Open to Close, and the bytes that pass meanwhile."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

from mpi4py import MPI

from mpiloc import cleanup
from mpiloc.comm.failure import supervised
from mpiloc.comm.group import Group
from mpiloc.file import unclosed
from mpiloc.file.background import Worker
from mpiloc.file.coordinator import Coordinator
from mpiloc.file.errors import FileError, as_mpi_errors
from mpiloc.file.flushing import FlushingWriter
from mpiloc.file.hints import HFLUSH, Hints, check_amode
from mpiloc.file.reading import Source
from mpiloc.file.staged import StagedWriter
from mpiloc.file.target import Target
from mpiloc.file.view import View
from mpiloc.storage import Entry, HostNames, Location, StoredFile
from mpiloc.storage.commit import Claim, remove_file

T = TypeVar("T")


class Opening:
    """Making one is collective, and so are `sync`, `resize` and `close`."""

    def __init__(self, comm: MPI.Intracomm, location: Location, amode: int, info: MPI.Info | None) -> None:
        self.group = Group(comm)
        self.location, self.amode = location, amode
        self.is_writable = bool(amode & MPI.MODE_WRONLY)
        self.worker = Worker()
        self._source: Source | None = None
        self._writer: StagedWriter | FlushingWriter | None = None
        self._failure: Exception | None = None
        self._until_close = ExitStack()
        with ExitStack() as on_error:
            on_error.callback(self.group.close)
            self._agree_on_arguments(info)
            self._names = None if self.hints.locality == 0 else HostNames(self.hosts)
            if self.is_writable:
                self._open_for_writing(on_error)
            else:
                self._open_for_reading()
            on_error.pop_all()
        unclosed.watch(self)

    def _agree_on_arguments(self, info: MPI.Info | None) -> None:
        with self.group.together():
            check_amode(self.amode)
            hints = Hints().updated(info)
        everyone = self.group.allgather((self.group.host, hints, self.amode, self.location))
        if len({(amode, location) for *_, amode, location in everyone}) > 1:
            raise FileError(MPI.ERR_NOT_SAME, "all the ranks must open the same file, in the same mode")
        self.hosts = [host for host, *_ in everyone]
        self.hints = everyone[0][1]

    def _open_for_reading(self) -> None:
        def locate() -> tuple[Entry, StoredFile]:
            fs = self.location.fs
            entry = fs.stat(self.location.path)
            if entry.is_directory:
                raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(self.location))
            fs.check_access(entry.path, write=False)
            return entry, fs.locate(entry, self._names)

        self._entry, file = self.from_root(locate)
        self.hints = replace(self.hints, block_size=self._entry.block_size, replication=self._entry.replication)
        self.first_position = file.size if self.amode & MPI.MODE_APPEND else 0
        self.coordinator = Coordinator(self.group, self.first_position)
        self._source = Source(file, self.group.host)

    def _open_for_writing(self, on_error: ExitStack) -> None:
        on_error.enter_context(self._until_close).enter_context(cleanup.termination.raising())
        target = self.from_root(lambda: Target.prepare(self.location, self.amode, self.hints, self._names))
        self.hints = replace(self.hints, block_size=target.block_size, replication=target.replication)
        self._size = target.old_size
        self.first_position = self._size if self.amode & MPI.MODE_APPEND else 0
        self.coordinator = Coordinator(self.group, self.first_position)
        on_error.callback(self.coordinator.close)
        if self.group.rank == 0:
            on_error.callback(target.staging.discard)
        if self.hints.write_mode == HFLUSH:
            self._writer = FlushingWriter(target, self.group, self.coordinator.claim)
        else:
            self._writer = StagedWriter(target, self.group, self.hints.buffer_size)
        # Other programs may be waiting for this file, so a lost host must not leave it open for ever.
        self._until_close.enter_context(supervised(self.group, self.hosts, self.discard))

    def from_root(self, compute: Callable[[], T]) -> T:
        return self.group.from_root(as_mpi_errors()(compute))

    def check_readable(self) -> Source:
        if self._source is None:
            raise FileError(MPI.ERR_ACCESS, f"{self.location} is open for writing only")
        return self._source

    def check_writable(self) -> StagedWriter | FlushingWriter:
        if self._writer is None:
            raise FileError(MPI.ERR_READ_ONLY, f"{self.location} is open for reading only")
        return self._writer

    def size(self) -> int:
        """For writing: the size as of the last collective write, Sync or Set_size, with this rank's writes since."""
        if self._source:
            return self._source.file.size
        self.worker.drain()
        return self._size

    @as_mpi_errors()
    def read(self, view: View, position: int, data: memoryview) -> int:
        return self.check_readable().read(view, position, data, self.hints.buffer_size)

    def write(self, view: View, position: int, data: memoryview) -> int:
        writer, size = self.check_writable(), len(data)
        with self._spoiling_on_error():
            if view.is_contiguous and size:
                writer.write(view.offset_of(position), data)
                self._size = max(self._size, view.offset_of(position) + size)
                return size
            for pieces in view.pieces(position, size):
                writer.write_pieces(pieces, data[: pieces.total])
                self._size = max(self._size, int(pieces.ends.max()))
                data = data[pieces.total :]
        return size

    def sync(self) -> None:
        """Tell every rank of the file's size, or of any rank's failed write."""
        self.worker.drain()
        states = self.group.allgather_ints(self._size, self._failure is not None)
        if any(failed for _, failed in states):
            with self.group.together():
                if self._failure:
                    raise self._failure
        self._size = max(size for size, _ in states)

    def resize(self, size: int) -> None:
        self.worker.drain()
        with self.group.together(), self._spoiling_on_error():
            self.check_writable().resize(size)
        self._size = size

    def close(self) -> None:
        unclosed.forget(self)
        self.worker.close()
        with closing(self.group), self._until_close:
            try:
                if self._source:
                    self._source.close()
                self.coordinator.close()
                if self._writer:
                    self._commit(self._writer)
                if self.amode & MPI.MODE_DELETE_ON_CLOSE:
                    self.from_root(self._delete)
            except MPI.Exception:
                # Every rank raises it, so the program may go on.
                self._until_close.close()
                raise

    def _delete(self) -> None:
        remove_file(Claim.of(self.location) if self._writer else Claim(self.location, self._entry))

    def discard(self) -> None:
        if self._writer:
            self._writer.discard()

    def leave(self) -> None:
        """Let the process end with the file open for reading. Rank 0 answers the others until they end too."""
        self.worker.close()
        self.coordinator.close()

    def _commit(self, writer: StagedWriter | FlushingWriter) -> None:
        with as_mpi_errors():
            try:
                self.sync()
                writer.finish(self._size)
            except Exception:
                with suppress(OSError):
                    writer.release()
                self.group.barrier()
                with suppress(OSError):
                    self.group.from_root(writer.discard)
                raise
            writer.release()

    @contextmanager
    def _spoiling_on_error(self) -> Iterator[None]:
        """After a failed write the file would be wrong, so Close must not show it."""
        if self._failure:
            raise self._failure
        try:
            with as_mpi_errors():
                yield
        except Exception as error:
            self._failure = error
            raise
