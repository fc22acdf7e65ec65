"""What a program's name refers to, and what `stat` says of it."""

import errno
import getpass
import grp
import hashlib
import os
import posixpath
import pwd
import re
import stat
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from urllib.parse import urlsplit

from mpiloc.errors import MpilocError
from mpiloc.file.pmpi.posix import descriptors
from mpiloc.file.pmpi.posix.errors import Refusal
from mpiloc.storage import Entry, Location
from mpiloc.storage.hdfs.config import HadoopConfig
from mpiloc.storage.places import same_place
from mpiloc.storage.synced.peers import has_live_peer, writers_lock

_URL = re.compile(r"(hdfs|viewfs):(?://([^/]*))?(/.*)?", re.IGNORECASE | re.DOTALL)
_NOBODY = 65534
# Linux gives out no major number this high.
_FIRST_DEVICE = os.makedev(4000, 0)
_LONGEST_NAME = 255

# The root of each file system that has been named, in its first spelling.
_roots: list[Location] = []


def check_spelling(text: str) -> None:
    """Raise MpilocError for a name such as `hdfs:out.dat`, which is no local file's either."""
    if not _URL.fullmatch(text):
        scheme, _, path = text.partition(":")
        raise MpilocError(f"{text}: HDFS has no working directory; write the whole path, as in {scheme}:///{path}")


def refuse_local_twin(text: str, process: int) -> None:
    """Beside a local directory called `hdfs:`, a shell's `rm -r *` would otherwise empty HDFS."""
    first = text.partition("/")[0]
    if not text.startswith(f"{first}//") and os.path.lexists(f"/proc/{process}/cwd/{first}"):
        raise MpilocError(f"{text} could be on HDFS or in the working directory: remove or rename ./{first}")


@dataclass(frozen=True)
class Name:
    scheme: str
    # None after a bare `hdfs:`, where a host may still follow.
    authority: str | None
    path: str
    # Whether it ends with a slash or a dot.
    needs_directory: bool = False

    @classmethod
    def parse(cls, link: str, text: str) -> "Name":
        """`link` is the stand-in of the directory in which a relative name lies."""
        if directory := descriptors.directory_in(link):
            scheme, authority, parent = directory
        else:
            check_spelling(text)
            match = _URL.fullmatch(text)
            assert match
            scheme = match[1].lower()
            parent = "/"
            text = match[3] or ""
            authority = match[2] or ("" if text else None)
        if any(len(os.fsencode(part)) > _LONGEST_NAME for part in text.split("/")):
            raise Refusal(errno.ENAMETOOLONG)
        first, _, rest = text.lstrip("/").partition("/")
        # `mkdir -p` takes hdfs://host/p one step at a time, and pathlib makes hdfs:/host:port/p of it.
        if not authority and parent == "/" and (":" in first or (authority is None and _is_authority(scheme, first))):
            authority = first
            text = rest
        path = posixpath.normpath(posixpath.join(parent, text.lstrip("/")))
        if path != "/":
            authority = authority or ""
        return cls(scheme, authority, path, text.rpartition("/")[2] in ("", ".", ".."))

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority or ''}{self.path}"

    @cached_property
    def location(self) -> Location:
        location = Location.parse(str(self))
        return _root(location.origin).at(location.path)

    @property
    def parent(self) -> "Name":
        return Name(self.scheme, self.authority, posixpath.dirname(self.path), needs_directory=True)

    @property
    def is_above_mounts(self) -> bool:
        """Such a directory of ViewFs exists only in its table."""
        if self.scheme != "viewfs":
            return False
        mounts = (key.partition(".link.")[2] for key in _config().below("fs.viewfs.mounttable."))
        return self.path == "/" or any(mount.startswith(f"{self.path}/") for mount in mounts)

    def find(self) -> Entry | None:
        """Raise OSError if a file stands where the name needs a directory."""
        if self.is_above_mounts:
            return Entry(self.path, True, 0, permission=0o555)
        entry = self.location.find() or _created_by_mpi_io(self.location)
        if entry is None:
            above = next(filter(None, map(Location.find, self.location.parent.lineage())), None)
            if above and not above.is_directory:
                raise Refusal(errno.ENOTDIR)
        elif self.needs_directory and not entry.is_directory:
            raise Refusal(errno.ENOTDIR)
        return entry

    def entry(self) -> Entry:
        if entry := self.find():
            return entry
        raise Refusal(errno.ENOENT)


def _created_by_mpi_io(location: Location) -> Entry | None:
    """A new file that is open in MPI-IO would appear only at its first sync."""
    if not has_live_peer(location, None):
        return None
    from mpiloc.storage.staged.single import syncing

    with writers_lock(location):
        if has_live_peer(location, None):
            with syncing(location):
                pass
    return location.find()


@cache
def _config() -> HadoopConfig:
    return HadoopConfig()


def _is_authority(scheme: str, word: str) -> bool:
    """Tell a host or a name service in the settings from a directory, which wins if there is one of that name."""
    config = _config()
    known = {urlsplit(config.default_file_system).hostname, *config.get("dfs.nameservices").replace(",", " ").split()}
    known |= {key.partition(".")[0] for key in config.below("fs.viewfs.mounttable.")}
    if word not in known:
        return False
    with suppress(MpilocError):
        return Name(scheme, "", f"/{word}").find() is None
    return True


@cache
def _root(origin: str) -> Location:
    """Two spellings of a file must be one file to `cp`, and share one copy."""
    root = Location(origin, "/")
    for known in _roots:
        with suppress(OSError):
            if same_place(known, root):
                return known
    _roots.append(root)
    return root


def inode_of(path: str) -> int:
    """HDFS's own ids change whenever a file is published."""
    return int.from_bytes(hashlib.blake2b(os.fsencode(path), digest_size=7).digest()) + 1


def status_of(entry: Entry, origin: str, *, links: int = 1) -> tuple[int, ...]:
    """Give the numbers that src/posix/names.c expects."""
    mode = entry.permission | (stat.S_IFDIR if entry.is_directory else stat.S_IFREG)
    device = _FIRST_DEVICE + next((index for index, root in enumerate(_roots) if root.origin == origin), 0)
    return mode, entry.size, entry.modified, device, inode_of(entry.path), *_ids(*entry.owner), links


@cache
def _ids(user: str, group: str) -> tuple[int, int]:
    user_id = group_id = _NOBODY
    with suppress(KeyError):
        is_own = user == (os.environ.get("HADOOP_USER_NAME") or getpass.getuser())
        user_id = os.geteuid() if is_own else pwd.getpwnam(user).pw_uid
    with suppress(KeyError):
        group_id = grp.getgrnam(group).gr_gid
    return user_id, group_id
