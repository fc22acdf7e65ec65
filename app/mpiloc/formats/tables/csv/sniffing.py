"""Reads the header of a CSV file: its separator, and the names of its columns."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from mpiloc.errors import MpilocError
from mpiloc.formats.runs import TextReader
from mpiloc.formats.split_file import SplitFile
from mpiloc.formats.tables.csv.records import FIRST_LOOK, HIVE, LINE, FileHeader
from mpiloc.formats.tables.text_records import line_breaks
from mpiloc.kernels.csv import Dialect

SEPARATORS = (b",", b"\t", b";", b"|", HIVE.separator)
# Excel's way to name the separator.
_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"])"?(\r\n|\r|\n)')
_STANDARD_FIELD = re.compile(rb'(?:"((?:[^"]|"")*)"|([^,\r\n]*))(,?)')
_BLANK_LINES = re.compile(rb"(?: *[\r\n])*(?: *\Z)?")
_COMPARED_ROWS = 10
_PADDED_SEPARATORS = (b",", b"\t", b";", b"|")
_NUMBER = re.compile(rb"[-+.\deE]*")
_SKIP_ADVICE = "if lines come before the header, skip= drops them"


@dataclass(frozen=True)
class Sniffer:
    """Without a `separator`, it takes the one of SEPARATORS that divides the first rows evenly.

    The other settings that are None are also taken from the file.
    """

    separator: bytes | None
    quote: bytes | None
    escape: bytes
    trim: bool | None
    header: bool | None
    names: Sequence[str] | None
    skip: int
    # Then a first row that is no header may itself be bad.
    has_bad_rows: bool = False

    @property
    def has_header(self) -> bool:
        return self.names is None if self.header is None else self.header

    def read(self, split: SplitFile, reader: TextReader) -> FileHeader | None:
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
        separator = separator or self._even_separator(rest, split.name)
        dialect = self._dialect_of(separator, rest)
        self._check_padding(dialect, rest, split.name)
        first = _records(dialect, rest)[0]
        scan = dialect.scan(first, in_quotes=False)
        if self.has_header and scan.ends_in_quotes:
            raise MpilocError(f"{split.name}: a quote is misplaced in the header; {_SKIP_ADVICE}")
        start += len(first) * self.has_header
        lines = line_breaks(memoryview(text)[:start]) + (start == len(text) and text[-1] not in b"\r\n")
        fields = _fields(dialect, first)
        if self.has_bad_rows and not self.has_header:
            rows = [_fields(dialect, record) for record in _records(dialect, rest)]
            width = len(self.names) if self.names else Counter(map(len, rows)).most_common(1)[0][0]
            fields = next((row for row in rows if len(row) == width), fields)
        # Text in UTF-8 has at least half the bytes that it has in the file.
        return FileHeader(dialect, self._names(fields, split.name), lines, 2 * start + 3)

    def _has_whole_record(self, text: memoryview) -> bool:
        separators = [self.separator] if self.separator else SEPARATORS
        scans = (self._dialect(each).scan(text, in_quotes=False) for each in separators)
        return all(scan.first_end >= 0 or scan.misplaced_quote >= 0 for scan in scans)

    def _dialect(self, separator: bytes) -> Dialect:
        if self.quote is None and separator == HIVE.separator and not self.escape:
            return HIVE._replace(is_padded=bool(self.trim))
        return Dialect(separator, b'"' if self.quote is None else self.quote, self.escape, bool(self.trim))

    def _dialect_of(self, separator: bytes, text: memoryview) -> Dialect:
        """It is padded if a space follows each separator of the header, or without one of the first rows."""
        dialect = self._dialect(separator)
        if self.trim is not None or separator not in _PADDED_SEPARATORS or separator + b" " not in bytes(text):
            return dialect
        padded = dialect._replace(is_padded=True)
        records = _records(padded, text)
        return padded if _are_padded(padded, records[:1] if self.has_header else records) else dialect

    def _check_padding(self, dialect: Dialect, text: memoryview, url: str) -> None:
        if self.trim is not None or dialect.is_padded or not self.has_header:
            return
        if dialect.separator not in _PADDED_SEPARATORS or dialect.separator + b" " not in bytes(text):
            return
        padded = dialect._replace(is_padded=True)
        rows = _records(padded, text)[1:]
        if len(rows) < 2 or not _are_padded(padded, rows):
            return
        # A number is the same either way.
        if not all(_NUMBER.fullmatch(field) for row in rows for field in _fields(padded, row)[1:]):
            raise MpilocError(
                f"{url} has a space after each {dialect.separator.decode()!r} of its first rows, but not of its "
                "header; trim=True drops the spaces around its fields, and trim=False keeps them"
            )

    def _after_preamble(self, text: bytes) -> tuple[int, bytes | None]:
        named = _SEPARATOR_LINE.match(text)
        start = named.end() if named and not self.skip else 0
        for _ in range(min(self.skip, len(text))):
            start = LINE.match(text, start).end()  # type: ignore[union-attr]
        start = _BLANK_LINES.match(text, start).end()  # type: ignore[union-attr]
        return start, self.separator or (named and named[1])

    def _even_separator(self, text: memoryview, url: str) -> bytes:
        # Unlike the others, it is never part of a text.
        if HIVE.separator in LINE.match(text)[0]:  # type: ignore[index]
            return HIVE.separator
        counts = {}
        beginning = text[: 4 * FIRST_LOOK].tobytes()
        for dialect in (self._dialect_of(each, text) for each in SEPARATORS if each in beginning):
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
            if self.header is None and all(map(_is_same_name, fields, self.names)):
                raise MpilocError(f"{url} begins with the given names; say header=True, or False if that is a row")
            return tuple(self.names)
        try:
            found = [field.decode().strip() if self.has_header else "" for field in fields]
        except UnicodeError:
            raise MpilocError(
                f'{url}: its header is not UTF-8; name the file\'s encoding, as in encoding="cp1252"'
            ) from None
        if self.has_header and len(found) > 2 and not any(found[1:]):
            raise MpilocError(f"{url}: its header names no column but {found[0]!r}; {_SKIP_ADVICE}")
        return tuple(name or f"column{number}" for number, name in enumerate(found))


def _is_same_name(field: bytes, name: str) -> bool:
    return field.decode(errors="replace").strip().casefold() == name.casefold()


def _records(dialect: Dialect, text: memoryview) -> list[memoryview]:
    """Give the first few, less the lines of spaces."""
    edges = [*dialect.record_starts(text)[: _COMPARED_ROWS + 1], len(text)]
    first, *others = [text[start:end] for start, end in pairwise(edges[: _COMPARED_ROWS + 1])]
    return [first, *(record for record in others if not _BLANK_LINES.fullmatch(record))]


def _are_padded(dialect: Dialect, records: Sequence[memoryview]) -> bool:
    """Whether a space follows each separator outside quotes, but for those of empty fields."""
    text = b"".join(records)
    if dialect.quote:
        text = re.sub(rb"%s[^%s]*%s" % ((re.escape(dialect.quote),) * 3), b"_", text)
    separator = re.escape(dialect.separator)
    return dialect.separator + b" " in text and not re.search(rb"%s[^ \r\n%s]" % (separator, separator), text)


def _fields(dialect: Dialect, record: memoryview) -> list[bytes]:
    fields = []
    for field in _STANDARD_FIELD.finditer(bytes(dialect.to_standard(record))):
        fields.append(field[2] if field[1] is None else field[1].replace(b'""', b'"'))
        if not field[3]:
            break
    return fields
