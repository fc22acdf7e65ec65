"""Writing under HFLUSH: one rank writes in order, into the file itself, and each write can be read at once."""

from collections.abc import Callable
from contextlib import ExitStack

from mpiloc.comm.group import Group
from mpiloc.file.errors import unsupported
from mpiloc.file.pieces import Pieces
from mpiloc.file.target import Target
from mpiloc.storage import Writer


class FlushingWriter:
    """`claim` asks for the right to write, and gives the rank that has it. Making one is collective."""

    def __init__(self, target: Target, group: Group, claim: Callable[[], int]) -> None:
        self._target = target
        self._group = group
        self._claim = claim
        self._kept = target.old_size
        self._stream: Writer | None = None
        self._streaming = ExitStack()
        self._end = 0
        # Where the old file waits while its successor grows under its name.
        self._aside = target.staging.parent / f"{target.staging.name}-old"
        group.from_root(self._show_new_file)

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

    def write_pieces(self, pieces: Pieces, data: memoryview) -> None:
        for offset, piece in pieces.each(data):
            self.write(offset, piece)

    def resize(self, size: int) -> None:
        if self._stream and size < self._end:
            raise unsupported(
                f"{self._target.location}: under HFLUSH, bytes that others may have read cannot be cut off"
            )
        self._kept = min(self._kept, size)

    def finish(self, size: int) -> None:
        """Collective."""
        nobody_wrote = not self._group.any(self._stream is not None)
        with self._group.together():
            if nobody_wrote and self._group.rank == 0 and not size == self._kept == self._target.old_size:
                self._stream = self._open(size)
            if self._stream:
                self._fill_to(size, self._stream)
                self._streaming.close()
        self._group.from_root(self._remove_leftovers)

    def release(self) -> None:
        self._streaming.close()

    def discard(self) -> None:
        """Put back an old file that was being replaced. What has been added to a file stays."""
        if self._aside.find():
            self._aside.fs.rename(self._aside.path, self._target.location.path, replace=True)
        self._target.discard()

    def _show_new_file(self) -> None:
        if self._target.old is None:
            self._aside.fs.rename((self._target.staging / "empty").path, self._target.location.path)

    def _open(self, first_offset: int) -> Writer:
        location, old_size = self._target.location, self._target.old_size
        if self._target.old is None or (self._kept == old_size <= first_offset and self._target.has_old_layout):
            self._end = old_size
        else:
            location.fs.rename(location.path, self._aside.path)
            location.fs.rename((self._target.staging / "empty").path, location.path)
            self._target = self._target.with_old_moved_to(self._aside)
        return self._streaming.enter_context(location.fs.append(location.path))

    def _fill_to(self, offset: int, stream: Writer) -> None:
        for data in self._target.background(self._end, offset, self._kept, self._group.host):
            stream.write(data)
        self._end = offset

    def _remove_leftovers(self) -> None:
        for leftover in (self._aside, self._target.staging):
            leftover.fs.remove(leftover.path)
