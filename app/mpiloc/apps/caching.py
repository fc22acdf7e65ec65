"""`mpiloc cache`. Each function is collective, and gives all the ranks the lines to print."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import NamedTuple, TypeVar

from mpi4py import MPI

from mpiloc.comm.failure import check_launcher, supervised
from mpiloc.comm.group import Group
from mpiloc.engine.report.progress import Display, Meter
from mpiloc.errors import MpilocError, MpilocWarning
from mpiloc.placement.loading import plan_load
from mpiloc.placement.splits import Split
from mpiloc.sizes import format_size
from mpiloc.storage import HostNames, Location, ReadCount, StoredFile
from mpiloc.storage.cache.entries import BLOCK_BYTES
from mpiloc.storage.cache.holders import keys_of
from mpiloc.storage.cache.local import Cache
from mpiloc.storage.cache.reader import open_through
from mpiloc.storage.cache.settings import CacheSettings
from mpiloc.storage.globs import is_glob
from mpiloc.storage.listing import find_entries, locate_all

T = TypeVar("T")


class _Share(NamedTuple):
    splits: list[tuple[StoredFile, Split]]
    # Of all the ranks.
    total_bytes: int


def load(paths: Sequence[str], settings: CacheSettings, replication: int) -> list[str]:
    """Raise OSError or MpilocError for a path that cannot be read. What does not fit is a warning."""
    check_launcher()
    with closing(Group(MPI.COMM_WORLD)) as group:
        cache = Cache(settings)
        hosts = group.allgather(group.host)
        files: list[StoredFile] = []
        with group.sharing_errors():
            if group.rank == 0:
                files = _cacheable_files(paths, hosts, replication)
        keys = group.broadcast(keys_of(files))
        # So that none of these files makes way for another.
        if hosts.index(group.host) == group.rank:
            cache.runs_of(keys)
        share = group.scatter(_shares(files, hosts, replication))
        with (
            closing(Display(share.total_bytes, "load")) as display,
            supervised(group, hosts, lambda: None, progress=display.update) as service,
        ):
            count = _read(share, cache, group.host, Meter(service, enabled=True))
            everyone = group.allgather((count, cache.refused_bytes))
    refused = sum(refused for _, refused in everyone)
    held = sum(count.cached for count, _ in everyone)
    if refused and group.rank == 0:
        warnings.warn(f"the caches had no room for {format_size(refused)}", MpilocWarning, 2)
    loaded = format_size(share.total_bytes - refused)
    return [f"{len(set(hosts))} hosts hold {loaded}, of which they had {format_size(held)} already"]


def _cacheable_files(paths: Sequence[str], hosts: Sequence[str], replication: int) -> list[StoredFile]:
    if replication > len(set(hosts)):
        raise MpilocError(f"--replication {replication} needs as many hosts, and the ranks have {len(set(hosts))}")
    names = HostNames(hosts)
    files = {file.url: file for path in paths for file in locate_all(Location.parse(path), names)[1]}
    if left_out := [url for url, file in files.items() if not file.version.content_id]:
        problem = f"{len(left_out)} files, such as {left_out[0]}, are encrypted, unfinished or of no certain version"
        warnings.warn(f"{problem}, and are not cached", MpilocWarning, 2)
    return [file for file in files.values() if file.version.content_id]


def _shares(files: Sequence[StoredFile], hosts: Sequence[str], replication: int) -> list[_Share]:
    sizes = [file.size for file in files]
    total = replication * sum(sizes)
    return [
        _Share([(files[split.file].around([(split.offset, split.end)]), split) for split in splits], total)
        for splits in plan_load(sizes, hosts, replication)
    ]


def _read(share: _Share, cache: Cache, host: str, meter: Meter) -> ReadCount:
    block = memoryview(bytearray(BLOCK_BYTES))
    count = ReadCount()
    for file, split in share.splits:
        with closing(open_through(cache, file, host)) as reader:
            for offset in range(split.offset, split.end, BLOCK_BYTES):
                count = count.plus(reader.read_into(offset, block, split.end))
                meter.update("load", count.total)
    return count


def list_contents(settings: CacheSettings) -> list[str]:
    """Give a line for each file, with its bytes and its hosts, and then one for each host."""

    def look(cache: Cache) -> tuple[dict[str, int], tuple[int, int]]:
        return {url: size for _, url, size in cache.contents() if url and size}, cache.used_and_limit()

    answers = _on_each_host(settings, look)
    sizes = Counter[str]()
    holders = Counter[str]()
    for files, _ in answers.values():
        sizes.update(files)
        holders.update(files.keys())
    lines = [f"{format_size(sizes[url]):>10} on {holders[url]} of {len(answers)} hosts  {url}" for url in sorted(sizes)]
    for host, (_, (used, limit)) in answers.items():
        lines.append(f"{host} uses {format_size(used)} of {format_size(limit)}")
    return lines


def drop(paths: Sequence[str], settings: CacheSettings) -> list[str]:
    """Without paths, everything. A path need not exist any more, but a glob is matched against what does."""
    with closing(Group(MPI.COMM_WORLD)) as group:
        tops = group.from_root(lambda: {url for path in paths for url in _urls_of(Location.parse(path))})

    def remove(cache: Cache) -> int:
        dropped = 0
        for entry, url, size in cache.contents():
            if not paths or (url and not tops.isdisjoint(map(str, Location.parse(url).lineage()))):
                cache.remove(entry)
                dropped += size
        return dropped

    answers = _on_each_host(settings, remove)
    return [f"dropped {format_size(sum(answers.values()))} from {len(answers)} hosts"]


def _urls_of(location: Location) -> list[str]:
    matches = find_entries(location) if is_glob(location.path) else []
    places = [location, *(location.at(entry.path) for entry in matches)]
    return [str(each) for place in places for each in (place.canonical(), place.parent.canonical() / place.name)]


def _on_each_host(settings: CacheSettings, action: Callable[[Cache], T]) -> dict[str, T]:
    check_launcher()
    with closing(Group(MPI.COMM_WORLD)) as group:
        hosts = group.allgather(group.host)
        own: dict[str, T] = {}
        with group.sharing_errors():
            if hosts.index(group.host) == group.rank:
                own[group.host] = action(Cache(settings))
        return {host: answer for answers in group.allgather(own) for host, answer in answers.items()}
