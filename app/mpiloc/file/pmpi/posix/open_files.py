"""The files that a rank has open. All its descriptors of a file share one copy, and so see each other's writes."""

import errno
import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from mpiloc.file.pmpi.posix.copies import Copy
from mpiloc.file.pmpi.posix.descriptors import Kind, LocalFile
from mpiloc.file.pmpi.posix.errors import Caller, Refusal
from mpiloc.sizes import MIB
from mpiloc.storage import Entry, Location
from mpiloc.storage.cache.settings import CacheSettings
from mpiloc.storage.fileobject import ReadableFile, open_readable

# A file up to this size is fetched when it is opened.
SMALL_FILE_BYTES = 1 * MIB
# Other ranks may be publishing it meanwhile.
FETCH_TRIES = 20

Source = TypeVar("Source", Copy, ReadableFile)

_slots = itertools.count()


@dataclass(eq=False)
class Opening:
    """What one call of `open` has given, with all its duplicates."""

    file: "OpenFile"
    flags: int
    # Only for one that writes: it hears of a failed publication.
    opener: Caller | None
    placeholder: LocalFile | None = None
    # Of its lock on the copy.
    slot: int | None = None
    # The copy's descriptor, kept while another process still has the placeholder.
    successor: int | None = None

    @property
    def writes(self) -> bool:
        return self.flags & os.O_ACCMODE != os.O_RDONLY

    def open_copy(self) -> int:
        copy = self.file.fetched()
        if self.writes:
            copy.allow_changes()
        self.slot = next(_slots)
        return copy.file.hand_out(Kind.COPY, self.flags, self.slot)

    def replace_placeholder(self, offset: int) -> int:
        """Every process gets the same open file, so that they go on sharing an offset. -1 leaves that as it is."""
        if self.successor is None:
            self.successor = self.open_copy()
        if offset >= 0:
            os.lseek(self.successor, offset, os.SEEK_SET)
        return os.dup(self.successor)

    def is_closed(self) -> bool:
        if self.placeholder:
            if self.placeholder.is_held(0):
                return False
            self.placeholder.close()
            self.placeholder = None
            if self.successor is not None:
                os.close(self.successor)
        return self.slot is None or self.file.copy is None or not self.file.copy.file.is_held(self.slot)


class Mapping(Opening):
    """All the shared mappings of a copy that can be written."""

    def __init__(self, file: "OpenFile", mapper: Caller) -> None:
        super().__init__(file, os.O_RDWR, mapper.kept())
        self._process = mapper.process

    def is_closed(self) -> bool:
        copy = self.file.fetched().file
        # The others may have mapped it too, or have inherited the mapping.
        processes = itertools.chain([self._process], _all_processes())
        self._process = next(filter(copy.is_mapped_by, processes), 0)
        return not self._process


def _all_processes() -> Iterator[int]:
    yield from (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit())


class OpenFile:
    def __init__(self, location: Location, entry: Entry, server: str) -> None:
        self.location = location
        # The version that the copy has, apart from the program's changes.
        self.entry = entry
        self.is_removed = False
        # Whether it lacks another rank's changes, and so serves no further `open`.
        self.is_outdated = False
        self.copy: Copy | None = None
        self.openings: list[Opening] = []
        self._server = server
        self._has_been_read = False
        self._reader: ReadableFile | None = None

    @property
    def size(self) -> int:
        return self.copy.file.size if self.copy else self.entry.size

    @property
    def is_mapped(self) -> bool:
        return any(isinstance(opening, Mapping) for opening in self.openings)

    def fetched(self) -> Copy:
        if self.copy is None:
            self.copy = self._from_one_version(self._fetch)
        return self.copy

    def read(self, offset: int, length: int) -> bytes:
        """Read from HDFS, for a placeholder."""
        if self.copy:
            raise Refusal(errno.EALREADY)
        if self._reader is None:
            self._reader = self._from_one_version(lambda: open_readable(self.location, CacheSettings.of()))
        self._has_been_read = True
        self._reader.seek(offset)
        return self._reader.read(max(0, min(length, self.entry.size - offset))) or b""

    def keep_content(self) -> None:
        """Call it before the file loses its name. One that cannot be copied fails at its next read."""
        with suppress(OSError):
            self.fetched()

    def follow_truncation(self, entry: Entry) -> None:
        self.entry = entry
        self._close_reader()
        if self.copy:
            self.copy.cut(entry.size)

    def follow_rename(self, location: Location) -> None:
        self.location = location
        self._close_reader()

    def publish(self, *, is_last: bool = False) -> None:
        if self.copy is None or self.is_removed:
            return
        appends = any(opening.flags & os.O_APPEND for opening in self.openings)
        if publication := self.copy.publish(self.location, appends=appends, is_last=is_last):
            self.is_outdated |= publication.old.stamp != self.entry.stamp
            self.entry = publication.new

    def close(self) -> None:
        self._close_reader()
        if self.copy:
            self.copy.close()

    def _close_reader(self) -> None:
        if self._reader:
            self._reader.close()
            self._reader = None

    def _fetch(self) -> Copy:
        copy = Copy(self._server)
        try:
            if self.entry.size:
                copy.fetch(self.location)
        except BaseException:
            copy.close()
            raise
        return copy

    def _from_one_version(self, make: Callable[[], Source]) -> Source:
        """Take the latest version, unless a reader would then mix two. Writers expect each other's changes."""
        may_move_on = not self._has_been_read or any(opening.writes for opening in self.openings)
        for _ in range(FETCH_TRIES):
            found = None if self.is_removed else self.location.find()
            if found is None or (found.stamp != self.entry.stamp and not may_move_on):
                break
            self.entry = found
            try:
                made = make()
            except OSError as error:
                if error.errno != errno.ESTALE:
                    raise
                continue
            if (after := self.location.find()) and after.stamp == found.stamp:
                return made
            made.close()
        raise OSError(errno.ESTALE, "The file has been changed or removed since it was opened", str(self.location))


