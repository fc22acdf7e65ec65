"""Where the records of a CSV file begin, although a quoted field may hold line breaks.

A record belongs to the split that owns its first line. At that split's start the text is either inside quotes or not,
and nothing is guessed: both readings are followed until one breaks the rules, or until they agree.

  ahead    If the reading "inside" cannot finish its record, it is wrong, or else that record's owner fails the job.
  behind   Both readings are run from an ever earlier line up to the split. At the file's start there is just one.

Most splits are settled by their first quote, and a rank knows the answer for a split that follows its last.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mpiloc.formats.base import PathLike
from mpiloc.formats.runs import TextReader
from mpiloc.formats.split_file import SplitFile
from mpiloc.formats.tables.text_records import CHUNK_BYTES, BadRecord, TextRecords
from mpiloc.kernels.csv import Dialect, Scan
from mpiloc.sizes import KIB

FIRST_LOOK = 4 * KIB
LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n|\Z)")
HIVE = Dialect(b"\x01", b"", b"")


class FileHeader(NamedTuple):
    """What a file's first lines say. The `lines` that are no rows, a header among them, end before the offset `end`."""

    dialect: Dialect
    names: tuple[str, ...]
    lines: int
    end: int

    @property
    def is_hives(self) -> bool:
        r"""In Hive's text, \N is null, and an empty field of text is not."""
        return self.dialect._replace(is_padded=False) == HIVE


class CsvRecords(TextRecords):
    def __init__(
        self, split: SplitFile, reader: TextReader, file_header: FileHeader, bad_rows: PathLike | None = None
    ) -> None:
        super().__init__(split, reader, bad_rows)
        self._file_header = file_header
        self._dialect = file_header.dialect
        self._leading_lines = file_header.lines

    def starts(self, text: memoryview) -> Sequence[int]:
        return self._dialect.record_starts(text)

    def between(self, start: int, end: int, chunk: int = CHUNK_BYTES) -> Iterator[memoryview]:
        with self._split.looking_around():
            in_quotes = is_foreign = self._starts_in_quotes(start)
        unfinished = b""
        for text in self._lines(start, end, chunk):
            scan = self._dialect.scan(text, in_quotes=in_quotes)
            in_quotes = scan.ends_in_quotes
            if is_foreign and scan.first_end >= 0:
                is_foreign = False
                text = text[scan.first_end :]
                scan = self._dialect.scan(text, in_quotes=False)
            if is_foreign:
                continue
            self._check(unfinished, text, scan)
            if in_quotes and scan.last_end < 0:
                unfinished += text
                continue
            cut = scan.last_end if in_quotes else len(text)
            yield memoryview(unfinished + text[:cut]) if unfinished else text[:cut]
            unfinished = bytes(text[cut:])
        self._split.notes["in quotes"] = {end: in_quotes}
        if unfinished:
            yield self._finished(unfinished, end)

    def _finished(self, record: bytes, offset: int) -> memoryview:
        for text in self._lines_from(offset):
            scan = self._dialect.scan(text, in_quotes=True)
            if scan.first_end >= 0:
                text = text[: scan.first_end]
                scan = scan._replace(misplaced_quote=-1, ends_in_quotes=False)
            self._check(record, text, scan)
            record += text
            if not scan.ends_in_quotes:
                return memoryview(record)
        raise BadRecord(memoryview(record), 0, f"a quote is never closed{self._advice}")

    def _check(self, unfinished: bytes, text: memoryview, scan: Scan) -> None:
        if scan.misplaced_quote >= 0:
            found = str(text[max(0, scan.misplaced_quote - 15) : scan.misplaced_quote + 15], errors="replace")
            problem = f"a quoted field goes on after its closing quote, in {found!r}{self._advice}"
            raise BadRecord(memoryview(unfinished + text), len(unfinished) + scan.misplaced_quote, problem)
        if (
            unfinished
            and len(unfinished) + (scan.first_end if scan.first_end >= 0 else len(text)) > self._reader.max_record
        ):
            raise BadRecord(memoryview(unfinished), 0, f"a quote is never closed, or the row {self._reader.too_long}")

    @property
    def _advice(self) -> str:
        escape = "" if self._dialect.escape else 'escape="\\\\" reads Spark\'s \\", and '
        return f"; {escape}quote=None takes quotes as text"

    def _starts_in_quotes(self, start: int) -> bool:
        if start == 0 or not self._dialect.quote:
            return False
        if (known := self._split.notes.get("in quotes", {}).get(start)) is not None:
            return bool(known)
        if not self._could_finish_a_record(start):
            return False
        distance = FIRST_LOOK
        while len(readings := self._readings_after(max(0, start - distance), start)) > 1:
            distance *= 8
        return True in readings

    def _could_finish_a_record(self, start: int) -> bool:
        length = 0
        for text in self._lines_from(start):
            scan = self._dialect.scan(text, in_quotes=True)
            if scan.first_end >= 0 or not scan.ends_in_quotes:
                return True
            if scan.misplaced_quote >= 0 or (length := length + len(text)) > self._reader.max_record:
                return False
        return False

    def _readings_after(self, start: int, end: int) -> set[bool]:
        """Give the states in which the text may be at `end`."""
        # Each with the bytes for which it has been inside one record.
        readings = {False: 0, True: 0} if start else {False: 0}
        for text in self._lines(start, end, CHUNK_BYTES):
            scans = [(self._dialect.scan(text, in_quotes=state), length) for state, length in readings.items()]
            readings = {}
            for scan, before in scans:
                length = before + len(text) if scan.first_end < 0 else 0
                if scan.misplaced_quote < 0 and length <= self._reader.max_record:
                    readings[scan.ends_in_quotes] = min(length, readings.get(scan.ends_in_quotes, length))
        return set(readings)

    def _lines_from(self, start: int) -> Iterator[memoryview]:
        size = FIRST_LOOK
        while start < self._split.size:
            yield from self._lines(start, start + size, CHUNK_BYTES)
            start = start + size
            size = min(4 * size, CHUNK_BYTES)

    def _lines(self, start: int, end: int, chunk: int) -> Iterator[memoryview]:
        """The first split owns all of the header, however short it is, and drops it."""
        start, end = (min(self._split.size, offset and max(offset, self._file_header.end)) for offset in (start, end))
        to_drop = 0 if start else self._file_header.lines
        if start >= end:
            return
        for text in self._reader.runs(self._split, start, end, chunk):
            while to_drop and (line := LINE.match(text)) and line.end():
                to_drop -= 1
                text = text[line.end() :]
            if text:
                yield text
