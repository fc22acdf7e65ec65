"""Reads the head of a CSV file: its separator, and the names of its columns."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from mpiloc.errors import MpilocError
from mpiloc.formats.runs import TextReader
from mpiloc.formats.split_file import SplitFile
from mpiloc.formats.tables.csv.records import FIRST_LOOK, LINE, Head
from mpiloc.formats.tables.text_records import line_breaks
from mpiloc.kernels.csv import Dialect

SEPARATORS = (b",", b"\t", b";", b"|", b"\x01")
# Excel's way to name the separator.
_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"])"?(\r\n|\r|\n)')
_STANDARD_FIELD = re.compile(rb'(?:"((?:[^"]|"")*)"|([^,\r\n]*))(,?)')
_COMPARED_ROWS = 10
_SKIP_ADVICE = "if lines come before the header, skip= drops them"


@dataclass(frozen=True)
class HeadReader:
    """Without a `separator`, it takes the one of SEPARATORS that divides the first rows evenly."""

    separator: bytes | None
    quote: bytes
    escape: bytes
    has_header: bool
    names: Sequence[str] | None
    skip: int

    def read(self, split: SplitFile, reader: TextReader) -> Head | None:
        """Give None for a file with no record. Raise MpilocError where its first record cannot be a header."""
        text = b""
        for run in reader.runs(split, 0, split.size, 4 * FIRST_LOOK):
            text += run
            rest = memoryview(text)[self._after_preamble(text)[0] :]
            if len(rest) > reader.max_record or (len(rest) >= FIRST_LOOK and self._has_whole_record(rest)):
                break
        start, separator = self._after_preamble(text)
        if not (rest := memoryview(text)[start:]):
            return None
        dialect = self._dialect(separator or self._even_separator(rest, split.name))
        first = _records(dialect, rest)[0]
        scan = dialect.scan(first, in_quotes=False)
        if self.has_header and scan.ends_in_quotes:
            raise MpilocError(f"{split.name}: a quote is misplaced in the header; {_SKIP_ADVICE}")
        start += len(first) * self.has_header
        lines = line_breaks(memoryview(text)[:start]) + (start == len(text) and text[-1] not in b"\r\n")
        # Text in UTF-8 has at least half the bytes that it has in the file.
        return Head(dialect, self._names(_fields(dialect, first), split.name), lines, 2 * start + 3)

    def _has_whole_record(self, text: memoryview) -> bool:
        scans = (
            self._dialect(each).scan(text, in_quotes=False)
            for each in ([self.separator] if self.separator else SEPARATORS)
        )
        return all(scan.first_end >= 0 or scan.misplaced_quote >= 0 for scan in scans)

    def _dialect(self, separator: bytes) -> Dialect:
        return Dialect(separator, self.quote, self.escape)

    def _after_preamble(self, text: bytes) -> tuple[int, bytes | None]:
        named = _SEPARATOR_LINE.match(text)
        start = named.end() if named and not self.skip else 0
        for _ in range(min(self.skip, len(text))):
            start = LINE.match(text, start).end()  # type: ignore[union-attr]
        return len(text) - len(text[start:].lstrip(b"\r\n")), self.separator or (named and named[1])

    def _even_separator(self, text: memoryview, url: str) -> bytes:
        counts = {}
        for dialect in map(self._dialect, (each for each in SEPARATORS if each in text[: 4 * FIRST_LOOK].tobytes())):
            # The text may end within its last record.
            first, *others = _records(dialect, text)
            counts[dialect.separator] = [len(_fields(dialect, record)) for record in [first, *(others[:-1] or others)]]
        dividing = {separator: each for separator, each in counts.items() if each[0] > 1}
        even = [separator for separator, each in dividing.items() if len(set(each)) == 1]
        if len(even) > 1:
            raise MpilocError(
                f"{url} may be divided by {even[0].decode()!r} or by {even[1].decode()!r}; name one with separator="
            )
        return max(even or dividing or [b","], key=lambda separator: counts.get(separator, [0])[0])

    def _names(self, fields: list[bytes], url: str) -> tuple[str, ...]:
        if self.names is not None:
            if len(self.names) != len(fields):
                raise MpilocError(f"{url} has {len(fields)} columns, and {len(self.names)} are named")
            return tuple(self.names)
        try:
            found = [field.decode().strip() if self.has_header else "" for field in fields]
        except UnicodeError:
            raise MpilocError(
                f'{url}: its header is not UTF-8; name the file\'s encoding, as in encoding="cp1252"'
            ) from None
        if self.has_header and len(found) > 2 and not any(found[1:]):
            raise MpilocError(f"{url}: its header names no column but {found[0]!r}; {_SKIP_ADVICE}")
        names = tuple(name or f"column{number}" for number, name in enumerate(found))
        name, count = Counter(names).most_common(1)[0]
        if count > 1:
            raise MpilocError(f"{url} has {count} columns named {name!r}; header=False or names= gives them others")
        return names


def _records(dialect: Dialect, text: memoryview) -> list[memoryview]:
    starts = [*dialect.record_starts(text)[: _COMPARED_ROWS + 1], len(text)]
    return [text[starts[number] : starts[number + 1]] for number in range(min(_COMPARED_ROWS, len(starts) - 1))]


def _fields(dialect: Dialect, record: memoryview) -> list[bytes]:
    fields = []
    for field in _STANDARD_FIELD.finditer(bytes(dialect.to_standard(record))):
        fields.append(field[2] if field[1] is None else field[1].replace(b'""', b'"'))
        if not field[3]:
            break
    return fields
