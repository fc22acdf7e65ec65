"""The calls of hdfs-native, with Python's errors and the site's umask."""

import errno
import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TypeVar

import hdfs_native

from mpiloc import attempts
from mpiloc.storage.hdfs.config import HadoopConfig
from mpiloc.storage.hdfs.failures import translated
from mpiloc.storage.hdfs.stalls import StallGuard
from mpiloc.storage.hdfs.writer import HdfsWriter
from mpiloc.storage.protocol import Entry
from mpiloc.timeouts import Timeout

T = TypeVar("T")

SAFE_MODE_PAUSE_SECONDS = 2


class Client:
    def __init__(self, origin: str, config: HadoopConfig) -> None:
        self._origin = origin
        self._config = config
        self._authority = origin.removeprefix("hdfs://") or config.default_authority()
        self._guard = StallGuard(config.namenodes(self._authority))
        self._is_logged_in = False

    @cached_property
    def _native(self) -> hdfs_native.Client:
        return self._connect()

    def _connect(self) -> hdfs_native.Client:
        # One thread a core in every rank would oversubscribe a node many times.
        os.environ.setdefault("TOKIO_WORKER_THREADS", "1")
        # It gets all the settings resolved, and no folder in which to read them otherwise.
        return hdfs_native.Client(*self._config.for_native_client(self._authority), os.devnull)

    def log_in(self) -> None:
        if self._config.uses_kerberos and not self._is_logged_in:
            self._is_logged_in = bool(self.stat("/"))

    def await_end_of_safe_mode(self) -> None:
        """Raise OSError if it lasts too long."""
        if not self._is_in_safe_mode():
            return
        # Every rank waits, and one says so.
        if attempts.is_first_rank():
            print("mpiloc: waiting for the NameNode to leave safe mode", file=sys.stderr, flush=True)
        deadline = time.monotonic() + Timeout.SAFE_MODE.seconds
        while self._is_in_safe_mode():
            if time.monotonic() > deadline:
                problem = f"The NameNode is still in safe mode after {Timeout.SAFE_MODE.seconds} s"
                raise OSError(errno.EROFS, problem, self._origin + "/")
            time.sleep(SAFE_MODE_PAUSE_SECONDS)

    def _is_in_safe_mode(self) -> bool:
        """Asking to change a path that is not there tells, and changes nothing."""
        try:
            self.set_permission(f"/.mpiloc-no-such-path-{os.urandom(16).hex()}", 0)
        except OSError as error:
            return error.errno == errno.EROFS
        return False

    def _ask(self, path: str, call: Callable[[], T]) -> T:
        url = self._origin + path
        return self._guard.run(url, translated(url, self._authority)(call))

    def _send(self, path: str, call: Callable[[], object]) -> None:
        url = self._origin + path
        self._guard.run(url, translated(url)(call), Timeout.WRITE.seconds)

    def stat(self, path: str) -> Entry:
        return self._ask(path, lambda: _entry(self._native.get_file_info(path)))

    def listdir(self, path: str) -> list[Entry]:
        return self._ask(path, lambda: [_entry(status) for status in self._native.list_status(path)])

    def usage(self, path: str) -> tuple[int, int]:
        summary = self._ask(path, lambda: self._native.get_content_summary(path))
        return summary.length, summary.space_consumed

    def open_reader(self, path: str) -> hdfs_native.FileReader:
        return self._ask(path, lambda: self._native.read(path))

    def stream(self, path: str) -> Iterator[bytes]:
        reader = self.open_reader(path)
        with translated(self._origin + path):
            yield from reader

    def open_new(self, path: str, replication: int | None, block_size: int | None) -> HdfsWriter:
        options = hdfs_native.WriteOptions(block_size, replication, 0o666 & ~self._config.umask, create_parent=False)
        # The bare writer, since its wrapper would commit a half-written file when it is collected.
        return HdfsWriter(self._ask(path, lambda: self._native.inner.create(path, options)), partial(self._send, path))

    def open_at_end(self, path: str, *, new_lease: bool = False) -> HdfsWriter:
        """`new_lease` writes under another client's name, which shuts out a writer of ours that has stalled."""
        native = self._ask(path, lambda: self._connect() if new_lease else self._native)
        return HdfsWriter(self._ask(path, lambda: native.inner.append(path)), partial(self._send, path), native)

    def recover_lease(self, path: str, *, wait: bool) -> bool:
        """Have the NameNode close a file at the length that its replicas agree on, and tell whether it is closed."""
        deadline = time.monotonic() + Timeout.RECOVERY.seconds * wait
        while True:
            is_closed = self._ask(path, lambda: self._native.recover_lease(path))
            if is_closed or time.monotonic() >= deadline:
                return is_closed
            time.sleep(1)

    def set_permission(self, path: str, permission: int) -> None:
        self._ask(path, lambda: self._native.set_permission(path, permission))

    def set_owner(self, path: str, user: str | None, group: str | None) -> None:
        self._ask(path, lambda: self._native.set_owner(path, user, group))

    def makedirs(self, path: str, permission: int = 0o777) -> None:
        allowed = permission & ~self._config.umask
        self._ask(path, lambda: self._native.mkdirs(path, allowed, create_parent=True))

    def rename(self, source: str, target: str, *, replace: bool = False) -> None:
        self._ask(target, lambda: self._native.rename(source, target, overwrite=replace))

    def remove(self, path: str) -> None:
        self._ask(path, lambda: self._native.delete(path, recursive=True))


def _entry(status: hdfs_native.FileStatus) -> Entry:
    return Entry(
        status.path,
        status.isdir,
        status.length,
        status.blocksize or -1,
        status.replication or 0,
        status.permission,
        (status.owner, status.group),
        status.modification_time * 1_000_000,
    )
