"""Notes the files and the environment variables that a user's functions read during the map."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from mpiloc.engine.checkpoint.digester import digest
from mpiloc.engine.checkpoint.programs import digest_of_file, is_own
from mpiloc.sizes import MIB

# Every rank of a later run looks at each of them.
MOST_FILES = 1000
# A larger file is known by its size and its times.
LARGEST_HASHED_FILE = 16 * MIB

_FILE = "the file "
_VARIABLE = "the environment variable "
_ENVIRONMENT = "the environment"
# The modules that call a user's functions, which may be a library's.
_CALLERS = ("mpiloc.mapreduce.mapping", "mpiloc.mapreduce.grouping")

_active: list["Observer"] = []


class Observer:
    """`seen` has a fingerprint of each thing as it was when it was first read, by its description.

    If the user `vouches` for what has no fingerprint, nothing counts as `unobservable`.
    """

    def __init__(self, *, vouches: bool) -> None:
        self._vouches = vouches
        self.seen: dict[str, str] = {}
        # Something that was read and has no fingerprint.
        self._missed: str | None = None
        self._files = 0

    @property
    def unobservable(self) -> str | None:
        return None if self._vouches else self._missed

    @contextmanager
    def watching(self) -> Iterator[None]:
        _install_audit_hook()
        plain_class = os.environ.__class__
        # Reading a variable raises no audit event, and modules hold on to this very object.
        os.environ.__class__ = _ObservedEnvironment
        _active.append(self)
        try:
            yield
        finally:
            _active.remove(self)
            os.environ.__class__ = plain_class

    def note(self, thing: str) -> None:
        if thing in self.seen or not _is_for_users_code(sys._getframe(1)):
            return
        self._files += thing.startswith(_FILE)
        if thing.startswith(_FILE) and self._files > MOST_FILES:
            self._missed = f"more than {MOST_FILES} files"
        elif (found := fingerprint(thing)) is None:
            self._missed = f"{thing}, which is no regular file"
        else:
            self.seen[thing] = found


def first_changed(seen: Iterable[tuple[str, str]]) -> str | None:
    return next((thing for thing, known in seen if fingerprint(thing) != known), None)


def fingerprint(thing: str) -> str | None:
    """A variable's value may be a secret, so only its digest is kept."""
    if thing.startswith(_FILE):
        return fingerprint_of_file(Path(thing.removeprefix(_FILE)))
    if thing.startswith(_VARIABLE):
        return digest(os.environ.get(thing.removeprefix(_VARIABLE)))
    return digest(sorted(os.environ.items()))


def fingerprint_of_file(path: Path) -> str | None:
    """Give None for a pipe, a device or a directory."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            return None
        if status.st_size <= LARGEST_HASHED_FILE:
            return digest_of_file(path)
    except OSError as error:
        return type(error).__name__
    return digest([status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns])


def _is_for_users_code(caller: FrameType) -> bool:
    """Whether the nearest caller that is no library is the user's code, and not the engine or an import."""
    frame = caller.f_back
    while frame:
        module = frame.f_globals.get("__name__") or ""
        if module in _CALLERS or is_own(module):
            return True
        if module.startswith(("mpiloc.", "importlib.", "_frozen_importlib", "linecache")):
            return False
        frame = frame.f_back
    return False


class _ObservedEnvironment(os._Environ):  # type: ignore[type-arg]
    def __getitem__(self, name: str) -> Any:
        for observer in _active:
            observer.note(f"{_VARIABLE}{name}")
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[Any]:
        for observer in _active:
            observer.note(_ENVIRONMENT)
        return super().__iter__()


@cache
def _install_audit_hook() -> None:
    """Python cannot remove a hook, so there is one for all jobs."""

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open":
            return
        path, _, flags = arguments
        if not isinstance(path, int) and not flags & os.O_WRONLY:
            for observer in _active:
                observer.note(f"{_FILE}{os.fsdecode(path)}")

    sys.addaudithook(on_event)
