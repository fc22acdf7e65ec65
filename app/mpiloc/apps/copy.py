"""Copies files between file systems, on all ranks at once."""

import itertools
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

from mpi4py import MPI

from mpiloc.comm.failure import check_launcher, supervised
from mpiloc.comm.group import Group
from mpiloc.errors import MpilocError
from mpiloc.mapreduce.progress import Display, Meter
from mpiloc.storage import HostNames, Location, StoredFile
from mpiloc.storage.listing import walk
from mpiloc.storage.locations import read_range
from mpiloc.storage.protocol import BLOCK_SIZE_UNIT

# HDFS's client often sleeps half a second in a close, so a rank goes on to its next pieces meanwhile.
CLOSES_AT_ONCE = 8


class _Copy(NamedTuple):
    source: StoredFile
    target: Location
    # Each becomes a file of its own, which HDFS then joins without copying.
    pieces: list[tuple[int, int]]


def copy_in_parallel(
    source: str, target: str, *, replication: int | None = None, block_size: int | None = None
) -> None:
    """Each file appears whole, in place of any that was there. Collective.

    HDFS puts a block's first replica on its writer's node, so ranks that take turns spread the blocks evenly.
    """
    check_launcher()
    group = Group(MPI.COMM_WORLD)
    hosts = group.allgather(group.host)
    staging, copies = group.from_root(
        lambda: _prepare(
            Location.parse(source), Location.parse(target), target.endswith("/"), HostNames(hosts), block_size
        )
    )
    fs, display = staging.fs, Display(sum(copy.source.size for copy in copies), "copy")
    pieces = [(number, copy, *piece) for number, copy in enumerate(copies) for piece in copy.pieces]
    with (
        ThreadPoolExecutor(CLOSES_AT_ONCE) as closer,
        supervised(group, hosts, staging.discard, progress=display.update) as service,
    ):
        meter, done, closes = Meter(service, enabled=True), 0, deque[Future[None]]()
        for number, copy, start, end in pieces[group.rank :: group.size]:
            with ExitStack() as stack:
                path = f"{staging.path}/{number}-{start}"
                part = stack.enter_context(fs.create(path, replication=replication, block_size=block_size))
                for data in read_range(copy.source, start, end, group.host):
                    part.write(data)
                    meter.update("copy", done := done + len(data))
                closes.append(closer.submit(stack.pop_all().close))
            while closes and (closes[0].done() or len(closes) == CLOSES_AT_ONCE):
                closes.popleft().result()
        for close in closes:
            close.result()
        group.barrier()
        for number, copy in itertools.islice(enumerate(copies), group.rank, None, group.size):
            first, *rest = (f"{staging.path}/{number}-{start}" for start, _ in copy.pieces)
            fs.concat(first, rest)
            fs.rename(first, copy.target.path, replace=True)
        group.barrier()
        if group.rank == 0:
            fs.remove(staging.path)
    display.close()
    group.close()


def _prepare(
    source: Location, target: Location, is_into: bool, hosts: HostNames, block_size: int | None
) -> tuple[Location, list[_Copy]]:
    if block_size is not None and (block_size == 0 or block_size % BLOCK_SIZE_UNIT):
        raise MpilocError(f"a block size must be a multiple of {BLOCK_SIZE_UNIT} bytes, and {block_size} is not")
    top, existing = source.fs.stat(source.path), target.find()
    if (is_into or (existing and existing.is_directory)) and not top.is_directory:
        target /= source.name
    if source.canonical().contains(target.canonical()):
        raise MpilocError(f"cannot copy {source} onto itself, or into itself")
    files = []
    target.fs.makedirs(target.parent.path)
    for entry in [top, *walk(source)] if top.is_directory else [top]:
        destination = target if entry is top else target / "/".join(source.parts_to(Location("", entry.path)))
        if entry.is_directory:
            target.fs.makedirs(destination.path)
        else:
            files.append((source.fs.locate(entry, hosts), destination))
    staging = (target / "copy" if top.is_directory else target).hidden_sibling("staging")
    target.fs.makedirs(staging.path)
    step = block_size or _default_block_size(staging) if target.is_hdfs else None
    return staging, [_Copy(file, destination, _ranges(file.size, step)) for file, destination in files]


def _default_block_size(directory: Location) -> int:
    probe = directory / "probe"
    with probe.fs.create(probe.path):
        return probe.fs.stat(probe.path).block_size


def _ranges(size: int, step: int | None) -> list[tuple[int, int]]:
    return [(start, min(size, start + step)) for start in range(0, size, step)] if step and size else [(0, size)]
