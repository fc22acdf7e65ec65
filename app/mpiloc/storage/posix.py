"""Files that the operating system has mounted. On Lustre, a file's block size is its stripe size."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BufferedWriter
from pathlib import Path

from mpiloc.storage.hosts import HostNames
from mpiloc.storage.lustre import striping_of
from mpiloc.storage.protocol import Entry, ReadCount, Reader, StoredFile, Writer


class PosixFileSystem:
    def stat(self, path: str) -> Entry:
        status = Path(path).stat()
        return Entry(path, stat.S_ISDIR(status.st_mode), status.st_size, permission=stat.S_IMODE(status.st_mode))

    def listdir(self, path: str) -> list[Entry]:
        # A dangling link is listed, so that it fails only if somebody wants to read it.
        return [self.stat(str(at)) if at.exists() else Entry(str(at), False, 0) for at in Path(path).iterdir()]

    def locate(self, entry: Entry, hosts: HostNames | None) -> StoredFile:
        if not stat.S_ISREG(Path(entry.path).stat().st_mode):
            raise OSError(errno.ESPIPE, "Not a regular file, so the ranks cannot share it", entry.path)
        striping = striping_of(entry.path)
        return StoredFile(entry.path, entry.size, striping.unit if striping and striping.unit else -1)

    def open(self, file: StoredFile, *, host: str, direct: bool = True) -> Reader:
        return _Reader(file)

    @contextmanager
    def create(
        self, path: str, *, replication: int | None = None, block_size: int | None = None, permission: int | None = None
    ) -> Iterator[Writer]:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if permission is None else permission)
        try:
            with os.fdopen(descriptor, "wb") as file:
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

    def check_access(self, path: str, *, write: bool) -> None:
        os.close(os.open(path, os.O_WRONLY if write else os.O_RDONLY))

    def concat(self, target: str, sources: Sequence[str]) -> None:
        with Path(target).open("ab") as joined:
            for source in map(Path, sources):
                with source.open("rb") as part:
                    shutil.copyfileobj(part, joined)
                source.unlink()

    def makedirs(self, path: str) -> None:
        Path(path).mkdir(parents=True, exist_ok=True)

    def rename(self, source: str, target: str, *, replace: bool = False) -> None:
        # The check alone is open to a race, but rename itself never replaces a directory that has files.
        if not replace and os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target)
        Path(source).replace(target)

    def remove(self, path: str) -> None:
        if Path(path).is_dir() and not Path(path).is_symlink():
            shutil.rmtree(path)
        else:
            Path(path).unlink(missing_ok=True)


class _Reader:
    def __init__(self, file: StoredFile) -> None:
        self._file = file
        self._fd = os.open(file.url, os.O_RDONLY)

    def read_into(self, offset: int, buffer: memoryview, horizon: int = 0) -> ReadCount:
        wanted = max(0, min(len(buffer), self._file.size - offset))
        done = 0
        while done < wanted:
            count = os.preadv(self._fd, [buffer[done:wanted]], offset + done)
            if count == 0:
                raise OSError(errno.EIO, "The file has shrunk while it was being read", self._file.url)
            done += count
        return ReadCount(local=done)

    def close(self) -> None:
        os.close(self._fd)


class _Writer:
    def __init__(self, file: BufferedWriter) -> None:
        self._file = file

    def write(self, data: bytes | memoryview) -> None:
        self._file.write(data)

    def sync(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())
