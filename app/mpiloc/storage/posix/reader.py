"""Locates and reads one version of a mounted file."""

import errno
import os
import socket
import stat
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from mpiloc.sizes import MIB
from mpiloc.storage.lustre.striping import stripes_of
from mpiloc.storage.posix import clock
from mpiloc.storage.posix.mounts import is_network, revalidated_status
from mpiloc.storage.protocol import ReadCount, StoredFile
from mpiloc.storage.versions import Version, changed, sample

# Beside reading so much, one more open costs nothing.
LARGE_FILE_BYTES = 16 * MIB
# An append sets a file's time first, and its size once the bytes are in.
_APPEND_SECONDS = 0.1


def locate(path: str, *, briefly: bool) -> StoredFile:
    status = revalidated_status(path)
    refuse_other_than_file(path, status)
    is_remote = is_network(status.st_dev)
    # On a network mount an open is a call to the metadata server, and one process makes them all.
    is_opened = not (briefly and is_remote and status.st_size < LARGE_FILE_BYTES)
    fingerprint = None
    if is_opened:
        with Path(path).open("rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            fingerprint = _sample(file.fileno(), status.st_size)
    elif not os.access(path, os.R_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    trusted_from = clock.trusted_from(status.st_ctime_ns, time.time_ns())
    clock.await_next_tick(status.st_mtime_ns)
    version = Version(
        _stamp(status),
        fingerprint,
        host=socket.gethostname(),
        time=time.time_ns(),
        inode_time=status.st_ctime_ns,
        content_id="" if trusted_from is None else f"{_stamp(status)} {status.st_ctime_ns}",
        trusted_from=trusted_from or 0,
        real_url=real_url(path),
    )
    stripes = stripes_of(path) if is_opened else ()
    block_size = stripes[-1].unit if stripes else -1
    return StoredFile(path, status.st_size, block_size, version=version, stripes=stripes, is_remote=is_remote)


def is_as_located(status: os.stat_result, file: StoredFile) -> bool:
    return (_stamp(status), status.st_ctime_ns) == (file.version.stamp, file.version.inode_time)


def is_same_here(file: StoredFile) -> bool:
    if file.is_remote or file.version.host == socket.gethostname():
        return True
    return is_as_located(Path(file.url).stat(), file)


def real_url(path: str) -> str:
    directory, name = os.path.split(path)
    return str(Path(_real_directory(directory), name))


@lru_cache(1024)
def _real_directory(directory: str) -> str:
    """An answer that is out of date costs only misses, since a version names its inode."""
    return os.path.realpath(directory)


def refuse_other_than_file(path: str, status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.ESPIPE, "Not a regular file", path)


class PosixReader:
    def __init__(self, file: StoredFile) -> None:
        self._file = file
        self._stamp = file.version.stamp
        self._fingerprint = file.version.fingerprint
        self._descriptor = os.open(file.url, os.O_RDONLY)
        self._is_checked = file.version != Version()
        if not self._is_checked:
            return
        if not file.is_remote:
            # A long write sets the times only at its start. It holds the inode's lock, for which this seek waits.
            with suppress(OSError):
                os.lseek(self._descriptor, 0, os.SEEK_DATA)
        if self._fingerprint is None:
            fingerprint = _sample(self._descriptor, file.size)
            if _stamp(os.fstat(self._descriptor)) == self._stamp:
                self._fingerprint = fingerprint

    def read_into(self, offset: int, buffer: memoryview, read_ahead_end: int = 0) -> ReadCount:
        wanted = max(0, min(len(buffer), self._file.size - offset))
        done = 0
        while done < wanted:
            count = os.preadv(self._descriptor, [buffer[done:wanted]], offset + done)
            if count == 0:
                raise self._difference()
            done += count
        # After the read, since a write sets the file's time before its bytes.
        if done and self._is_checked and not self._is_same_version():
            time.sleep(_APPEND_SECONDS)
            if not self._is_same_version():
                raise self._difference()
        return ReadCount(remote=done) if self._file.is_remote else ReadCount(local=done)

    def close(self) -> None:
        os.close(self._descriptor)

    def _is_same_version(self) -> bool:
        status = os.fstat(self._descriptor)
        if _stamp(status) == self._stamp:
            return True
        size = self._file.size
        has_grown = status.st_ino == self._file.version.stamp[0] and status.st_size > size
        is_copy = self._is_own_file(status) and status.st_size == size
        if is_copy and self._fingerprint is None:
            # Some network file systems number their inodes on each client.
            version = self._file.version
            return (status.st_mtime_ns, status.st_ctime_ns) == (version.stamp[2], version.inode_time)
        if (has_grown or is_copy) and _sample(self._descriptor, size) == self._fingerprint:
            self._stamp = _stamp(status)
        return _stamp(status) == self._stamp

    def _is_own_file(self, status: os.stat_result) -> bool:
        """Each node may have a file of this name on a disk of its own, as after `sbcast`."""
        version = self._file.version
        is_older = clock.end_of_tick(status.st_ctime_ns) <= version.time
        return is_older and version.host != socket.gethostname()

    def _difference(self) -> OSError:
        status = os.fstat(self._descriptor)
        version = self._file.version
        if self._is_own_file(status):
            problem = f"{socket.gethostname()} has another file of this name than {version.host} has"
            return OSError(errno.ESTALE, problem, self._file.url)
        if self._fingerprint is None and status.st_size > self._file.size:
            return OSError(errno.ESTALE, "The file has grown, or was rewritten, since it was listed", self._file.url)
        return changed(self._file.url)


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _sample(descriptor: int, size: int) -> int:
    return sample(lambda offset, length: os.pread(descriptor, length, offset), size)
