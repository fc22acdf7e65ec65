"""The back end of each scheme. It is loaded when a path first names it."""

import posixpath
import re
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, NamedTuple

from mpiloc.errors import MpilocError
from mpiloc.storage.protocol import ReadableFileSystem

# What stands between `//` and the path. A name, such as a bucket's, needs no path after it.
Authority = Literal["none", "host", "name"]


class BackEnd(NamedTuple):
    """Its class takes an origin, such as `hdfs://host:port`. A writable one is a `FileSystem`."""

    class_name: str
    authority: Authority
    is_writable: bool


class Alias(NamedTuple):
    """Its function takes an authority and a path, and gives the URL or the local path that they stand for."""

    function_name: str
    authority: Authority


# The empty scheme is that of what the operating system has mounted.
BACK_ENDS = {
    "": BackEnd("posix.filesystem.PosixFileSystem", "none", is_writable=True),
    "hdfs": BackEnd("hdfs.filesystem.Hdfs", "host", is_writable=True),
    "s3": BackEnd("s3.filesystem.S3", "name", is_writable=False),
}
ALIASES = {
    "file": Alias("posix.mounts.local_path", "none"),
    "lustre": Alias("lustre.root.mounted_path", "none"),
    "viewfs": Alias("hdfs.mounts.mounted_url", "name"),
}
SCHEMES = sorted(filter(None, BACK_ENDS | ALIASES))

# Not a URL parser's work: as in Hadoop, `%`, `?` and `#` are characters of the name.
_URL = re.compile(r"([a-z][a-z0-9+.-]*)://([^/]*)(.*)", re.IGNORECASE | re.DOTALL)
# pathlib and Hadoop both write hdfs:///p with one slash.
_WITH_ONE_SLASH = re.compile(rf"^({'|'.join(SCHEMES)}):/(?!/)", re.IGNORECASE)


def resolve(url: str) -> tuple[str, str]:
    """Give the origin and the absolute path. Raise MpilocError for a URL that no back end takes."""
    match = _URL.fullmatch(_WITH_ONE_SLASH.sub(r"\1:///", url))
    if match is None:
        return "", str(Path(url).absolute())
    scheme = match[1].lower()
    authority = match[2]
    path = match[3]
    if scheme not in SCHEMES:
        known = ", ".join(f"{name}://" for name in SCHEMES)
        raise MpilocError(f"{url}: {scheme}:// is not supported; use {known} or a local path")
    entry = ALIASES.get(scheme) or BACK_ENDS[scheme]
    is_stray_host = entry.authority == "none" and authority not in ("", "localhost")
    if is_stray_host or not (path or entry.authority == "name"):
        raise MpilocError(
            f"{url}: what follows {scheme}:// is a host, not a path; did you mean {scheme}:///{authority}{path}?"
        )
    if isinstance(entry, Alias):
        return resolve(_load(entry.function_name)(authority, path))
    return f"{scheme}://{authority}", normalised(path)


def has_scheme(name: str) -> bool:
    """Tell a name that begins with one of these schemes from one with a prefix of ROMIO's, such as `ufs:`."""
    return name.lower().startswith(tuple(f"{scheme}:/" for scheme in SCHEMES))


def scheme_of(origin: str) -> str:
    return origin.partition(":")[0]


@cache
def back_end(origin: str) -> ReadableFileSystem:
    made: ReadableFileSystem = _load(BACK_ENDS[scheme_of(origin)].class_name)(origin)
    return made


def normalised(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


def _load(name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(f"mpiloc.storage.{module}"), attribute)
