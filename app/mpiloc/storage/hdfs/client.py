"""The calls of hdfs-native, with Python's errors and the site's umask."""

import errno
import os
import posixpath
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from mpiloc.runtime import attempts
from mpiloc.runtime.forks import PerProcess
from mpiloc.runtime.timeouts import Timeout
from mpiloc.storage.hdfs import native
from mpiloc.storage.hdfs.config import HadoopConfig
from mpiloc.storage.hdfs.failures import RemoteError, translated
from mpiloc.storage.hdfs.stalls import StallGuard
from mpiloc.storage.hdfs.writer import HdfsWriter, NewFile, await_closes
from mpiloc.storage.protocol import Acl, Entry

if TYPE_CHECKING:
    from hdfs_native._internal import FileStatus, RawClient, RawFileReader

T = TypeVar("T")

SAFE_MODE_PAUSE_SECONDS = 2
# A NameNode that is starting, or too busy, asks for a call again. These are the pauses before each.
RETRY_PAUSES = (0.5, 1, 2, 4, 8)

_RIGHTS = ("---", "--x", "-w-", "-wx", "r--", "r-x", "rw-", "rwx")
_POSIX_INHERITANCE = "dfs.namenode.posix.acl.inheritance.enabled"


class Client:
    def __init__(self, origin: str, config: HadoopConfig) -> None:
        self._origin = origin
        self._config = config
        self._authority = origin.removeprefix("hdfs://") or config.default_authority()
        self._guard = StallGuard(config.namenodes(self._authority))
        self._is_logged_in = False
        self._connection = PerProcess(self._connect)

    @property
    def _native(self) -> "RawClient":
        return self._connection.get()

    def _connect(self) -> "RawClient":
        return native.connect(*self._config.for_native_client(self._authority))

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
            return error.errno in (errno.EROFS, errno.EAGAIN)
        return False

    def _ask(self, path: str, call: Callable[[], T]) -> T:
        url = self._origin + path
        ask = partial(self._guard.run, url, translated(url, self._authority)(call))
        for pause in RETRY_PAUSES:
            try:
                return ask()
            except BlockingIOError:
                time.sleep(pause)
        return ask()

    def _send(self, path: str, call: Callable[[], object]) -> None:
        url = self._origin + path
        self._guard.run(url, translated(url)(call), Timeout.WRITE.seconds)

    def stat(self, path: str) -> Entry:
        return self._ask(path, lambda: _entry(self._native.get_file_info(path)))

    def listdir(self, path: str) -> list[Entry]:
        return self._ask(path, lambda: [_entry(status) for status in self._native.list_status(path, False)])

    def usage(self, path: str) -> tuple[int, int]:
        summary = self._ask(path, lambda: self._native.get_content_summary(path))
        return summary.length, summary.space_consumed

    def open_reader(self, path: str) -> "RawFileReader":
        return self._ask(path, lambda: self._native.read(path))

    def stream(self, path: str) -> Iterator[bytes]:
        reader = self.open_reader(path)
        with translated(self._origin + path):
            yield from reader.read_range_stream(0, reader.file_length())

    def read_whole(self, path: str) -> bytes:
        return b"".join(self.stream(path))

    def open_new(self, path: str, replication: int | None, block_size: int | None) -> HdfsWriter:
        permission = self._masked(0o666, posixpath.dirname(path))
        options = native.library().WriteOptions(block_size, replication, permission, create_parent=False)
        file = self._ask(path, lambda: self._native.create(path, options))
        new_file = NewFile(partial(self._complete_size, path), partial(self._try_recovery, path))
        return HdfsWriter(file, partial(self._send, path), new_file)

    def _complete_size(self, path: str) -> int | None:
        with suppress(OSError):
            # Unlike a status, this leaves out a last block that is not complete.
            return self.open_reader(path).file_length()
        return None

    def _try_recovery(self, path: str) -> bool:
        with suppress(OSError):
            return self.recover_lease(path, wait=False)
        return False

    def is_leased(self, path: str) -> bool:
        """The NameNode lets another client append only once the lease has not been renewed for a minute."""
        try:
            self.open_at_end(path).close()
        except FileNotFoundError:
            return False
        except OSError as error:
            # hdfs-native reports a lease of another client as a file that exists.
            if error.errno not in (errno.EBUSY, errno.EEXIST):
                raise
            return True
        return False

    def open_at_end(self, path: str, *, new_lease: bool = False) -> HdfsWriter:
        """`new_lease` writes under another client's name, which shuts out a writer of ours that has stalled."""
        await_closes()
        client = self._ask(path, lambda: self._connect() if new_lease else self._native)
        return HdfsWriter(self._ask(path, lambda: client.append(path)), partial(self._send, path))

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

    def touch(self, path: str, modified: int | None = None) -> None:
        now = time.time_ns() // 1_000_000
        milliseconds = now if modified is None else modified // 1_000_000
        self._ask(path, lambda: self._native.set_times(path, milliseconds, now))

    def acl(self, path: str) -> Acl:
        try:
            entries = self._ask(path, lambda: self._native.get_acl_status(path).entries)
        except RemoteError as error:
            if "ACLs has been disabled" not in str(error):
                raise
            return ()
        rights = {f"{each.scope}:{each.type}:{each.name or ''}": _RIGHTS.index(each.permissions) for each in entries}
        return tuple(sorted(rights.items()))

    def set_acl(self, path: str, acl: Acl) -> None:
        """It changes the mode's rights of the group, which stand for the ACL's mask."""
        entries = []
        for key, rights in acl:
            scope, kind, name = key.split(":", 2)
            entries.append(native.library().AclEntry(kind, scope, _RIGHTS[rights], name or None))
        self._ask(path, lambda: self._native.remove_acl(path))
        if entries:
            self._ask(path, lambda: self._native.modify_acl_entries(path, entries))

    def makedirs(self, path: str, permission: int = 0o777) -> None:
        allowed = self._masked(permission, posixpath.dirname(path))
        self._ask(path, lambda: self._native.mkdirs(path, allowed, True))

    def rename(self, source: str, target: str, *, replace: bool = False) -> None:
        self._ask(target, lambda: self._native.rename(source, target, replace))

    def remove(self, path: str) -> None:
        self._ask(path, lambda: self._native.delete(path, True))

    def remove_empty(self, path: str) -> None:
        self._ask(path, lambda: self._native.delete(path, False))

    def _masked(self, permission: int, directory: str) -> int:
        """A default ACL takes the umask's place. Hadoop's client sends both modes, and hdfs-native only one."""
        masked = permission & ~self._config.umask
        if masked == permission or self._config.get(_POSIX_INHERITANCE).lower() == "false":
            return masked
        try:
            has_default = any(key.startswith("default:") for key, _ in self.acl(directory))
        except FileNotFoundError:
            return self._masked(permission, posixpath.dirname(directory)) if directory != "/" else masked
        return permission if has_default else masked


def _entry(status: "FileStatus") -> Entry:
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
