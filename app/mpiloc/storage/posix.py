"""Files that the operating system has mounted. On Lustre, a file's block size is its stripe size."""

import ctypes
import errno
import os
import pwd
import shutil
import socket
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BufferedWriter
from pathlib import Path

from mpiloc.errors import ConflictError
from mpiloc.storage import posix_attributes
from mpiloc.storage.hosts import HostNames
from mpiloc.storage.lustre import create_like, striping_of
from mpiloc.storage.protocol import Attributes, Entry, ReadCount, Reader, Reread, StoredFile, Writer
from mpiloc.storage.versions import Version, changed, sample

# A directory service need not list its users, so whatever lies directly in these counts as a home too.
_HOME_ROOTS = (Path("/home"), Path("/Users"))
# An append sets a file's time first, and its size once the bytes are in.
_APPEND_SECONDS = 0.1
_SECOND_NS = 10**9
# For the kernel's coarse clock, and for the clocks of other hosts.
_CLOCK_ERROR_NS = 50_000_000
# From Linux's fcntl.h and fs.h.
_AT_FDCWD, _RENAME_NOREPLACE, _RENAME_EXCHANGE = -100, 1, 2


class PosixFileSystem:
    def stat(self, path: str) -> Entry:
        return _entry(path, Path(path).stat())

    def listdir(self, path: str) -> list[Entry]:
        # A dangling link is listed, so that it fails only if somebody wants to read it.
        return [_entry_or_dangling(str(at)) for at in Path(path).iterdir()]

    def usage(self, path: str) -> tuple[int, int]:
        files = [at.lstat() for at in _tree(path)[0]]
        # Hard links share their blocks.
        blocks = {(status.st_dev, status.st_ino): status.st_blocks for status in files}
        return sum(status.st_size for status in files), 512 * sum(blocks.values())

    def file_id(self, path: str) -> tuple[int, int]:
        status = Path(path).stat()
        return status.st_dev, status.st_ino

    def holds_home(self, path: str) -> bool:
        directory = Path(path)
        homes = {os.environ.get("HOME", ""), *(user.pw_dir for user in pwd.getpwall()), *map(str, _HOME_ROOTS)}
        with suppress(KeyError):
            homes.add(pwd.getpwuid(directory.stat().st_uid).pw_dir)
        return directory.parent in [root.resolve() for root in _HOME_ROOTS] or any(
            Path(os.path.realpath(home)).is_relative_to(directory) for home in homes if home.startswith("/")
        )

    def locate(self, entry: Entry, hosts: HostNames | None) -> StoredFile:
        _refuse_other_than_file(entry.path)
        with Path(entry.path).open("rb", buffering=0) as file:
            # Only an open file is sure to be up to date on NFS.
            status = os.fstat(file.fileno())
            entry = _entry(entry.path, status)
            fingerprint = _sample(file.fileno(), entry.size)
        self.settle(entry)
        version = Version(
            entry.stamp, fingerprint, host=socket.gethostname(), time=time.time_ns(), inode_time=status.st_ctime_ns
        )
        striping = striping_of(entry.path)
        return StoredFile(entry.path, entry.size, striping.unit if striping and striping.unit else -1, version=version)

    def open(self, file: StoredFile, *, host: str, direct: bool = True) -> Reader:
        return _Reader(file)

    @contextmanager
    def create(
        self,
        path: str,
        *,
        replication: int | None = None,
        block_size: int | None = None,
        scratch: str | None = None,
        reread: Reread | None = None,
        like: str | None = None,
        prompt: bool = False,
    ) -> Iterator[Writer]:
        exists = like is not None and create_like(path, like)
        file = Path(path).open("ab" if exists else "xb")  # noqa: SIM115
        try:
            with file:
                yield _Writer(file)
        except BaseException as error:
            self.remove(path)
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT) and not error.filename:
                error.filename = path
            raise

    @contextmanager
    def append(self, path: str) -> Iterator[Writer]:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND), "ab") as file:
            yield _Writer(file)
            if not os.fstat(file.fileno()).st_nlink:
                raise ConflictError(errno.EBUSY, "Another program has replaced the file since it was opened", path)

    def log_in(self) -> None:
        pass

    def can_sync(self, path: str) -> bool:
        return True

    def is_leased(self, path: str) -> bool:
        return False

    def check_access(self, path: str, *, write: bool) -> None:
        if not Path(path).is_dir():
            _refuse_other_than_file(path)
            os.close(os.open(path, os.O_WRONLY if write else os.O_RDONLY))
        elif not os.access(path, os.W_OK if write else os.R_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)

    def attributes(self, path: str) -> Attributes:
        return posix_attributes.read(path)

    def set_attributes(self, path: str, wanted: Attributes) -> None:
        posix_attributes.write(path, wanted)

    def set_permission(self, path: str, permission: int) -> None:
        Path(path).chmod(permission)

    def is_pinned(self, path: str) -> bool:
        # A project's quota passes to a directory that is made in this one, and a mount point refuses to give that up.
        return False

    def touch(self, path: str, modified: int | None = None) -> None:
        if modified is None:
            os.utime(path)
        else:
            os.utime(path, ns=(time.time_ns(), modified))

    def settle(self, entry: Entry) -> None:
        wait = _end_of_tick(entry.modified) - time.time_ns()
        # A time far ahead was set by hand, and the next write will not repeat it.
        if 0 < wait < 3 * _SECOND_NS:
            time.sleep(wait / _SECOND_NS)

    def flush(self, path: str) -> None:
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except PermissionError:
            # A directory may take files from users who cannot list it.
            os.sync()
            return
        try:
            os.fsync(descriptor)
        except OSError as error:
            # Some file systems have no such call for a directory.
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):
                raise OSError(error.errno, error.strerror, path) from None
        finally:
            os.close(descriptor)

    def concat(self, target: str, sources: Sequence[str]) -> None:
        with Path(target).open("ab") as joined:
            for source in map(Path, sources):
                with source.open("rb") as part:
                    shutil.copyfileobj(part, joined)
                source.unlink()

    def try_concat(self, target: str, sources: Sequence[str]) -> bool:
        return False

    def makedirs(self, path: str, permission: int = 0o777) -> None:
        Path(path).mkdir(permission, parents=True, exist_ok=True)

    def rename(self, source: str, target: str, *, replace: bool = False) -> None:
        if not replace:
            if _renameat2(source, target, _RENAME_NOREPLACE):
                return
            if _link_and_unlink(source, target):
                return
            # This check is open to a race, but rename itself never replaces a directory that has files.
            if os.path.lexists(target):
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target)
        Path(source).replace(target)

    def exchange(self, one: str, other: str) -> bool:
        return _renameat2(one, other, _RENAME_EXCHANGE)

    def remove(self, path: str) -> None:
        # Not shutil.rmtree, whose recursion a deep tree exceeds.
        files, directories = _tree(path)
        for at in files:
            at.unlink(missing_ok=True)
        for at in reversed(directories):
            at.rmdir()

    def remove_empty(self, path: str) -> None:
        Path(path).rmdir()

    def trash_root(self, path: str) -> str | None:
        return None

    def move_to_trash(self, source: str, target: str) -> None:
        self.rename(source, target)


