"""Hidden directories for work that is not finished."""

import os
import re
import socket
import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

from mpiloc.runtime import attempts, cleanup
from mpiloc.storage.locations import Location
from mpiloc.storage.synced.layout import hidden_stem

_OWN_NAME = re.compile(
    r"\.(.*\.)?(mpiloc-(lock|journal)(-break)*|(staging|publishing|shuffle|checkpoint|discarded|writers)-\w{12,})"
    r"|_.*\.kept-\d{8}-\d{6}-[0-9a-f]{4}"
    r"|\.Trash",
    re.DOTALL,
)
# A name ends in the host and the process that made it, and in chance.
_MAKER = re.compile(r".*([0-9a-f]{12})([0-9a-f]{6})[0-9a-f]{12}", re.DOTALL)


def hidden_sibling(location: Location, purpose: str) -> Location:
    """A new name in the same directory, which no job takes for input."""
    maker = f"{_host_id()}{os.getpid():06x}"
    return location.parent / f"{hidden_stem(location.name)}{purpose}-{attempts.current()}{maker}{os.urandom(6).hex()}"


def maker_has_ended(name: str) -> bool:
    """Tell whether the process that made a hidden sibling ran on this host, and is gone."""
    maker = _MAKER.fullmatch(name)
    if maker is None or maker[1] != _host_id():
        return False
    try:
        os.kill(int(maker[2], 16), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


@cache
def _host_id() -> str:
    """Containers may share a host's name, and have process ids of their own."""
    kernel = ""
    with suppress(OSError):
        kernel = Path("/proc/sys/kernel/random/boot_id").read_text() + str(Path("/proc/self/ns/pid").readlink())
    return f"{zlib.crc32(socket.gethostname().encode()) & 0xFFFF:04x}{zlib.crc32(kernel.encode()):08x}"


def is_bookkeeping(name: str) -> bool:
    """Tell the names that mpiloc's writers give to their locks, to their unfinished work and to what they keep.

    The trash of an encryption zone counts too, since it likewise stays where it is.
    """
    return bool(_OWN_NAME.fullmatch(name))


@dataclass(frozen=True)
class Staging:
    """A directory that only its user can enter. The process that made it removes it if it ends early."""

    directory: Location
    # Whether it lies in a directory that the last to leave removes.
    shares_parent: bool = False

    @classmethod
    def beside(cls, target: Location, purpose: str = "staging", *, shares_parent: bool = False) -> Self:
        target.fs.makedirs(target.parent.path)
        _remove_earlier_attempts(target.parent)
        staging = cls(hidden_sibling(target, purpose), shares_parent)
        cleanup.register(staging, staging.discard)
        try:
            target.fs.makedirs(staging.directory.path, 0o700)
        except BaseException:
            staging.discard()
            raise
        return staging

    def moved_up(self) -> Self:
        """Move to the directory above. Raise OSError, with nothing changed, if the file system refuses."""
        old = self.directory
        moved = type(self)(old.parent.parent / old.name)
        cleanup.register(moved, moved.discard)
        try:
            old.fs.rename(old.path, moved.directory.path)
        except OSError:
            moved.discard()
            raise
        cleanup.forget(self)
        _remove_earlier_attempts(moved.directory.parent)
        return moved

    def __truediv__(self, name: str) -> Location:
        return self.directory / name

    def remove(self) -> None:
        """Remove the directory once everybody is done with it."""
        self.directory.fs.remove(self.directory.path)
        self._leave()

    def discard(self) -> None:
        """Try to remove the directory, though others may still be adding files to it."""
        with suppress(OSError):
            doomed = hidden_sibling(self.directory, "discarded")
            doomed.fs.rename(self.directory.path, doomed.path)
            doomed.fs.remove(doomed.path)
        self._leave()

    def _leave(self) -> None:
        cleanup.forget(self)
        if self.shares_parent:
            with suppress(OSError):
                self.directory.fs.remove_empty(self.directory.parent.path)


def _remove_earlier_attempts(directory: Location) -> None:
    """Remove what this job left when it was last started, and was killed."""
    if earlier := attempts.earlier():
        leftover = re.compile(rf"\..*\.(staging|shuffle|discarded)-({'|'.join(earlier)})[0-9a-f]{{30}}", re.DOTALL)
        for entry in directory.fs.listdir(directory.path):
            if leftover.fullmatch(entry.name):
                # Another rank may be at it too.
                with suppress(FileNotFoundError):
                    directory.fs.remove(entry.path)
