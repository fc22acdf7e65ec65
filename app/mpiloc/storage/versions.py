"""Tells the version of a file that was located from a later one. A file that has only grown is the same version."""

import errno
import zlib
from collections.abc import Callable
from typing import NamedTuple

from mpiloc.sizes import KIB

SAMPLE_BYTES = 4 * KIB


class Version(NamedTuple):
    """While a file has this stamp, it is unchanged. After that, its fingerprint must be the same up to the old size."""

    stamp: tuple[int, int, int] = (0, 0, 0)
    fingerprint: int | None = None
    # Whether the fingerprint is of HDFS's block ids, and not of `sample`.
    of_blocks: bool = False
    # On a mounted file system: where and when, in nanoseconds, the file was located.
    host: str = ""
    time: int = 0
    # There too: when its inode last changed, which no program can set back.
    inode_time: int = 0
    # What differs for any other bytes that the path has had or will have. Without it, the file is not cached.
    content_id: str = ""
    # Until then, by the locator's clock, a write might leave that id as it is.
    trusted_from: int = 0
    # The name under which it is cached, where a file has several.
    real_url: str = ""


def sample(read: Callable[[int, int], bytes], size: int) -> int:
    """A checksum of the start, the middle and the end of `size` bytes. `read` takes an offset and a length."""
    if not size:
        return 0
    length = min(size, SAMPLE_BYTES)
    checksum = 0
    for offset in sorted({0, (size - length) // 2, size - length}):
        checksum = zlib.crc32(read(offset, length), checksum)
    return checksum


def changed(url: str) -> OSError:
    return OSError(errno.ESTALE, "The file was replaced, rewritten or removed while it was being read", url)
