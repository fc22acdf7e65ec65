"""Recognises the tables whose log, and not their directory, says which files hold their rows."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from functools import cache

from mpiloc.errors import MpilocError
from mpiloc.storage.listing import find_files
from mpiloc.storage.locations import Location
from mpiloc.storage.partitions import table_of
from mpiloc.storage.protocol import Entry

DELTA = "a Delta Lake table"
ICEBERG = "an Iceberg table"
_ACID = "a Hive ACID table"
_CALLS = {DELTA: "delta", ICEBERG: "iceberg"}
_LOGS = {
    "_delta_log": DELTA,
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a Spark stream (it has _spark_metadata)",
}
_ICEBERG_FOLDER = "metadata"
_ICEBERG_VERSION = re.compile(r"(v\d+|\d{5,}-[\w-]+)(\.gz)?\.metadata\.json(\.gz)?")
_ACID_FOLDER = re.compile(r"(base|(delete_)?delta_\d+)_\d+(_\d+)?(_v\d+)?")
# Hive pads its write ids to seven digits. Any other number may be a user's, such as a date, so the file must tell.
_PADDED_ACID_FOLDER = re.compile(r"(base|(delete_)?delta_\d{7})_0\d{6}(_\d+)?(_v\d+)?")
# As Hive and Impala name them.
_ACID_FILE = re.compile(r"bucket_\d{5}.*|\d{6}_\d+.*|[0-9a-f]+-[0-9a-f]+_\d+_data\..*")


class PlainFiles:
    """Finds the files of a job's inputs, and looks once at each directory above them.

    A directory that the search has listed costs no further question, and any other costs four.
    """

    def __init__(self) -> None:
        # Of each listed directory, the subdirectories that may mark a table.
        self._marks: dict[Location, list[str]] = {}
        self._plain: set[Location] = set()
        self._canonical = cache(Location.canonical)

    def find(self, location: Location) -> list[Entry]:
        """As `find_files`, but raise MpilocError, which names the format, if a file belongs to such a table."""
        files = find_files(location, self._note_listing)
        # One file stands for its directory.
        for file in {posixpath.dirname(file.path): file for file in files}.values():
            self._check(self._canonical(location.at(file.path).parent), file.name)
        return files

    def _note_listing(self, directory: Location, entries: Sequence[Entry]) -> None:
        names = (entry.name for entry in entries if entry.is_directory)
        self._marks[self._canonical(directory)] = list(filter(_may_mark_table, names))

    def _check(self, parent: Location, file_name: str) -> None:
        for directory in parent.lineage():
            # A log's own files are plain ones.
            if directory in self._plain or directory.name in _LOGS:
                return
            if _is_acid_folder(directory.name, file_name):
                raise _refusal(directory.parent, _ACID)
            if kind := self.kind_of(directory):
                raise _refusal(directory, kind)
            self._plain.add(directory)

    def kind_of(self, directory: Location) -> str | None:
        marks = self._marks.get(directory)
        if marks is None:
            # A directory above the input may be huge, or closed to listing.
            marks = [name for name in (*_LOGS, _ICEBERG_FOLDER) if _is_directory(directory / name)]
        for name in marks:
            if name != _ICEBERG_FOLDER:
                return _LOGS.get(name, _ACID)
            if _has_iceberg_versions(directory / name):
                return ICEBERG
        return None


def refuse_to_write(output: Location, inner_names: Iterable[str], *, keeps_others: bool) -> None:
    """Raise MpilocError if a job would replace a part of such a table behind the back of its log.

    `inner_names` are those of the directories in the output and its partitions.
    """
    table = table_of(output)
    is_part = table != output or keeps_others
    # Iceberg has its files in `data`.
    if table.name == "data" and _has_iceberg_versions(table.parent / _ICEBERG_FOLDER):
        raise _refusal_to_write(table.parent, ICEBERG)
    if is_part and (kind := PlainFiles().kind_of(table)):
        raise _refusal_to_write(table, kind)
    if is_part and any(map(_PADDED_ACID_FOLDER.fullmatch, inner_names)):
        raise _refusal_to_write(table, _ACID)


def _refusal_to_write(table: Location, kind: str) -> MpilocError:
    return MpilocError(f"{table} is {kind}, whose partitions only its own writers can replace")


def _may_mark_table(name: str) -> bool:
    return name in _LOGS or name == _ICEBERG_FOLDER or bool(_PADDED_ACID_FOLDER.fullmatch(name))


def _is_acid_folder(name: str, file_name: str) -> bool:
    return bool(_PADDED_ACID_FOLDER.fullmatch(name) or (_ACID_FOLDER.fullmatch(name) and _ACID_FILE.match(file_name)))


def _is_directory(location: Location) -> bool:
    try:
        return location.readable.stat(location.path).is_directory
    except (ConnectionError, TimeoutError):
        raise
    except OSError:
        # Above its mount points, a Router has other errors than "not found".
        return False


def _has_iceberg_versions(folder: Location) -> bool:
    try:
        return any(_ICEBERG_VERSION.fullmatch(entry.name) for entry in folder.readable.listdir(folder.path))
    except (PermissionError, FileNotFoundError, NotADirectoryError):
        return False


def _refusal(directory: Location, kind: str) -> MpilocError:
    advice = "export its rows with the program that wrote it"
    if kind in _CALLS:
        advice = f"read it with mpiloc.{_CALLS[kind]}({str(directory)!r})"
    return MpilocError(
        f"{directory} is {kind}, whose files may hold replaced, deleted or uncommitted rows, so they are not read "
        f"as plain files; {advice}"
    )
