"""The record of a replacement that is under way. A later writer finishes it from that, or takes an append back.

It is JSON, in a hidden file beside an output that is replaced in one step, and else inside the output.
"""

import json
import time
from contextlib import suppress
from typing import NamedTuple, Self

from mpiloc.errors import MpilocError
from mpiloc.storage.locations import Location, read_range
from mpiloc.storage.protocol import Entry

# Version 1 lacks `is_append`.
FORMAT_VERSION = 2
ENDING = ".mpiloc-journal"
# An empty file whose name begins so, and ends in the parts' suffix, lies in a directory while that lacks some rows.
UNFINISHED = "REPLACEMENT-UNFINISHED"
# So long a reader waits for a replacement to end, before it takes that for a killed writer's.
PATIENCE_SECONDS = 2


class Step(NamedTuple):
    """The entry of this name goes aside if there is an `old` one, and then the new one, if any, takes its place."""

    name: str
    # The stamp of the old entry.
    old: tuple[int, int, int] | None
    has_new: bool


class Journal(NamedTuple):
    # The output, from the journal's directory.
    output: str
    # From the output: the directory that holds `new` and `old`, in which entries have the names of the steps.
    work: str
    steps: list[Step]
    # The folders that lack some rows from the first step to the last.
    in_pieces: list[str]
    # These three tell a job's files among the old ones.
    suffix: str
    report: str | None
    marker_time: int | None
    # Then each step is a new file, and a later writer takes the steps back.
    is_append: bool = False

    def save(self, file: Location) -> None:
        with file.fs.create(file.path) as writer:
            writer.write(json.dumps({"format_version": FORMAT_VERSION, **self._asdict()}).encode())
        # It holds only names, and other users' jobs must know what to make of it.
        file.fs.set_permission(file.path, 0o644)
        file.fs.flush(file.path)
        file.fs.flush(file.parent.path)

    @classmethod
    def load(cls, file: Location) -> Self | None:
        """Give None if it is gone, or was cut short, which is before any step. Raise MpilocError for a later format."""
        fields = None
        with suppress(FileNotFoundError, ValueError):
            stored = file.fs.locate(file.fs.stat(file.path), None)
            fields = json.loads(b"".join(map(bytes, read_range(stored, 0, stored.size, ""))))
        if fields is None:
            return None
        if fields.pop("format_version") > FORMAT_VERSION:
            raise MpilocError(f"{file} was left by a later release of mpiloc, which must finish that replacement")
        steps = [Step(name, old and tuple(old), has_new) for name, old, has_new in fields.pop("steps")]
        return cls(steps=steps, **fields)


def journal_beside(output: Location) -> Location:
    # A name may have 255 bytes, and a character four.
    return output.parent / f".{output.name[:50]}{ENDING}"


def journal_inside(output: Location) -> Location:
    return output / ENDING


def list_whole(directory: Location) -> list[Entry]:
    """List a directory for a reader of its rows. Raise MpilocError if a replacement has left some of them out."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        entries = directory.readable.listdir(directory.path)
        if not any(entry.name.startswith(UNFINISHED) for entry in entries):
            return entries
        if time.monotonic() >= deadline:
            problem = "is being replaced in part, or a job was killed at that"
            raise MpilocError(f"{directory} {problem}; the next job that writes there finishes it")
        time.sleep(0.05)
