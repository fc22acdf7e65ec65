"""The nodes' clients of the parallel file system."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from deploy.testbed import Testbed, execute

MOUNT = "/pfs"

# As the kernel passes them to MooseFS's client, which also counts reads, writes, flushes and releases.
_METADATA_OPERATIONS = {
    *("access", "create", "getattr", "getxattr", "link", "listxattr", "lookup", "mkdir", "mknod", "open", "opendir"),
    *("readdir", "readlink", "rename", "rmdir", "setattr", "setxattr", "statfs", "unlink"),
}


@contextmanager
def counting_operations(testbed: Testbed) -> Iterator[Counter[str]]:
    """Give a counter that has, after the block, how many of each metadata operation the nodes have made in it."""
    before = _operations_so_far(testbed)
    made = Counter[str]()
    yield made
    # Reading the counts takes a lookup and an open on each node.
    nodes = len(testbed.nodes())
    made += _operations_so_far(testbed) - before - Counter(lookup=nodes, open=nodes)


def _operations_so_far(testbed: Testbed) -> Counter[str]:
    counts = Counter[str]()
    for node in testbed.nodes().values():
        stats = execute(node, "cat", f"{MOUNT}/.stats")
        for name, count in re.findall(r"^fuse_ops\.(\w+): (\d+)", stats, re.MULTILINE):
            if name in _METADATA_OPERATIONS:
                counts[name] += int(count)
    return counts


def drop_client_pages(testbed: Testbed, path: str) -> None:
    """Take the files below a path out of the nodes' page caches, and leave all else there."""
    drop = ["dd", "if={}", "iflag=nocache", "count=0", "status=none"]
    for node in testbed.nodes().values():
        execute(node, "find", path, "-type", "f", "-exec", *drop, ";")
