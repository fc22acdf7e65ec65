"""The mode, owner, ACLs and extended attributes of a file on a mounted file system."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from mpiloc.storage.lustre.striping import LAYOUT_ATTRIBUTE
from mpiloc.storage.posix import acl as posix_acl
from mpiloc.storage.protocol import Attributes

_NFS4_ACL = "system.nfs4_acl"
# Others belong to one inode, or grant privileges that a write would have dropped.
_CARRIED = ("user.", "security.selinux", _NFS4_ACL)


def read(path: str) -> Attributes:
    status = Path(path).stat()
    names = _attribute_names(path)
    extended = [name for name in names if name.startswith(_CARRIED)]
    # A file's layout is fixed when it is created.
    if stat.S_ISDIR(status.st_mode) and LAYOUT_ATTRIBUTE in names:
        extended.append(LAYOUT_ATTRIBUTE)
    acl: list[tuple[str, int]] = []
    for scope, name in posix_acl.ATTRIBUTES.items():
        if name in names:
            acl += posix_acl.parse(scope, os.getxattr(path, name))
    return Attributes(
        stat.S_IMODE(status.st_mode),
        (str(status.st_uid), str(status.st_gid)),
        acl=tuple(sorted(acl)),
        extended=_readable(path, extended),
    )


def write(path: str, wanted: Attributes) -> None:
    """Raise OSError if the ACL or the mode cannot be set. The rest is set as far as this user may."""
    found = read(path)
    if found == wanted:
        return
    for name, value in set(wanted.extended) - set(found.extended):
        try:
            os.setxattr(path, name, value)
        except OSError:
            if name == _NFS4_ACL:
                raise
    user, group = map(int, wanted.owner)
    if found.owner != wanted.owner:
        with suppress(OSError):
            os.chown(path, -1, group)
        with suppress(OSError):
            os.chown(path, user, -1)
    for scope, name in posix_acl.ATTRIBUTES.items():
        serialized = posix_acl.serialize(scope, wanted.acl, wanted.permission)
        if serialized:
            os.setxattr(path, name, serialized)
        elif posix_acl.serialize(scope, found.acl, found.permission):
            os.removexattr(path, name)
    # Last, since a new owner drops the set-id bits. An NFSv4 ACL sets the mode, and `chmod` would rewrite it.
    if stat.S_IMODE(Path(path).stat().st_mode) != wanted.permission:
        Path(path).chmod(wanted.permission)


def _attribute_names(path: str) -> list[str]:
    if sys.platform != "linux":
        return []
    try:
        return sorted(os.listxattr(path))
    except OSError:
        return []


def _readable(path: str, names: list[str]) -> tuple[tuple[str, bytes], ...]:
    values = []
    for name in names:
        with suppress(OSError):
            values.append((name, os.getxattr(path, name)))
    return tuple(values)
