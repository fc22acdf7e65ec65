"""Shows a file that has a journal as it was last synced, and keeps the two together."""

import errno
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

from mpiloc.errors import MpilocWarning
from mpiloc.storage.hosts import HostNames
from mpiloc.storage.protocol import Attributes, Entry, FileSystem, Reader, StoredFile, Writer
from mpiloc.storage.synced.layout import (
    JOURNAL_NAME,
    MARK,
    find,
    has_journal,
    is_marked,
    journal_of,
    list_records,
    tail_of,
)

# A writer may remove a record, or put the file together, while the records are read.
LOCATE_TRIES = 5

_LOST_JOURNAL = (
    "has the sticky bit of a synced file, but no journal, and may lack what was synced; if another tool has moved it, "
    "run `mpiloc recover` on a directory that holds both places"
)


class SyncedFileSystem:
    """A `FileSystem` around another, which takes the calls that are not here. Marked and empty files cost more."""

    def __init__(
        self, plain: FileSystem, put_together: Callable[[str], None], share_journal: Callable[[str], None]
    ) -> None:
        self.plain = plain
        self._put_together = put_together
        self._share_journal = share_journal

    def __getattr__(self, name: str) -> Any:
        return getattr(self.plain, name)

    def stat(self, path: str) -> Entry:
        base = self.plain.stat(path)
        # Another tool's chmod drops the mark, and a new file's base is empty.
        return self._as_synced(base) if is_marked(base) or not base.size else base

    def listdir(self, path: str) -> list[Entry]:
        entries = self.plain.listdir(path)
        files = [entry for entry in entries if not JOURNAL_NAME.fullmatch(entry.name)]
        journals = {entry.path for entry in entries} if len(files) < len(entries) else set()
        return [
            self._as_synced(file) if is_marked(file) or (journals and journal_of(file) in journals) else file
            for file in files
        ]

    def usage(self, path: str) -> tuple[int, int]:
        size, on_disk = self.plain.usage(path)
        if entry := self._with_journal(path):
            return entry.size, on_disk + self.plain.usage(entry.journal)[1]
        return size, on_disk

    def locate(self, entry: Entry, hosts: HostNames | None, *, briefly: bool = False) -> StoredFile:
        for _ in range(LOCATE_TRIES - 1):
            try:
                return self._locate(entry, hosts, briefly)
            except OSError as error:
                if not entry.journal or error.errno not in (errno.ENOENT, errno.ESTALE):
                    raise
            entry = self.stat(entry.path)
        return self._locate(entry, hosts, briefly)

    def open(self, file: StoredFile, *, host: str, direct: bool = True) -> Reader:
        if file.synced is None:
            return self.plain.open(file, host=host, direct=direct)
        from mpiloc.storage.synced.reader import SyncedReader

        return SyncedReader(self.plain, file.synced, host, direct=direct)

    def await_stable_stamp(self, entry: Entry) -> Entry:
        return entry if entry.journal else self.plain.await_stable_stamp(entry)

    def append(self, path: str) -> AbstractContextManager[Writer]:
        self._make_plain(path)
        return self.plain.append(path)

    def touch(self, path: str, modified: int | None = None) -> None:
        self._make_plain(path)
        self.plain.touch(path, modified)

    def attributes(self, path: str) -> Attributes:
        found = self.plain.attributes(path)
        if found.permission & MARK and self._with_journal(path):
            return found._replace(permission=found.permission & ~MARK)
        return found

    def set_attributes(self, path: str, wanted: Attributes) -> None:
        if self._with_journal(path):
            self.plain.set_attributes(path, wanted._replace(permission=wanted.permission | MARK))
            self._share_journal(path)
        else:
            self.plain.set_attributes(path, wanted)

    def set_permission(self, path: str, permission: int) -> None:
        if self._with_journal(path):
            self.plain.set_permission(path, permission | MARK)
            self._share_journal(path)
        else:
            self.plain.set_permission(path, permission)

    def rename(self, source: str, target: str, *, replace: bool = False) -> None:
        """A file and its journal cannot move in one step, so the file is put together first."""
        self._make_plain(source)
        replaced = self._with_journal(target) if replace else None
        self.plain.rename(source, target, replace=replace)
        self._remove_journal(replaced)

    def move_to_trash(self, source: str, target: str) -> None:
        self._make_plain(source)
        self.plain.move_to_trash(source, target)

    def remove(self, path: str) -> None:
        removed = self._with_journal(path)
        self.plain.remove(path)
        self._remove_journal(removed)

    def _as_synced(self, base: Entry) -> Entry:
        if not has_journal(self.plain, base):
            return base
        entry = base._replace(permission=base.permission & ~MARK, journal=journal_of(base))
        try:
            records = list_records(self.plain, entry.journal)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.ENOTSUP):
                raise
            # It is for a reader to fail, and not for a listing.
            return entry
        if records:
            return entry._replace(size=records[-1].size, modified=max(records[-1].modified, base.modified + 1))
        now = find(self.plain, base.path)
        return entry if now is None or now.stamp == base.stamp else self._as_synced(now)

    def _locate(self, entry: Entry, hosts: HostNames | None, briefly: bool) -> StoredFile:
        if not entry.journal:
            if is_marked(entry):
                warnings.warn(f"{entry.path} {_LOST_JOURNAL}", MpilocWarning, 2)
            return self.plain.locate(entry, hosts, briefly=briefly)
        from mpiloc.storage.synced.state import SyncedState

        base = self.plain.stat(entry.path)
        state = SyncedState.unchanged(self.plain.locate(base, hosts), entry.journal).latest(self.plain)
        # A journal goes only after its base has.
        if journal_of(self.plain.stat(entry.path)) != entry.journal:
            raise OSError(errno.ESTALE, "The file was replaced while it was being opened", state.base.url)
        return state.as_file()

    def _with_journal(self, path: str) -> Entry | None:
        try:
            entry = self.stat(path)
        except OSError as error:
            # The caller's own call tells what is wrong with the path.
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES):
                raise
            return None
        return entry if entry.journal else None

    def _make_plain(self, path: str) -> None:
        if self._with_journal(path):
            self._put_together(path)

    def _remove_journal(self, of: Entry | None) -> None:
        """One that stays belongs to no file any more, and `mpiloc recover` removes it."""
        if of:
            with suppress(OSError):
                self.plain.remove(tail_of(of.journal))
                self.plain.remove(of.journal)
