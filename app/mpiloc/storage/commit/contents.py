"""What an output directory and its partitions hold, and which of that a job wrote."""

import posixpath
import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from mpiloc.storage.commit.access import closed_classes
from mpiloc.storage.commit.staging import is_bookkeeping
from mpiloc.storage.listing import is_hidden
from mpiloc.storage.locations import Location
from mpiloc.storage.partitions import is_partition
from mpiloc.storage.protocol import Entry

SUCCESS = "_SUCCESS"
# Says that the parts beside it are no job's, although they are older than the table's _SUCCESS.
KEEP = "_KEEP"

LOAD_DIGITS = 15
# An append's time and load, the rank, and the number among that rank's parts.
_PART = re.compile(rf"part-(?:[0-9]{{14}}-[0-9]{{{LOAD_DIGITS}}}-)?[0-9]{{5,}}(?:-c[0-9]{{5,}})?(.*)", re.DOTALL)
# Any other, as in `part-00000.gz`, may be a file that the user has made of a part.
_SUFFIXES = ("", ".csv", ".parquet", ".txt")
_NOTE = re.compile(r"(readme|license)\b.*|.*\.(md|log)", re.IGNORECASE | re.DOTALL)


def marker_time_above(directory: Location) -> int | None:
    """For a partition, give the time of the _SUCCESS of the job that may have written it."""
    while is_partition(directory.name):
        directory = directory.parent
        marker = (directory / SUCCESS).find()
        if marker and not marker.size:
            return marker.modified
    return None


@dataclass(frozen=True)
class Contents:
    """A name is a path from the output, which itself is the empty name. A folder is the output or a partition."""

    top: Entry | None
    # For each folder, its entries by their names.
    folders: Mapping[str, Mapping[str, Entry]]
    # That of the parts that are to replace these.
    suffix: str
    marker_time: int | None

    @classmethod
    def of(cls, location: Location, suffix: str = "", marker_time: int | None = None) -> Self:
        """`marker_time` is that of a _SUCCESS above the location."""
        top = location.find()
        folders: dict[str, dict[str, Entry]] = {}
        waiting = [""] if top and top.is_directory else []
        for folder in waiting:
            try:
                entries = location.fs.listdir((location / folder).path)
            except (PermissionError, FileNotFoundError):
                # Another user's partition, or one that another job is replacing, need not concern this one.
                if folder:
                    continue
                raise
            folders[folder] = {posixpath.join(folder, entry.name): entry for entry in sorted(entries)}
            for name, entry in folders[folder].items():
                # What lies behind a link is never the job's.
                if entry.is_directory and is_partition(entry.name) and not (location / name).is_link:
                    waiting.append(name)
        return cls(top, folders, suffix, marker_time)

    def find(self, name: str) -> Entry | None:
        return self.folders.get(posixpath.dirname(name), {}).get(name) if name else self.top

    def names_in(self, folder: str) -> list[str]:
        """Leave out the locks and the unfinished work of writers."""
        return [name for name, entry in self.folders.get(folder, {}).items() if not is_bookkeeping(entry.name)]

    def subfolders(self, folder: str) -> list[str]:
        return [name for name in self.folders[folder] if name in self.folders]

    def rows_in(self, folder: str) -> list[str]:
        """Give all that may hold the folder's own rows: not its partitions, what is hidden, or a note or a log."""
        return [
            name
            for name, entry in self.folders.get(folder, {}).items()
            if not (is_hidden(entry.name, is_directory=entry.is_directory) or _NOTE.fullmatch(entry.name))
            and not (entry.is_directory and is_partition(entry.name))
        ]

    @cached_property
    def partitions(self) -> list[str]:
        """Those that hold rows, and those that are no folders, since they are links or closed to this user."""
        return [
            name
            for entries in self.folders.values()
            for name, entry in entries.items()
            if entry.is_directory and is_partition(entry.name) and (name not in self.folders or self.rows_in(name))
        ]

    def closed_classes(self, name: str) -> int:
        """Give the mode's bits of those who cannot read an entry, or a partition that it lies in."""
        closed = 0
        while entry := self.find(name):
            closed |= closed_classes(entry.permission)
            if not (name := posixpath.dirname(name)):
                break
        return closed

    def without_ending(self, ending: str) -> Self:
        """Give the contents as they will be once the files have lost this ending."""
        folders = {
            folder: {name if at.is_directory else name.removesuffix(ending): at for name, at in entries.items()}
            for folder, entries in self.folders.items()
        }
        return replace(self, folders=folders)

    def parts_in(self, folder: str) -> Iterator[tuple[str, Entry]]:
        """Give the files that are named as a job names its parts."""
        for name, entry in self.folders.get(folder, {}).items():
            match = _PART.fullmatch(entry.name)
            if match and not entry.is_directory and match[1] in (*_SUFFIXES, self.suffix):
                yield name, entry

    @cached_property
    def job_files(self) -> set[str]:
        """Each empty _SUCCESS, and the parts that are no newer than the nearest."""
        found = set()
        times: dict[str, int | None] = {}
        for folder, entries in self.folders.items():
            time = times[posixpath.dirname(folder)] if folder else self.marker_time
            marker = entries.get(posixpath.join(folder, SUCCESS))
            if marker and not marker.is_directory and not marker.size:
                time = marker.modified
                found.add(posixpath.join(folder, SUCCESS))
            times[folder] = time
            if time is not None and posixpath.join(folder, KEEP) not in entries:
                found.update(name for name, part in self.parts_in(folder) if part.modified <= time)
        return found

    def state(self, folder: str = "") -> set[Hashable]:
        """What must not change in and below a folder. Other files are kept whatever they hold, so a log may grow."""
        if folder not in self.folders:
            entry = self.find(folder)
            return {entry.stamp} if entry else set()
        state: set[Hashable] = {name for name in self.names_in(folder) if posixpath.basename(name) != KEEP}
        state.update((name, part.stamp) for name, part in self.parts_in(folder))
        for name in self.subfolders(folder):
            state |= self.state(name)
        return state