def _end_of_tick(nanoseconds: int) -> int:
    """Give the moment until which a write may get this time. Lustre and MooseFS keep only whole seconds."""
    return nanoseconds if nanoseconds % _SECOND_NS else nanoseconds + _SECOND_NS + _CLOCK_ERROR_NS


def _link_and_unlink(source: str, target: str) -> bool:
    """Move a file to a free name where `renameat2` has no flags, as on NFS and Lustre. False if it cannot be linked."""
    try:
        os.link(source, target, follow_symlinks=False)
    except (OSError, NotImplementedError):
        return False
    Path(source).unlink()
    return True


def _tree(path: str) -> tuple[list[Path], list[Path]]:
    """Give the files, among which are the links, and the directories, each before those in it."""
    paths, files, directories = [Path(path)], [], []
    for at in paths:
        if at.is_dir() and not at.is_symlink():
            directories.append(at)
            paths += at.iterdir()
        else:
            files.append(at)
    return files, directories


def _entry(path: str, status: os.stat_result) -> Entry:
    return Entry(
        path,
        stat.S_ISDIR(status.st_mode),
        status.st_size,
        permission=stat.S_IMODE(status.st_mode),
        owner=(str(status.st_uid), str(status.st_gid)),
        modified=status.st_mtime_ns,
        inode=status.st_ino,
    )


def _entry_or_dangling(path: str) -> Entry:
    try:
        return _entry(path, Path(path).stat())
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            raise
        return Entry(path, False, 0)


def _refuse_other_than_file(path: str) -> None:
    if not stat.S_ISREG(Path(path).stat().st_mode):
        raise OSError(errno.ESPIPE, "Not a regular file", path)


def _sample(descriptor: int, size: int) -> int:
    return sample(lambda offset, length: os.pread(descriptor, length, offset), size)


def _renameat2(source: str, target: str, flag: int) -> bool:
    """False if the call fails, as it does off Linux and on NFS. A plain rename then tells of any real fault."""
    call = getattr(ctypes.CDLL(None), "renameat2", None)
    return call is not None and call(_AT_FDCWD, os.fsencode(source), _AT_FDCWD, os.fsencode(target), flag) == 0


class _Reader:
    def __init__(self, file: StoredFile) -> None:
        self._file = file
        self._stamp = file.version.stamp
        self._fd = os.open(file.url, os.O_RDONLY)

    def read_into(self, offset: int, buffer: memoryview, horizon: int = 0) -> ReadCount:
        wanted = max(0, min(len(buffer), self._file.size - offset))
        done = 0
        while done < wanted:
            count = os.preadv(self._fd, [buffer[done:wanted]], offset + done)
            if count == 0:
                raise changed(self._file.url)
            done += count
        # After the read, since a write sets the file's time before its bytes.
        if done and not self._is_same_version():
            time.sleep(_APPEND_SECONDS)
            if not self._is_same_version():
                raise changed(self._file.url)
        return ReadCount(local=done)

    def close(self) -> None:
        os.close(self._fd)

    def _is_same_version(self) -> bool:
        status, version, size = os.fstat(self._fd), self._file.version, self._file.size
        stamp = status.st_ino, status.st_size, status.st_mtime_ns
        if stamp == self._stamp:
            return True
        has_grown = status.st_ino == version.stamp[0] and status.st_size > size
        # Each node may have a copy of its own, on a local disk.
        is_older = _end_of_tick(status.st_ctime_ns) <= version.time
        is_copy = version.host != socket.gethostname() and status.st_size == size and is_older
        if (has_grown or is_copy) and _sample(self._fd, size) == version.fingerprint:
            self._stamp = stamp
        return stamp == self._stamp


class _Writer:
    def __init__(self, file: BufferedWriter) -> None:
        self._file = file

    def write(self, data: bytes | memoryview) -> None:
        self._file.write(data)

    def sync(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())
