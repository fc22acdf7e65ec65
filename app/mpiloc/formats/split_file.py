"""What a format reads from."""

import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from mpiloc.formats.bad_rows import BadRowLog
from mpiloc.formats.bgzf import ends_as_bgzf
from mpiloc.formats.codecs import codec_in
from mpiloc.storage import Location, ReadCount, Reader, StoredFile
from mpiloc.storage.fileobject import ReadableFile
from mpiloc.storage.listing import ask_about_each
from mpiloc.storage.locations import open_reader

T = TypeVar("T")

# Of one file only: a rank reads a file's splits in a row, and Parquet's footer can be large.
_last_notes = WeakKeyDictionary[StoredFile, dict[str, Any]]()


@dataclass
class ReadTally:
    local_bytes: int = 0
    remote_bytes: int = 0
    cache_bytes: int = 0
    # The three ways to read from HDFS.
    direct_bytes: int = 0
    short_circuit_bytes: int = 0
    datanode_bytes: int = 0
    # Read outside a split, to finish its last record; another split counts the same bytes as its own.
    overlap_bytes: int = 0
    read_seconds: float = 0.0


class SplitFile(ReadableFile):
    """A whole input file, positioned at `start`, of which a format must read the records from `start` to `end`.

    A format sets `batch_offset` to where its next batch begins, for error messages. `survey` is what the format's
    `survey` has found out about the whole input. What it leaves in `notes` is there for the rank's next split of the
    file.
    """

    def __init__(
        self, file: StoredFile, reader: Reader, start: int, end: int, tally: ReadTally, survey: Any = None
    ) -> None:
        super().__init__(file, reader)
        self.stored = file
        self.survey = survey
        self.start = start
        self.end = end
        self.batch_offset = start
        # Without one, the rows that a format sets aside are only skipped, as in a sample.
        self.bad_rows: BadRowLog | None = None
        self._own = range(start, end)
        self._tally = tally
        self.notes = _last_notes.get(file, {})
        _last_notes.clear()
        _last_notes[file] = self.notes
        self.seek(start)

    @property
    def codec(self) -> str:
        """The compression of a file of text, or "" for none. Raises MpilocError for BGZF that is cut short."""
        if self.stored.codec is None and "codec" not in self.notes:
            codec = codec_in(self._peek, self.name)
            is_only_gzip = codec == "bgzf" and not ends_as_bgzf(self._peek, self.size, self.name)
            self.notes["codec"] = "gzip" if is_only_gzip else codec
        return str(self.notes["codec"]) if self.stored.codec is None else self.stored.codec

    def claim(self, start: int, end: int) -> None:
        """Say that the split's records lie in this range instead, so that the report counts it as the split's."""
        self._own = range(start, end)

    @contextmanager
    def looking_around(self) -> Iterator[None]:
        """What is read in this block is not counted as the split's, since it is another's or will be read again."""
        own = self._own
        self._own = range(0)
        try:
            yield
        finally:
            self._own = own

    def _peek(self, offset: int, length: int) -> bytes:
        count = self._reader.read_into(offset, memoryview(data := bytearray(length)), offset + length).total
        self._tally.overlap_bytes += count
        return bytes(data[:count])

    def _read(self, offset: int, buffer: memoryview) -> ReadCount:
        began = time.perf_counter()
        own_length = min(len(buffer), self._own.stop - offset) if offset in self._own else 0
        own = self._reader.read_into(offset, buffer[:own_length], self._own.stop)
        other = super()._read(offset + own_length, buffer[own_length:]) if own_length < len(buffer) else ReadCount()
        self._tally.local_bytes += own.local
        self._tally.remote_bytes += own.remote
        self._tally.cache_bytes += own.cached
        self._tally.direct_bytes += own.direct
        self._tally.short_circuit_bytes += own.short_circuit
        self._tally.datanode_bytes += (
            own.local + own.remote - own.direct - own.short_circuit
        ) * self.stored.has_datanodes
        self._tally.overlap_bytes += other.total
        self._tally.read_seconds += time.perf_counter() - began
        return own.plus(other)


def look_into(files: Sequence[StoredFile], look: Callable[[SplitFile], T], survey: Any = None) -> list[T]:
    """For a survey: give a function each file, whole. It may be called on several threads at a time."""

    def open_and_look(file: StoredFile) -> T:
        with SplitFile(file, open_reader(file, socket.gethostname()), 0, file.size, ReadTally(), survey) as split:
            split.claim(0, 0)
            return look(split)

    return ask_about_each(Location.parse(files[0].url), open_and_look, files) if files else []
