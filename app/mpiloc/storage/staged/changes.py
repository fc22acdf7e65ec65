"""One process's part in a sync: it puts what it holds into the journal, as data files."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

import numpy as np

from mpiloc.kernels.extents import Extents
from mpiloc.kernels.store import LocalStore, OwnedRange
from mpiloc.runtime.threads import in_thread
from mpiloc.sizes import MIB
from mpiloc.storage.locations import Location
from mpiloc.storage.protocol import Writer
from mpiloc.storage.staged.target import Target
from mpiloc.storage.staged.writer import StagedWriter
from mpiloc.storage.synced import pieces
from mpiloc.storage.synced.access import FILE_PERMISSION
from mpiloc.storage.synced.layout import data_file
from mpiloc.storage.synced.pieces import Pieces


def store_changes(target: Target, writer: StagedWriter, owners: Iterable[OwnedRange], journal: Location) -> Pieces:
    """Give the pieces that have been written to these owners. They count once a record lists them."""
    held = in_thread(lambda: _store_held(target, writer.store, owners, journal))
    try:
        streamed = _move_parts(writer, journal)
    finally:
        held.exception()
    return pieces.overlaid(streamed, held.result())


def new_data_file(journal: Location) -> tuple[int, Location]:
    source = 1 + secrets.randbits(62)
    return source, journal.at(data_file(journal.path, source))


def _move_parts(writer: StagedWriter, journal: Location) -> Pieces:
    writer.finish_part()
    sources: dict[int, int] = {}
    rows = []
    for start, end, number in writer.store.streamed():
        part = writer.parts[number]
        if number not in sources:
            sources[number], file = new_data_file(journal)
            file.fs.flush(part.file.path)
            file.fs.set_permission(part.file.path, FILE_PERMISSION)
            file.fs.rename(part.file.path, file.path)
        rows.append((start, end, sources[number], part.start))
    return pieces.table(rows)


def _store_held(target: Target, store: LocalStore, owners: Iterable[OwnedRange], journal: Location) -> Pieces:
    """Pack the bytes that wait on local disk into one data file."""
    source, file = new_data_file(journal)
    runs = []
    with ExitStack() as stack:
        stream: Writer | None = None
        for extents, packed in _held_bytes(store, owners):
            stream = stream or stack.enter_context(target.create(file))
            stream.write(packed)
            runs.append(extents)
    if not runs:
        return pieces.table()
    file.fs.flush(file.path)
    file.fs.set_permission(file.path, FILE_PERMISSION)
    whole = Extents.joined(runs)
    origins = whole.ends - whole.lengths.cumsum()
    return np.column_stack((whole.offsets, whole.ends, np.full_like(origins, source), origins))


def _held_bytes(store: LocalStore, owners: Iterable[OwnedRange]) -> Iterator[tuple[Extents, memoryview]]:
    for owner in owners:
        for offset in range(owner.start, owner.end, MIB):
            extents = store.written(offset, min(MIB, owner.end - offset))
            if len(extents.offsets):
                first = int(extents.offsets[0])
                packed = memoryview(bytearray(extents.total))
                extents.moved(-first).gather(store.copy(first, int(extents.ends[-1]) - first), packed)
                yield extents, packed
