"""Writing under HFLUSH: one rank writes in order, into the file itself, and each write can be read at once."""

from collections.abc import Callable, Hashable
from contextlib import ExitStack

from mpiloc.comm.group import Group
from mpiloc.file.errors import unsupported
from mpiloc.kernels.extents import Extents
from mpiloc.storage import Location, Writer
from mpiloc.storage.commit import Claim, publish_file, restore_file
from mpiloc.storage.commit.staging import hidden_sibling
from mpiloc.storage.staged import Target


class FlushingWriter:
    """A `GroupWriter`. `claim` asks for the right to write, and gives the rank that has it."""

    def __init__(self, target: Target, group: Group, claim: Callable[[], int]) -> None:
        self._target = target
        self._group = group
        self._claim = claim
        self._size = self._kept = target.old_size
        self._stream: Writer | None = None
        self._streaming = ExitStack()
        self._end = 0
        self._has_synced = False
        # `_aside` is where the old file waits while its successor, with that id, grows under its name.
        self._aside, self._own_id, self._file = group.from_root(self._begin)

    def write(self, offset: int, data: memoryview) -> None:
        if self._stream is None:
            if (writer := self._claim()) != self._group.rank:
                raise unsupported(f"{self._target.location}: under HFLUSH one rank writes, and rank {writer} does")
            self._stream = self._open(offset)
        if offset < self._end:
            raise unsupported(
                f"{self._target.location}: under HFLUSH writes come in order, but byte {offset} follows {self._end - 1}"
            )
        self._fill_to(offset, self._stream)
        self._stream.write(data)
        self._stream.sync()
        self._end += len(data)

    def write_extents(self, extents: Extents, packed: memoryview) -> None:
        for offset, data in extents.each(packed):
            self.write(offset, data)

    def known_size(self) -> int:
        return max(self._size, self._end)

    size = known_size

    def synchronised(self, size: int) -> None:
        self._size = size

    def resize(self, size: int) -> None:
        with self._group.sharing_errors():
            if self._stream and size < self._end:
                problem = "under HFLUSH, bytes that others may have read cannot be cut off"
                raise unsupported(f"{self._target.location}: {problem}")
        self._size = size
        self._kept = min(self._kept, size)

    def persist(self) -> None:
        """Each write is durable already, but a clean-up would put the old file back in its place."""
        self._has_synced = self._group.any(self._stream is not None)

    def finish(self) -> None:
        size = self._size
        nobody_wrote = not self._group.any(self._stream is not None)
        with self._group.sharing_errors():
            if nobody_wrote and self._group.rank == 0 and not size == self._kept == self._target.old_size:
                self._stream = self._open(size)
            if self._stream:
                self._fill_to(size, self._stream)
                self._streaming.close()
        self._group.from_root(self._remove_leftovers)

    def release(self) -> None:
        self._streaming.close()

    def discard(self) -> None:
        """Put back an old file that was being replaced, unless the new one was synced. What was added stays."""
        if not self._has_synced:
            restore_file(self._aside, self._target.location, self._own_id)
        self._target.staging.discard()

    def _begin(self) -> tuple[Location, Hashable, Claim]:
        """Show a new file at once."""
        target = self._target
        if not target.empty.fs.can_sync(target.empty.path):
            raise unsupported(f"{target.location}: HDFS cannot flush an erasure-coded file; use WRITE_ON_CLOSE")
        own_id = target.empty.fs.file_id(target.empty.path)
        claim = target.claim
        if target.old is None:
            claim = Claim(target.location, target.empty.find())
            publish_file(target.claim, target.empty)
        return hidden_sibling(target.location, "replaced"), own_id, claim

    def _open(self, first_offset: int) -> Writer:
        location = self._target.location
        old_size = self._target.old_size
        if self._target.old is None or (self._kept == old_size <= first_offset and self._target.has_old_layout):
            self._end = old_size
        else:
            claim = self._file
            self._file = Claim(location, self._target.empty.find())
            publish_file(claim, self._target.empty, aside=self._aside)
            self._target = self._target.with_old_moved_to(self._aside)
        with self._file.held():
            return self._streaming.enter_context(location.fs.append(location.path))

    def _fill_to(self, offset: int, stream: Writer) -> None:
        for data in self._target.unwritten(self._end, offset, self._kept, self._group.host):
            stream.write(data)
        self._end = offset

    def _remove_leftovers(self) -> None:
        self._aside.fs.remove(self._aside.path)
        self._target.staging.remove()
