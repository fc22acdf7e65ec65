"""Mounted files as a FileSystem."""

import errno
import grp
import os
import pwd
import shutil
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Self

from mpiloc.errors import ConflictError
from mpiloc.storage.hosts import HostNames
from mpiloc.storage.lustre import striping
from mpiloc.storage.posix import attributes, clock, reader
from mpiloc.storage.posix.mounts import AT_FDCWD, is_network, libc_function, revalidated_status
from mpiloc.storage.posix.writer import PosixWriter
from mpiloc.storage.protocol import Attributes, Entry, FileSystem, Reader, Reread, StoredFile, Striping, Writer

# A directory service need not list its users, so whatever lies directly in these counts as a home too.
_HOME_ROOTS = (Path("/home"), Path("/Users"))
# From Linux's fs.h.
_RENAME_NOREPLACE = 1
_RENAME_EXCHANGE = 2


class PosixFileSystem(FileSystem):
    concats_blocks = False

    def __init__(self, origin: str = "") -> None:
        pass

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

    def capacity(self, path: str) -> tuple[int, int]:
        usage = shutil.disk_usage(path)
        return usage.total, usage.free

    def questions_at_once(self, path: str) -> int:
        return 8 if self.is_shared(path) else 1

    def is_link(self, path: str) -> bool:
        return Path(path).is_symlink()

    def real_path(self, path: str) -> str:
        return os.path.realpath(path)

    def is_visible(self, path: str) -> bool:
        return Path(path).exists()

    def is_shared(self, path: str) -> bool:
        return is_network(Path(path).stat().st_dev)

    def owner_names(self, entry: Entry) -> tuple[str, str]:
        return _names_of(*entry.owner)

    def place_key(self, path: str) -> tuple[int, int] | None:
        try:
            return self.file_id(path)
        except OSError:
            return None

    def is_same_place(self, path: str, other: Self, other_path: str) -> bool:
        key = self.place_key(path)
        return key is not None and key == self.place_key(other_path)

    def locate(self, entry: Entry, hosts: HostNames | None, *, briefly: bool = False) -> StoredFile:
        return reader.locate(entry.path, briefly=briefly)

    def locate_private(self, entry: Entry, hosts: HostNames) -> StoredFile:
        return StoredFile(entry.path, entry.size)

    def open(self, file: StoredFile, *, host: str, direct: bool = True) -> Reader:
        return reader.PosixReader(file)

    def is_same_here(self, file: StoredFile) -> bool:
        return reader.is_same_here(file)

    def set_striping(self, path: str, wanted: Striping) -> None:
        striping.set_striping(path, wanted)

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
        durable: bool = False,
    ) -> Iterator[Writer]:
        exists = like is not None and striping.create_like(path, like)
        file = Path(path).open("ab" if exists else "xb")  # noqa: SIM115
        try:
            with file:
                writer = PosixWriter(file, will_be_synced=durable)
                yield writer
                if durable:
                    writer.sync()
        except BaseException as error:
            self.remove(path)
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT) and not error.filename:
                error.filename = path
            raise

    @contextmanager
    def append(self, path: str) -> Iterator[Writer]:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND), "ab") as file:
            yield PosixWriter(file)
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
            reader.refuse_other_than_file(path, Path(path).stat())
            os.close(os.open(path, os.O_WRONLY if write else os.O_RDONLY))
        elif not os.access(path, os.W_OK if write else os.R_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)

    def attributes(self, path: str) -> Attributes:
        return attributes.read(path)

    def set_attributes(self, path: str, wanted: Attributes) -> None:
        attributes.write(path, wanted)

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

    def await_stable_stamp(self, entry: Entry) -> Entry:
        with suppress(FileNotFoundError):
            if clock.is_recent_second(entry.modified) and self.is_shared(entry.path):
                entry = _entry(entry.path, revalidated_status(entry.path))
        clock.await_next_tick(entry.modified)
        return entry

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
        if not sources:
            return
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


@cache
def _names_of(user: str, group: str) -> tuple[str, str]:
    with suppress(KeyError, ValueError):
        user = pwd.getpwuid(int(user)).pw_name
    with suppress(KeyError, ValueError):
        group = grp.getgrgid(int(group)).gr_name
    return user or "?", group or "?"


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
    paths = [Path(path)]
    files = []
    directories = []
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


def _renameat2(source: str, target: str, flag: int) -> bool:
    """False if the call fails, as it does off Linux and on NFS. A plain rename then tells of any real fault."""
    call = libc_function("renameat2")
    return call is not None and call(AT_FDCWD, os.fsencode(source), AT_FDCWD, os.fsencode(target), flag) == 0
