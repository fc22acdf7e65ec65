"""Reads and sets the layouts of files and directories."""

import ctypes
import os
import sys
import warnings
from functools import cache
from pathlib import Path

from mpiloc.errors import MpilocError, MpilocWarning
from mpiloc.runtime import attempts
from mpiloc.storage.lustre.layouts import Component, parse_layout
from mpiloc.storage.protocol import Stripes, Striping

SUPER_MAGIC = 0x0BD00BD0
LAYOUT_ATTRIBUTE = "lustre.lov"


def is_lustre(path: Path) -> bool:
    # Python's statvfs lacks the file system's type, which is the first word of Linux's struct statfs.
    answer = ctypes.create_string_buffer(256)
    existing = next(at for at in (path, *path.parents) if at.exists())
    asked = sys.platform == "linux" and ctypes.CDLL(None).statfs(os.fsencode(existing), answer) == 0
    return asked and int.from_bytes(answer.raw[:4], "little") == SUPER_MAGIC


def stripes_of(path: str) -> list[Stripes]:
    return [Stripes(each.start, each.end, each.unit) for each in _components_of(path) if each.unit]


def _components_of(path: str) -> list[Component]:
    return parse_layout(_layout_of(path) or b"")


def _layout_of(path: str) -> bytes | None:
    if sys.platform != "linux":
        return None
    try:
        return os.getxattr(path, LAYOUT_ATTRIBUTE)
    except OSError:
        return None


def create_like(path: str, model: str) -> bool:
    """Create an empty file with another's layout. Give False, with nothing made, if that one has none."""
    layout = _layout_of(model)
    if layout is None:
        return False
    # As tar does it: `open` would give the file the default layout at once, and `mknod` gives it none.
    os.mknod(path, 0o666)
    try:
        os.setxattr(path, LAYOUT_ATTRIBUTE, layout)
    except OSError as error:
        warnings.warn(f"the new {model} cannot have the old one's layout: {error.strerror}", MpilocWarning, 2)
    return True


def set_striping(path: str, wanted: Striping) -> None:
    """Create a file with a layout, or give a directory the layout that its new files inherit."""
    wanted.check()
    if not any(wanted):
        return
    if not is_lustre(Path(path)):
        say_that_striping_is_off()
        return
    is_directory = Path(path).is_dir()
    command = ["lfs", "setstripe", *_flags(wanted, path if is_directory else str(Path(path).parent)), path]
    import subprocess

    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise MpilocError(f"cannot stripe {path}: {done.stderr.strip()}")
    # Lustre may keep an earlier layout, or use fewer targets, without a word.
    found = _striping_of_new_file(path) if is_directory else _striping_of(path)
    if any(asked > 0 and asked != given for asked, given in zip(wanted, found, strict=True)):
        warnings.warn(f"Lustre gives new files {found}, and not {wanted}", MpilocWarning, 2)


def _flags(wanted: Striping, directory: str) -> list[str]:
    """For what is not given, `lfs` would take the file system's default and not the directory's."""
    components = _components_of(directory)
    if not components:
        return ["-c", str(wanted.factor), "-S", str(wanted.unit)]
    # The last holds the bulk of a large file.
    inherited = components[-1]
    pool = ["-p", inherited.pool] if inherited.pool else []
    return ["-c", str(wanted.factor or inherited.factor), "-S", str(wanted.unit or inherited.unit), *pool]


def _striping_of(path: str) -> Striping:
    components = _components_of(path)
    return Striping(components[-1].factor, components[-1].unit) if components else Striping()


def _striping_of_new_file(directory: str) -> Striping:
    """A directory keeps whatever it is told."""
    import tempfile

    with tempfile.NamedTemporaryFile(prefix=".layout-", dir=directory) as probe:
        return _striping_of(probe.name)


@cache
def say_that_striping_is_off() -> None:
    if attempts.is_first_rank():
        warnings.warn("this mount is not Lustre, so striping is off", MpilocWarning, 2)