@dataclass(frozen=True)
class _Failure:
    file_id: str
    opener: int
    number: int


class OpenFiles:
    def __init__(self, server: str) -> None:
        self._server = server
        self._files: list[OpenFile] = []
        # Of publications after a last close, until the process that closed or opened the file asks.
        self._failures: list[_Failure] = []

    def __len__(self) -> int:
        return len(self._files)

    def open(self, location: Location, entry: Entry, flags: int, caller: Caller) -> int:
        """Give a descriptor of the copy, or a placeholder for a large file that has none yet."""
        file = self.current(location, entry)
        if file is None:
            if outdated := self.at(location):
                self.publish(outdated)
                entry = location.fs.stat(location.path)
            file = OpenFile(location, entry, self._server)
            self._files.append(file)
        opening = Opening(file, flags, None)
        if opening.writes:
            opening.opener = caller.kept()
        file.openings.append(opening)
        if not flags & os.O_PATH and (file.copy or entry.size <= SMALL_FILE_BYTES):
            return opening.open_copy()
        opening.placeholder = LocalFile.sealed(self._server, entry.size)
        descriptor = opening.placeholder.hand_out(Kind.PLACEHOLDER, os.O_WRONLY, 0)
        # Or its zeros could be read by way of /dev/fd.
        os.fchmod(descriptor, 0)
        return descriptor

    def current(self, location: Location, entry: Entry) -> OpenFile | None:
        """Give the open file that has all that HDFS has."""
        usable = (file for file in self.at(location) if not file.is_outdated and file.entry.stamp == entry.stamp)
        return next(usable, None)

    def at(self, location: Location) -> list[OpenFile]:
        return self.where(lambda file: file.location == location)

    def where(self, condition: Callable[[OpenFile], bool]) -> list[OpenFile]:
        return [file for file in self._files if not file.is_removed and condition(file)]

    def file(self, file_id: str) -> OpenFile:
        copied = (file for file in self._files if file.copy and file.copy.file.id == file_id)
        return next(copied, None) or self.opening(file_id).file

    def opening(self, placeholder_id: str) -> Opening:
        for file in self._files:
            for opening in file.openings:
                if opening.placeholder and opening.placeholder.id == placeholder_id:
                    return opening
        raise Refusal(errno.ESTALE)

    def publish(self, files: list[OpenFile]) -> None:
        for file in files:
            file.publish()

    def publish_for_opener(self, file_id: str, process: int) -> None:
        """A child that has inherited the descriptor must not hold back what its parent has written and closed."""
        for file in self.where(lambda file: file.copy is not None and file.copy.file.id == file_id):
            openers = (opening.opener for opening in file.openings if not isinstance(opening, Mapping))
            if any(opener and opener.process == process for opener in openers):
                file.publish()

    def publish_closed(self) -> None:
        """Publish each file of which a writer's last descriptor has gone, however that came about."""
        for file in list(self._files):
            closed = [opening for opening in file.openings if opening.is_closed()]
            remaining = [opening for opening in file.openings if opening not in closed]
            openers = [opening.opener for opening in closed if opening.opener]
            if openers and file.copy:
                try:
                    file.publish(is_last=not any(opening.writes for opening in remaining))
                except Exception as error:
                    number = openers[0].report(error, f"what was written to {file.location} is dropped")
                    self._failures.append(_Failure(file.copy.file.id, openers[0].process, number))
                    file.is_outdated = True
            for opener in openers:
                opener.close()
            file.openings = remaining
            if not remaining:
                self._files.remove(file)
                file.close()

    def raise_failure(self, *, file_id: str | None = None, opener: int | None = None) -> None:
        """Raise the error of a publication of this file, or of one that this process opened."""
        for failure in self._failures:
            if failure.file_id == file_id or failure.opener == opener:
                self._failures.remove(failure)
                raise Refusal(failure.number)
