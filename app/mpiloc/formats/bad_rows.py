"""The rows of text that a rank has set aside, and their places in their files."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from mpiloc.errors import MpilocError
from mpiloc.sizes import MIB, format_size

FORMAT_VERSION = 1
# Of one rank. Rank 0 holds those of all.
MOST_BYTES = 32 * MIB
MOST_IN_A_ROW = 1000
# How each line of the file begins.
MARK = b'{"format_version": '


class BadRow(NamedTuple):
    # The lines of its split that lie before it.
    lines_before: int
    cause: str
    text: bytes


@dataclass
class SplitLog:
    """`target` is the file for its bad rows. `lines` is None until all of the split has been read."""

    target: str
    url: str
    start: int
    end: int
    # The file's lines before its first row.
    leading_lines: int
    lines: int | None = None
    rows: list[BadRow] = field(default_factory=list)


class BadRowLog:
    def __init__(self) -> None:
        self.splits: list[SplitLog] = []
        self._bytes = self._in_a_row = 0

    def add(self, split: SplitLog, row: BadRow) -> None:
        """Raise MpilocError if there are too many."""
        split.rows.append(row)
        self._bytes += len(row.cause) + len(row.text)
        self._in_a_row += 1
        if self._bytes > MOST_BYTES or self._in_a_row > MOST_IN_A_ROW:
            amount = format_size(MOST_BYTES) if self._bytes > MOST_BYTES else f"{MOST_IN_A_ROW:,} in a row"
            problem = f"one rank's bad rows exceed {amount}, so an option is probably wrong"
            raise MpilocError(f"{problem}; the last is in {split.url}: {row.cause}")

    def note_good_row(self) -> None:
        self._in_a_row = 0


def json_lines_of(splits: Iterable[SplitLog]) -> Iterator[str]:
    """Give each row once, although a query may have read it twice.

    A line's number is null if a limit has left a split before it unread.
    """
    lines_before: dict[tuple[str, int], int] = {}
    found: dict[tuple[str, int, int], tuple[int | None, BadRow]] = {}
    for split in sorted(splits, key=lambda split: (split.url, split.start)):
        before = lines_before.get((split.url, split.start)) if split.start else split.leading_lines
        if before is not None and split.lines is not None:
            lines_before[split.url, split.end] = before + split.lines
        for row in split.rows:
            if before is None:
                found[split.url, split.start, row.lines_before] = None, row
            else:
                line = before + row.lines_before + 1
                found[split.url, 0, line] = line, row
    for (url, _, _), (number, row) in sorted(found.items()):
        text = row.text.decode(errors="surrogateescape")
        fields = {"format_version": FORMAT_VERSION, "file": url, "line": number, "cause": row.cause, "text": text}
        yield json.dumps(fields) + "\n"
