"""Turns CSV's fields into columns, and infers their types.

Arrow parses, and a type is chosen only if nothing is lost.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from mpiloc.formats.tables.csv.records import FileHeader
from mpiloc.formats.tables.lookalikes import EXAMINED_VALUES, odd_dates, odd_numbers
from mpiloc.formats.tables.text_records import ConversionError
from mpiloc.kernels.columns import with_nulls
from mpiloc.kernels.csv import Dialect, read_numbers
from mpiloc.kernels.packed import to_python
from mpiloc.kernels.text import join_lines

# Arrow would take 007 for 7, and round a long integer into a float.
_NUMBERS = (pa.int64(), pa.float64())
_OTHERS = (
    pa.bool_(),
    pa.date32(),
    pa.time64("us"),
    *(pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")),
)
_MAY_BE_OTHER = re.compile(rb"(?i)true|false|\d\d:\d\d|\d{4}-\d\d-\d\d")
_WORDS_FOR_BOOLEANS = {"true_values": ["true", "True", "TRUE"], "false_values": ["false", "False", "FALSE"]}
_LINE_OF_SPACES = re.compile(rb"(?<![^\r\n])[ \t]+(?![^\r\n])")


@dataclass(frozen=True)
class ValueReader:
    nulls: Sequence[str]
    point: str
    # The columns whose types are the user's, and which take whatever Arrow can read as those.
    given: Collection[str]

    def checked(self, text: memoryview, file_header: FileHeader) -> bytes:
        """Give a copy of the records. Raise ConversionError if one has other fields than the header."""
        self._arrow(text, file_header, {file_header.names[0]: pa.binary()})
        return bytes(text)

    def texts(self, text: memoryview, file_header: FileHeader) -> pa.RecordBatch:
        """Give every field as bytes."""
        return self._arrow(text, file_header, dict.fromkeys(file_header.names, pa.binary()))

    def batch(self, text: memoryview, file_header: FileHeader, types: Mapping[str, pa.DataType]) -> pa.RecordBatch:
        """Raise ConversionError if a record has other fields than the header, or one that does not fit its type."""
        try:
            return self._typed(text, file_header, types)
        except ConversionError:
            if len(file_header.dialect.record_starts(text)) != 1:
                raise
            fields = self.texts(text, file_header)
            for name, kind in types.items():
                try:
                    self._typed(text, file_header, {name: kind})
                except ConversionError:
                    raise ConversionError(self._describe_bad_value(name, kind, fields[name][0].as_py())) from None
            raise

    def infer(self, texts: Sequence[pa.Array], *, is_whole: bool) -> tuple[pa.DataType, str]:
        """Give a column's type, and if that is text against appearances, the reason."""
        column = pa.concat_arrays(texts or [pa.nulls(0, pa.binary())])
        first_bad_row = 0
        for kind in _NUMBERS:
            numbers = read_numbers(column, kind, self.point)
            if isinstance(numbers, int):
                first_bad_row = numbers
            elif numbers.null_count < len(numbers):
                return kind, ""
            elif not is_whole:
                return pa.string(), "the sample has no value there"
            else:
                return pa.null() if column.null_count == len(column) else pa.string(), ""
        lines = join_lines(with_nulls(column, None))
        if _MAY_BE_OTHER.match(lines.lstrip(b"\n")) and lines.count(b"\n") == len(column):
            for kind in _OTHERS:
                with suppress(pa.ArrowInvalid):
                    types = {"field": kind}
                    _read_csv(lines, ["field"], {"quote_char": False}, types, null_values=[], **_WORDS_FOR_BOOLEANS)
                    return kind, ""
        return pa.string(), _fallback_reason(with_nulls(column, None), first_bad_row)

    def _typed(self, text: memoryview, file_header: FileHeader, types: Mapping[str, pa.DataType]) -> pa.RecordBatch:
        strict = {name for name, kind in types.items() if kind in _NUMBERS and name not in self.given}
        parsed = {name: pa.binary() if name in strict else kind for name, kind in types.items()}
        try:
            columns = dict(zip(parsed, self._arrow(text, file_header, parsed).columns, strict=True))
        except ConversionError:
            # A quoted empty field, or one of Hive's, is null except in a column of text. Arrow has one setting for all.
            columns = {}
            for is_text in (True, False):
                if part := {name: kind for name, kind in parsed.items() if _is_text(kind) == is_text}:
                    columns |= zip(
                        part, self._arrow(text, file_header, part, empty_is_null=not is_text).columns, strict=True
                    )
        for name in strict:
            numbers = read_numbers(columns[name], types[name], self.point)
            if isinstance(numbers, int):
                raise ConversionError(name)
            columns[name] = numbers
        return pa.RecordBatch.from_arrays([columns[name] for name in types], list(types))

    def _arrow(
        self,
        text: memoryview,
        file_header: FileHeader,
        types: Mapping[str, pa.DataType],
        *,
        empty_is_null: bool = False,
    ) -> pa.RecordBatch:
        try:
            return self._parsed(text, file_header, types, empty_is_null=empty_is_null)
        except ConversionError:
            # Where there is one column, such a line is a value.
            if len(file_header.names) == 1 or (rest := _without_lines_of_spaces(text, file_header.dialect)) is None:
                raise
        return self._parsed(rest, file_header, types, empty_is_null=empty_is_null)

    def _parsed(
        self, text: memoryview, file_header: FileHeader, types: Mapping[str, pa.DataType], *, empty_is_null: bool
    ) -> pa.RecordBatch:
        dialect = file_header.dialect
        names = file_header.names
        if not dialect.is_plain:
            text = dialect.to_standard(text)
            dialect = Dialect(b",", b'"', b"")
        # Arrow goes through a field that it drops as slowly as through one that it keeps.
        if 2 * len(types) <= len(names) and (narrow := dialect.narrowed(text, [name in types for name in names])):
            text = narrow
            names = (*(name for name in names if name in types), "_".join([*types, "end"]))
        separator, quote, *_ = dialect
        parsing = {"delimiter": separator.decode(), "quote_char": quote.decode() or False, "newlines_in_values": True}
        nulls = [*self.nulls, r"\N"] if file_header.is_hives else list(self.nulls)
        converting = {
            "null_values": [*nulls, ""] if empty_is_null or not file_header.is_hives else nulls,
            "quoted_strings_can_be_null": empty_is_null,
            "decimal_point": self.point,
        }
        try:
            return _read_csv(text, names, parsing, types, **converting)
        except pa.ArrowInvalid as error:
            if not (counts := re.search(r"Expected (\d+) columns, got (\d+)", str(error))):
                raise ConversionError(str(error)) from None
            advice = "; see separator=, and skip= for lines before the header" if len(file_header.names) == 1 else ""
            raise ConversionError(f"it has {counts[2]} fields, and the file has {counts[1]} columns{advice}") from None
        except pa.ArrowNotImplementedError as error:
            raise ConversionError(str(error)) from None

    def _describe_bad_value(self, name: str, kind: pa.DataType, value: bytes) -> str:
        if _is_text(kind):
            return (
                f'{value!r:.80} in the column {name!r} is not UTF-8; name the file\'s encoding, as in encoding="cp1252"'
            )
        origin = "" if name in self.given else ", which a sample of the input has there"
        return (
            f"{value.decode(errors='replace')!r:.80} in the column {name!r} does not fit {kind}{origin}; "
            f"schema={{{name!r}: ...}} sets the type, and null= names the words for a null"
        )


