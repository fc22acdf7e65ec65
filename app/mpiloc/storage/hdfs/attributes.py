"""What a file or a directory of HDFS has besides its content. Where WebHDFS is closed, only the mode, owner and ACL."""

from collections.abc import Iterator
from contextlib import contextmanager

from mpiloc.storage.hdfs.client import Client
from mpiloc.storage.hdfs.failures import NameNodeUnreachable
from mpiloc.storage.hdfs.web import WebHdfs
from mpiloc.storage.protocol import Attributes

_ERASURE_CODING = "erasure coding"
_STORAGE = "storage"
# The policy that turns erasure coding off, below a directory that has it.
_REPLICATION = "replication"


def read(client: Client, web: WebHdfs, path: str) -> Attributes:
    entry = client.stat(path)
    policies = {}
    extended: dict[str, bytes] = {}
    with _as_far_as_allowed():
        if entry.is_directory:
            policies[_ERASURE_CODING] = web.status(path).get("ecPolicy", _REPLICATION)
        policies[_STORAGE] = web.storage_policy(path)
    with _as_far_as_allowed():
        extended = {name: value for name, value in web.extended_attributes(path).items() if name.startswith("user.")}
    return Attributes(
        entry.permission, entry.owner, client.acl(path), tuple(sorted(extended.items())), tuple(policies.items())
    )


def write(client: Client, web: WebHdfs, path: str, wanted: Attributes) -> None:
    """Raise OSError if the ACL or the mode cannot be set. The rest is set as far as this user may."""
    found = read(client, web, path)
    for kind, name in set(wanted.policies) - set(found.policies):
        with _as_far_as_allowed():
            (web.set_erasure_coding if kind == _ERASURE_CODING else web.set_storage_policy)(path, name)
    for name, value in set(wanted.extended) - set(found.extended):
        with _as_far_as_allowed():
            web.set_extended_attribute(path, name, value)
    if found.acl != wanted.acl:
        client.set_acl(path, wanted.acl)
    if found.acl != wanted.acl or found.permission != wanted.permission:
        client.set_permission(path, wanted.permission)
    if found.owner != wanted.owner:
        user, group = wanted.owner
        with _as_far_as_allowed():
            client.set_owner(path, None, group)
        with _as_far_as_allowed():
            client.set_owner(path, user, None)


def is_pinned(web: WebHdfs, path: str) -> bool:
    """What WebHDFS does not tell may be there."""
    with _as_far_as_allowed():
        return bool(web.status(path).get("snapshotEnabled")) or web.has_quota(path)
    return True


@contextmanager
def _as_far_as_allowed() -> Iterator[None]:
    try:
        yield
    except NameNodeUnreachable:
        raise
    except OSError:
        pass
