"""Which mounts are served over the network."""

import ctypes
import os
from functools import cache
from pathlib import Path

from mpiloc.storage.posix.clock import await_late_time

_NETWORK_TYPES = {
    *("9p", "afs", "beegfs", "ceph", "cifs", "dvs", "glusterfs", "gpfs", "lustre", "nfs", "nfs4"),
    *("panfs", "pvfs2", "smb3", "wekafs"),
}
# MooseFS, DAOS, JuiceFS and many more are FUSE's, so the few local ones are named instead.
_LOCAL_FUSE_TYPES = {
    *("fuseblk", "fuse.bindfs", "fuse.fuse-overlayfs", "fuse.fuse2fs", "fuse.gocryptfs", "fuse.mergerfs"),
    *("fuse.squashfuse", "fuse.squashfuse_ll"),
}
# From Linux's fcntl.h and stat.h.
AT_FDCWD = -100
_AT_STATX_FORCE_SYNC = 0x2000
_STATX_BASIC_STATS = 0x7FF
_STATX_BYTES = 256


def local_path(authority: str, path: str) -> str:
    """Give the path of a `file:` URL."""
    return "/" + path.lstrip("/")


@cache
def is_network(device: int) -> bool:
    """Only Linux tells."""
    table = Path("/proc/self/mountinfo")
    numbers = b"%d:%d" % (os.major(device), os.minor(device))
    mounts = table.read_bytes().splitlines() if table.exists() else []
    for line in mounts:
        fields = line.split(b" ")
        if fields[2] == numbers:
            kind = os.fsdecode(fields[fields.index(b"-", 6) + 1])
            return kind in _NETWORK_TYPES or (kind.startswith("fuse") and kind not in _LOCAL_FUSE_TYPES)
    return False


def revalidated_status(path: str) -> os.stat_result:
    """Give the status that a file keeps until it is written again."""
    status = _servers_status(path)
    if is_network(status.st_dev) and await_late_time(status.st_ctime_ns):
        return _servers_status(path)
    return status


def _servers_status(path: str) -> os.stat_result:
    """As `stat`, but never from the attributes that a network file system's client has cached."""
    status = Path(path).stat()
    if not is_network(status.st_dev):
        return status
    if statx := libc_function("statx"):
        answer = ctypes.create_string_buffer(_STATX_BYTES)
        statx(AT_FDCWD, os.fsencode(path), _AT_STATX_FORCE_SYNC, _STATX_BASIC_STATS, answer)
    else:
        # Before glibc 2.28. On NFS an open does the same.
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    return Path(path).stat()


@cache
def libc_function(name: str) -> "ctypes._NamedFuncPointer | None":
    return getattr(ctypes.CDLL(None), name, None)
