"""One process's writes: a long run of adjoining ones streams into parts, and all else stays in its store."""

from collections.abc import Sequence
from contextlib import ExitStack

from mpiloc.kernels.store import LocalStore
from mpiloc.sizes import KIB, MIB
from mpiloc.storage.protocol import Writer
from mpiloc.storage.staged.assembly import Part
from mpiloc.storage.staged.target import Target

# Bounds what a rewritten byte has copied, and the local disk that an unfinished part takes.
PART_BYTES = 256 * MIB
# HDFS cannot cut off a file's start, so what may be a header is kept out of the part that follows it.
HEADER_BYTES = 1 * MIB
# A run that begins with a shorter write may begin with a header.
BULK_BYTES = 64 * KIB


class StagedWriter:
    """With `readable`, the store can give every byte that is not in a finished part. Failures are OSErrors."""

    def __init__(self, target: Target, rank: int, *, readable: bool, shortest_part: int = 4 * MIB) -> None:
        self.store = LocalStore()
        self._target = target
        self._rank = rank
        self._readable = readable
        block = target.block_size
        self._shortest_part = min(block, shortest_part)
        self._longest_part = -(-PART_BYTES // block) * block
        self._header_bytes = min(block, HEADER_BYTES)
        self._bulk_bytes = min(block, BULK_BYTES)
        self._parts: list[Part] = []
        self._removed: set[int] = set()
        # Those before it have gone to the journal.
        self._first_part = 0
        # The last part, while it is open.
        self._stream: Writer | None = None
        self._streaming = ExitStack()
        # The latest run, less its header. It may end before it starts.
        self._run_start = self._run_end = -1
        self._last_was_bulk = self._rewrites = False

    @property
    def parts(self) -> Sequence[Part]:
        return self._parts

    def write(self, offset: int, data: memoryview) -> None:
        is_bulk = len(data) >= self._bulk_bytes
        end = offset + len(data)
        self._rewrites |= end <= self._run_end and not is_bulk
        # A program that has gone back once, as to a ZIP member's header, will do so for the next one too.
        is_next_header = self._rewrites and self._last_was_bulk and not is_bulk
        self._last_was_bulk = is_bulk
        if self._stream and offset == self._parts[-1].end and not is_next_header:
            self._send(data)
            return
        if offset != self._run_end or is_next_header:
            has_header = not is_bulk or (offset == 0 and self._readable)
            self._run_start = offset + self._header_bytes * has_header
        self._run_end = end
        # The first part may be short: one more file costs little, and most programs write just one run.
        has_part = len(self._parts) > self._first_part
        if end - self._run_start < (self._target.block_size if has_part else self._shortest_part):
            self.store.put(offset, data)
            return
        header = max(0, self._run_start - offset)
        self.store.put(offset, data[:header])
        self._begin_part(self._run_start)
        for start in range(self._run_start, offset, MIB):
            self._add_to_part(self.store.copy(start, min(MIB, offset - start), for_part=True))
        self._send(data[header:])

    def truncate(self, size: int) -> None:
        if self._parts and size < self._parts[-1].end:
            self.finish_part()
        self._run_start = self._run_end = -1
        self.store.truncate(size)

    def begin_again(self) -> None:
        """Forget all that was written, once the journal has it."""
        self.truncate(0)
        self._first_part = len(self._parts)
        self._last_was_bulk = self._rewrites = False

    def finish_part(self) -> None:
        """Close the part that is being streamed, if there is one."""
        if self._stream:
            self._stream = None
            self._streaming.close()
            self.store.release_part()

    def remove_rewritten_parts(self) -> None:
        """Remove those of which no byte counts any more. Nobody may be reading the staged file."""
        finished = range(self._first_part, len(self._parts) - bool(self._stream))
        if not finished:
            return
        for number in set(finished) - self._removed - self.store.parts_in_use():
            self._target.location.fs.remove(self._parts[number].file.path)
            self._removed.add(number)

    def unchanged_parts(self) -> list[Part]:
        """Give the parts that go into the file as they are, once all have written. Only the last may still be open."""
        changed = self.store.changed_parts()
        if changed and changed[-1]:
            self.finish_part()
        return [part for part, is_changed in zip(self._parts, changed, strict=True) if not is_changed]

    def close(self) -> None:
        """Free the local disk, and give up a part that is still open."""
        self.store.close()
        self._streaming.__exit__(InterruptedError, InterruptedError(), None)

    def _begin_part(self, start: int) -> None:
        self.finish_part()
        file = self._target.streamed_part(self._rank, len(self._parts))
        reread = (lambda offset, length: self.store.copy(start + offset, length)) if self._readable else None
        self._stream = self._streaming.enter_context(self._target.create(file, reread))
        self._parts.append(Part(start, start, file))
        self.store.begin_part(start, readable=self._readable)

    def _send(self, data: memoryview) -> None:
        while data:
            start, end, _ = self._parts[-1]
            if end - start == self._longest_part:
                self._begin_part(start := end)
            piece = data[: min(MIB, start + self._longest_part - end)]
            self.store.stream(end, piece)
            self._add_to_part(piece)
            data = data[len(piece) :]
        self._run_start = self._run_end = self._parts[-1].end

    def _add_to_part(self, data: memoryview) -> None:
        assert self._stream is not None
        self._stream.write(data)
        start, end, file = self._parts[-1]
        self._parts[-1] = Part(start, end + len(data), file)
