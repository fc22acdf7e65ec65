"""Adds a job's parts to a table. The job has succeeded once its journal is gone, and until then has added nothing."""

import hashlib
import itertools
import os
import posixpath
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from mpiloc.runtime import attempts
from mpiloc.storage.commit.contents import LOAD_DIGITS, SUCCESS, Contents
from mpiloc.storage.commit.replacement import NEW, STAGED, Replacement
from mpiloc.storage.locations import Location

_appends_to: defaultdict[Location, "itertools.count[int]"] = defaultdict(itertools.count)


def new_prefix(table: Location, name: str | None) -> str:
    """Give the start of an append's parts: the time, and a number that a rerun of the same load has too."""
    if name is None and attempts.job_id():
        name = f"{attempts.job_id()} {next(_appends_to[table])}"
    digest = os.urandom(16) if name is None else hashlib.sha256(name.encode(errors="surrogatepass")).digest()
    load = int.from_bytes(digest) % 10**LOAD_DIGITS
    return f"{time.strftime('%Y%m%d%H%M%S', time.gmtime())}-{load:0{LOAD_DIGITS}}-"


def has_load(table: Contents, prefix: str) -> bool:
    """Tell whether an earlier run of the load with this prefix has added its parts."""
    load = prefix[prefix.index("-") :]
    return any(load in posixpath.basename(name) for folder in table.folders for name in table.rows_in(folder))


@dataclass(frozen=True)
class Addition(Replacement):
    """Each step moves one file in, under a name that no other job has."""

    def start(self, staged: Location) -> None:
        """Raise OSError with the table as it was, or else with the journal left for a later run."""
        fs = self._output.fs
        for folder in self.journal.in_pieces:
            fs.makedirs((self._output / folder).path)
        self.journal.save(self.file)
        try:
            self._put_up_warnings()
            ending = STAGED if self.journal.suffix else ""
            for step in self.journal.steps:
                fs.rename((staged / NEW / step.name).path + ending, (self._output / step.name).path)
            self._flush_folders()
            self._end()
        except BaseException:
            with suppress(OSError):
                self.resume()
            raise

    def resume(self) -> None:
        """Take the parts out again, since whoever saw the job fail will run it again."""
        self._put_up_warnings()
        for step in self.journal.steps:
            self._output.fs.remove((self._output / step.name).path)
        self._end()
        self._work.fs.remove(self._work.path)

    def _flush_folders(self) -> None:
        """A new partition's name must outlast a crash too."""
        above = {at.parent for folder in self._changed_directories for at in folder.lineage() if at != self._output}
        for folder in above:
            if self._output in folder.lineage():
                folder.fs.flush(folder.path)

    def _end(self) -> None:
        self._take_down_warnings()
        self.file.fs.remove(self.file.path)
        self.file.fs.flush(self.file.parent.path)


def renew_marker(table: Location, before: Contents) -> None:
    """Parts count as a job's if they are no newer than the _SUCCESS, so it stays as it is beside others' parts."""
    if all(name in before.job_files for folder in before.folders for name, _ in before.parts_in(folder)):
        marker = table / SUCCESS
        with suppress(OSError):
            if not before.find(SUCCESS):
                marker.create_empty()
            marker.fs.touch(marker.path)
