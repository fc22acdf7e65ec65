"""Asks the caches of a group's hosts what they hold."""

from collections.abc import Sequence

from mpiloc.comm.group import Group
from mpiloc.storage.cache.holders import keys_of, with_holders
from mpiloc.storage.cache.local import Cache
from mpiloc.storage.protocol import StoredFile


def ask_caches(
    group: Group, hosts: Sequence[str], cache: Cache | None, files: Sequence[StoredFile]
) -> list[StoredFile]:
    """Collective. Give rank 0 its files with their holders. The first rank on each host answers for it."""
    keys = group.broadcast(keys_of(files))
    is_first_on_host = hosts.index(group.host) == group.rank
    answers = group.gather(cache.runs_of(keys) if cache and is_first_on_host else [])
    return with_holders(files, {host: runs for host, runs in zip(hosts, answers, strict=False) if runs})