def _read_csv(
    text: Any, names: Sequence[str], parsing: Mapping[str, Any], types: Mapping[str, pa.DataType], **converting: Any
) -> pa.RecordBatch:
    from pyarrow import csv

    if not re.search(rb"[^\r\n]", text):
        return pa.RecordBatch.from_arrays([pa.nulls(0, kind) for kind in types.values()], list(types))
    if bytes(text[:3]) == b"\xef\xbb\xbf":
        # Arrow would drop it, but only where a chunk happens to begin.
        text = b"\n" + text
    # Arrow would set up its own signal handling for each call, which many small files make costly.
    pa.enable_signal_handlers(False)
    table = csv.read_csv(
        pa.py_buffer(text),
        csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
        csv.ParseOptions(**parsing),
        csv.ConvertOptions(column_types=types, include_columns=list(types), strings_can_be_null=True, **converting),
    )
    batches = table.to_batches()
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)


def _without_lines_of_spaces(text: memoryview, dialect: Dialect) -> memoryview | None:
    """Give None if there are none outside quotes."""
    starts = set(dialect.record_starts(text))
    rest = _LINE_OF_SPACES.sub(
        lambda line: b"" if line.start() in starts and dialect.separator not in line[0] else line[0], text
    )
    return memoryview(rest) if len(rest) < len(text) else None


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary()) or pa.types.is_dictionary(kind)


def _fallback_reason(texts: pa.Array, first_bad_row: int) -> str:
    values = [each.decode(errors="replace") for each in to_python(texts[:EXAMINED_VALUES]) if each]
    culprit = texts[first_bad_row].as_py().decode(errors="replace")
    return odd_dates(values) or odd_numbers(values, culprit)
