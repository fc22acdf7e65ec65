"""A staged file that all the ranks write and read.

Every byte has one owner: the rank whose store holds it. The first writer of a range names its owner, in rank 0's store,
and that stands until the file is cut. A write has reached the owner when it returns, and a read asks the owner. So
whatever orders two accesses, a barrier or any message, also orders their effects, as on a POSIX file.
"""

import os
import resource
from contextlib import AbstractContextManager, ExitStack, suppress

import numpy as np

from mpiloc.comm.group import Group
from mpiloc.errors import ConflictError
from mpiloc.file.write.assembly import assemble
from mpiloc.file.write.syncing import Syncing, leave_if_in_use
from mpiloc.kernels.extents import Extents
from mpiloc.kernels.store import LARGEST_OFFSET, OwnedRange, RemoteStore, Store
from mpiloc.sizes import MIB
from mpiloc.storage.staged import StagedReader, StagedWriter, Target

# Short writes claim whole cells, so that the list of owners grows with the file's size and not with their number.
CELL_BYTES = 1 * MIB
# Interleaved writes get their owners in turns of whole blocks, and of up to so many bytes if blocks are small.
STRIPE_BYTES = 8 * MIB
MESSAGE_BYTES = 4 * MIB


class SharedStagedFile:
    """A `GroupWriter`. Failures are OSErrors."""

    def __init__(self, target: Target, group: Group, hosts: list[str], buffer_size: int, *, readable: bool) -> None:
        self._target = target
        self._group = group
        self._hosts = hosts
        self._cell = min(CELL_BYTES, target.block_size)
        self._stripe = target.block_size * min(8, -(-STRIPE_BYTES // target.block_size))
        # `_untouched` is as far as this rank knows.
        self._size = self._kept = self._untouched = target.old_size
        self._written_end = 0
        self._own = OwnedRange(0, 0, group.rank)
        self._syncing = Syncing(group, hosts)
        self._has_synced = False
        with ExitStack() as stack:
            with group.sharing_errors():
                self._writer = StagedWriter(target, group.rank, readable=readable, shortest_part=buffer_size)
                stack.callback(self._writer.close)
            self._local = self._writer.store
            self._stores = self._connect(stack) if group.size > 1 else [self._local]
            self.release = stack.pop_all().close

    @property
    def has_journal(self) -> bool:
        return bool(self._target.old and self._target.old.synced)

    def write(self, offset: int, data: memoryview) -> None:
        end = offset + len(data)
        self._untouched = min(self._untouched, offset)
        if self._own.start <= offset and end <= self._own.end:
            self._writer.write(offset, data)
        else:
            for owner in self._claim(offset, end, self._group.rank):
                self._send(owner, offset, data)
        self._written_end = max(self._written_end, end)

    def write_extents(self, extents: Extents, packed: memoryview) -> None:
        if len(packed) >= len(extents.offsets) * self._cell or len(extents.offsets) == 1:
            for offset, data in extents.each(packed):
                self.write(offset, data)
            return
        self._untouched = min(self._untouched, int(extents.offsets.min()))
        for stripe, within, data in extents.by_interval(self._stripe, packed):
            start = int(within.offsets.min())
            end = int(within.ends.max())
            is_mostly_ours = 2 * len(data) > end - start or end - start < self._cell
            owners = self._claim(start, end, self._group.rank if is_mostly_ours else stripe % self._group.size)
            bounds = np.array([*(owner.start for owner in owners), owners[-1].end])
            for index, at_owner, data_at_owner in within.by_bounds(bounds, data):
                for _, piece, piece_data in at_owner.by_interval(MESSAGE_BYTES, data_at_owner):
                    self._stores[owners[index].rank].put_extents(piece, piece_data)
            self._written_end = max(self._written_end, end)

    def open_reader(self) -> StagedReader:
        return StagedReader(self._target, self._group.host, self._stores, self._owners, lambda: self._kept)

    def locked(self, start: int, end: int) -> AbstractContextManager[None]:
        """Keep out other ranks' locks on the range."""
        return self._stores[0].locked(start, end)

    def known_size(self) -> int:
        return max(self._size, self._written_end)

    def size(self) -> int:
        """A range is claimed before it is written, so the last owner need not hold the last byte."""
        size = self.known_size()
        below = LARGEST_OFFSET
        while self._group.size > 1 and (owner := self._stores[0].last_owner(below)) and owner.end > size:
            size = max(size, self._stores[owner.rank].end())
            below = owner.start
        self._size = size
        return size

    def synchronised(self, size: int) -> None:
        self._size = size
        with suppress(OSError):  # they go with the staging directory at the latest
            self._writer.remove_rewritten_parts()

    def resize(self, size: int) -> None:
        with self._group.sharing_errors():
            self._size = size
            self._written_end = 0
            self._own = OwnedRange(0, 0, self._group.rank)
            self._kept = min(self._kept, size)
            self._untouched = min(self._untouched, size)
            self._writer.truncate(size)

    def persist(self) -> None:
        group = self._group
        with group.sharing_errors():
            owners = [owner for owner in self._stores[0].owners() if owner.rank == group.rank]
        self._target = self._syncing.record(self._target, self._writer, owners, kept=self._kept, size=self._size)
        self._has_synced = True
        with group.sharing_errors():
            self._size = self._kept = self._untouched = self._target.old_size
            self._written_end = 0
            self._own = OwnedRange(0, 0, group.rank)
            self._writer.begin_again()

    def finish(self) -> None:
        target = self._target
        group = self._group
        if not self.has_journal and self._assemble():
            return
        is_unchanged = self._written_end == 0 and self._size == self._kept == target.old_size
        if group.any(not is_unchanged) or target.old is None:
            self._persist_or_leave()
        elif not self._has_synced and self.has_journal and group.from_root(lambda: leave_if_in_use(target)):
            return
        self._syncing.put_together(self._target)

    def _persist_or_leave(self) -> None:
        try:
            self.persist()
        except ConflictError:
            # The other writer may have left it to this one to put the file together.
            self._syncing.put_together(self._target)
            raise

    def _assemble(self) -> bool:
        return assemble(
            self._group,
            self._hosts,
            self._target,
            self._writer,
            self.open_reader,
            size=self._size,
            untouched=self._untouched,
        )

    def discard(self) -> None:
        self._target.staging.discard()

    def _connect(self, stack: ExitStack) -> list[Store]:
        group = self._group
        token = os.urandom(16).hex()
        is_one_host = len(set(self._hosts)) == 1
        with group.sharing_errors():
            _allow_sockets(2 * group.size)
            port = self._local.serve("127.0.0.1" if is_one_host else "", token)
        stores: list[Store] = []
        for rank, (host, (port, token)) in enumerate(zip(self._hosts, group.allgather((port, token)), strict=True)):  # noqa: B020
            remote = RemoteStore("127.0.0.1" if is_one_host else host, port, token, f"rank {rank} on {host}")
            stack.callback(remote.close)
            stores.append(self._local if rank == group.rank else remote)
        # A firewall shows now, and not after hours.
        with group.sharing_errors():
            stores[(group.rank + 1) % group.size].end()
        return stores

    def _owners(self, start: int, end: int) -> list[OwnedRange]:
        """This rank's store remembers what rank 0's has said."""
        known = self._local.owners(start, end)
        return known if _cover(known, start, end) else self._remembered(self._stores[0].owners(start, end))

    def _claim(self, start: int, end: int, rank: int) -> list[OwnedRange]:
        """Give owners that cover the range, and may reach past it."""
        outer = start // self._cell * self._cell, -(-end // self._cell) * self._cell
        if _cover(known := self._local.owners(*outer), start, end):
            return known
        return self._remembered(self._stores[0].claim(*(outer if end - start < self._cell else (start, end)), rank))

    def _remembered(self, owners: list[OwnedRange]) -> list[OwnedRange]:
        for owner in owners:
            self._local.claim(*owner)
        return owners

    def _send(self, owner: OwnedRange, offset: int, data: memoryview) -> None:
        """Write what falls into an owner's range."""
        start = max(offset, owner.start)
        end = min(offset + len(data), owner.end)
        if owner.rank == self._group.rank and start < end:
            self._own = owner
            self._writer.write(start, data[start - offset : end - offset])
            return
        for at in range(start, end, MESSAGE_BYTES):
            self._stores[owner.rank].put(at, data[at - offset : min(end, at + MESSAGE_BYTES) - offset])


def _cover(owners: list[OwnedRange], start: int, end: int) -> bool:
    return sum(max(0, min(end, owner.end) - max(start, owner.start)) for owner in owners) == end - start


def _allow_sockets(count: int) -> None:
    """The usual limit of 1,024 descriptors is too low for a connection to and from each of a thousand ranks."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < 4 * count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (4 * count if hard < 0 else min(4 * count, hard), hard))
