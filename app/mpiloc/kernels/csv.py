"""The records and the numbers of CSV; src/csv.cpp has the rules."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

import _mpiloc_native as native
from mpiloc.kernels.columns import column_with_nulls, nullable_array


class Scan(NamedTuple):
    """The ends of a text's first and last records, and a closing quote that does not end its field; or -1 for each."""

    first_end: int
    last_end: int
    misplaced_quote: int
    ends_in_quotes: bool


class Dialect(NamedTuple):
    """The quote and the escape are one byte, or empty. Every text must begin at the start of a line."""

    separator: bytes
    quote: bytes
    escape: bytes
    # Whether the spaces around a field are no part of it.
    is_padded: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether Arrow and `narrowed` take it as it is."""
        return len(self.separator) == 1 and not (self.escape or self.is_padded)

    def scan(self, text: memoryview, *, in_quotes: bool) -> Scan:
        return Scan(*self._native().scan(text, in_quotes))

    def record_starts(self, text: memoryview) -> Sequence[int]:
        """An empty line is no record."""
        starts: memoryview = self._native().record_starts(text)
        return starts.cast("q") if len(starts) else ()

    def narrowed(self, text: memoryview, kept: Sequence[bool]) -> memoryview | None:
        """Give the records with only some fields and an empty last one, or None if one has another number of fields.

        The dialect must be plain.
        """
        return self._native().narrowed(text, bytes(kept))

    def to_standard(self, text: memoryview) -> memoryview:
        """Give the same records with commas and double quotes."""
        return self._native().to_standard(text)

    def _native(self) -> native.CsvDialect:
        return native.CsvDialect(self.separator, self.quote, self.escape, self.is_padded)


def read_numbers(texts: pa.Array, kind: pa.DataType, point: str = ".") -> pa.Array | int:
    """Give int64 or float64, or else the first row that is no such number or would lose something as one."""
    read = native.read_integers if kind == pa.int64() else native.read_floats
    values, has_value, bad_row = read(column_with_nulls(texts), point)
    return int(bad_row) if bad_row >= 0 else nullable_array(kind, values, has_value)
