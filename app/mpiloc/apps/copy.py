"""Copies files between file systems, on all ranks at once."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import NamedTuple

from mpi4py import MPI

from mpiloc.comm.failure import check_launcher, supervised
from mpiloc.comm.group import Group
from mpiloc.engine.report.progress import Display, Meter
from mpiloc.errors import MpilocError
from mpiloc.runtime import cleanup
from mpiloc.storage import Entry, HostNames, Location, StoredFile
from mpiloc.storage.commit import StagedTree
from mpiloc.storage.commit.trees import is_marker
from mpiloc.storage.listing import locate_all, walk
from mpiloc.storage.locations import read_range
from mpiloc.storage.places import Inputs, holds
from mpiloc.storage.protocol import BLOCK_SIZE_UNIT

# HDFS's client often sleeps half a second in a close, so a rank goes on to its next pieces meanwhile.
CLOSES_AT_ONCE = 8


class _Piece(NamedTuple):
    """A range of a source. It becomes a file of its own, which HDFS then joins to the others without copying."""

    start: int
    end: int
    path: str


class _Copy(NamedTuple):
    name: str
    source: StoredFile
    # The first piece, to which the others are joined.
    staged: Location
    pieces: list[_Piece]
    old_file: str | None


def copy_in_parallel(
    source: str,
    target: str,
    *,
    replication: int | None = None,
    block_size: int | None = None,
    also_read: Sequence[str] = (),
) -> None:
    """Each file appears whole, in place of any that was there, and so does a new directory. Collective.

    HDFS puts a block's first replica on its writer's node, so ranks that take turns spread the blocks evenly.
    """
    check_launcher()
    with cleanup.termination.raising(), closing(Group(MPI.COMM_WORLD)) as group:
        hosts = group.allgather(group.host)
        tree, copies = group.from_root(lambda: _prepare(source, target, HostNames(hosts), block_size, also_read))
        with (
            closing(Display(sum(copy.source.size for copy in copies), "copy")) as display,
            supervised(group, hosts, tree.discard, progress=display.update) as service,
        ):
            meter = Meter(service, enabled=True)
            for are_markers in (False, True):
                chosen = [copy for copy in copies if is_marker(copy.name) == are_markers]
                _write_pieces(group, chosen, meter, replication, block_size)
                group.barrier()
                for copy in chosen[group.rank :: group.size]:
                    copy.staged.fs.concat(copy.staged.path, [piece.path for piece in copy.pieces[1:]])
                group.barrier()
            if group.rank == 0:
                tree.publish()


def _write_pieces(
    group: Group, copies: Sequence[_Copy], meter: Meter, replication: int | None, block_size: int | None
) -> None:
    pieces = [(copy, piece) for copy in copies for piece in copy.pieces]
    closer = ThreadPoolExecutor(CLOSES_AT_ONCE)
    closes = deque[Future[None]]()
    done = 0
    for copy, (start, end, path) in pieces[group.rank :: group.size]:
        with ExitStack() as stack:
            # No other host could flush what this one has cached.
            creating = copy.staged.fs.create(
                path, replication=replication, block_size=block_size, like=copy.old_file, durable=True
            )
            part = stack.enter_context(creating)
            for data in read_range(copy.source, start, end, group.host):
                part.write(data)
                meter.update("copy", done := done + len(data))
            closes.append(closer.submit(stack.pop_all().close))
        while closes and (closes[0].done() or len(closes) == CLOSES_AT_ONCE):
            closes.popleft().result()
    for close in closes:
        close.result()
    # Not a `with` block, in which a failure would wait for the other closes.
    closer.shutdown()


def _prepare(
    source_url: str, url: str, hosts: HostNames, block_size: int | None, also_read: Sequence[str]
) -> tuple[StagedTree, list[_Copy]]:
    if block_size is not None and (block_size == 0 or block_size % BLOCK_SIZE_UNIT):
        raise MpilocError(f"a block size must be a multiple of {BLOCK_SIZE_UNIT} bytes, and {block_size} is not")
    source = Location.parse(source_url)
    target = Location.parse(url)
    target.check_writable()
    top = source.readable.stat(source.path)
    existing = target.find()
    if (url.endswith("/") or (existing and existing.is_directory)) and not top.is_directory:
        target /= source.name
    if holds(source, target):
        raise MpilocError(f"cannot copy {source} onto itself, or into itself")
    entries, files = locate_all(source, hosts, _with_all_below)
    names = {entry.path.removeprefix(source.path).lstrip("/"): entry.is_directory for entry in entries}
    tree = StagedTree.begin(target.canonical(), names)
    try:
        inputs = Inputs([*(source.at(entry.path) for entry in entries), *map(Location.parse, also_read)])
        for claim in tree.claims.values():
            if claim.old:
                inputs.refuse_to_replace(claim.target)
        file_names = [name for name, is_directory in names.items() if not is_directory]
        step = None
        if target.fs.concats_blocks and file_names:
            step = block_size or _default_block_size(tree.staged_files[file_names[0]].parent / "probe")
    except BaseException:
        tree.discard()
        raise
    return tree, [
        _Copy(
            name,
            file,
            tree.staged_files[name],
            _pieces(file.size, step, tree.staged_files[name].path),
            tree.old_file(name),
        )
        for name, file in zip(file_names, files, strict=True)
    ]


def _with_all_below(location: Location) -> list[Entry]:
    top = location.readable.stat(location.path)
    return [top, *walk(location)] if top.is_directory else [top]


def _default_block_size(probe: Location) -> int:
    with probe.fs.create(probe.path):
        return probe.fs.stat(probe.path).block_size


def _pieces(size: int, step: int | None, path: str) -> list[_Piece]:
    if not (step and size):
        return [_Piece(0, size, path)]
    return [
        _Piece(start, min(size, start + step), f"{path}-{start}" if start else path) for start in range(0, size, step)
    ]
