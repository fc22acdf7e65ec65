"""Tables in text: how they are sampled, and how a fault in one is traced to its row."""

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TypeAlias, TypeVar

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.bad_rows import BadRow, SplitLog
from mpiloc.formats.base import PathLike
from mpiloc.formats.runs import TextReader
from mpiloc.formats.split_file import SplitFile
from mpiloc.sizes import GIB, KIB, MIB
from mpiloc.storage import StoredFile

T = TypeVar("T")

GivenTypes: TypeAlias = pa.Schema | Mapping[str, pa.DataType | str]

# Arrow's parsers cost a little for each call and each column.
CHUNK_BYTES = 2 * MIB
# Types are inferred from about so much of the input, in so many pieces. A smaller input is sampled whole.
SAMPLE_BYTES = 2 * MIB
SAMPLE_PIECES = 8
SAMPLED_FILES = 64
# To name a fault's row, the file is read up to it. Further in, that would take too long.
COUNTED_BYTES = 2 * GIB


class ConversionError(Exception):
    """Some record of a text cannot be parsed. If the text is one record, the message says why."""


class BadRecord(Exception):
    """`text` begins with a record, and the faulty one holds `offset`."""

    def __init__(self, text: memoryview, offset: int, problem: str) -> None:
        self.text = text
        self.offset = offset
        self.problem = problem


class TextRecords(ABC):
    """The records of one file. With a path in `bad_rows`, one that cannot be converted is set aside for that file."""

    def __init__(self, split: SplitFile, reader: TextReader, bad_rows: PathLike | None) -> None:
        self._split = split
        self._reader = reader
        self._bad_rows = bad_rows
        # The lines before the first record, as far as they have been read.
        self._leading_lines = 0

    @abstractmethod
    def between(self, start: int, end: int, chunk: int = CHUNK_BYTES) -> Iterator[memoryview]:
        """Give runs of the records that a split from `start` to `end` would own.

        Raise BadRecord for a malformed one.
        """

    @abstractmethod
    def starts(self, text: memoryview) -> Sequence[int]:
        """Give the offset of each record of a run."""

    def parsed(self, start: int, end: int, parse: Callable[[memoryview], T], chunk: int = CHUNK_BYTES) -> Iterator[T]:
        """Raise MpilocError, with its row, for the first record that is malformed or cannot be converted."""
        log = SplitLog(str(self._bad_rows), self._split.name, start, end, self._leading_lines)
        if self._bad_rows and self._split.bad_rows:
            self._split.bad_rows.splits.append(log)
        runs = lines = 0
        try:
            for text in self.between(start, end, chunk):
                if self._bad_rows:
                    yield from self._parse_around_bad_values(text, parse, log, lines)
                    lines += line_breaks(text)
                else:
                    yield self._parse(text, parse)
                runs += 1
        except BadRecord as fault:
            raise self._traced(fault, start, islice(self.between(start, end, chunk), runs)) from None
        log.lines = lines

    def sample(self, size: int, parse: Callable[[memoryview], T]) -> list[T]:
        """Parse about so many bytes: of the file's start and, if it can be split, of its end and of places between."""
        length = self._split.size
        if not self._reader.is_splittable(self._split.stored) or self._split.codec:
            return list(islice(self.parsed(0, length, parse, size), 2))
        if length <= size:
            return list(self.parsed(0, length, parse))
        piece = size // SAMPLE_PIECES
        starts = ((length - piece) * number // (SAMPLE_PIECES - 1) for number in range(SAMPLE_PIECES))
        return [parsed for start in starts for parsed in self.parsed(start, start + piece, parse)]

    def _parse(self, text: memoryview, parse: Callable[[memoryview], T]) -> T:
        def problem_in(part: memoryview) -> str:
            try:
                parse(part)
            except ConversionError as error:
                return str(error)
            return ""

        try:
            return parse(text)
        except ConversionError:
            edges = [*self.starts(text), len(text)]
        end = bisect_left(edges, True, 1, len(edges) - 1, key=lambda edge: bool(problem_in(text[:edge])))
        problem = problem_in(text[edges[end - 1] : edges[end]]) or problem_in(text[: edges[end]])
        raise BadRecord(text, edges[end - 1], problem)

    def _parse_around_bad_values(
        self, text: memoryview, parse: Callable[[memoryview], T], log: SplitLog, lines_before: int
    ) -> Iterator[T]:
        """A text that fails is halved, down to single records."""
        try:
            parsed = parse(text)
        except ConversionError as error:
            cause = str(error)
        else:
            if self._split.bad_rows:
                self._split.bad_rows.note_good_row()
            yield parsed
            return
        starts = self.starts(text)
        if len(starts) > 1:
            first = text[: starts[len(starts) // 2]]
            second = text[starts[len(starts) // 2] :]
            yield from self._parse_around_bad_values(first, parse, log, lines_before)
            yield from self._parse_around_bad_values(second, parse, log, lines_before + line_breaks(first))
        elif self._split.bad_rows:
            start = starts[0] if len(starts) else 0
            row = BadRow(lines_before + line_breaks(text[:start]), cause, bytes(text[start:]).rstrip(b"\r\n"))
            self._split.bad_rows.add(log, row)

    def _traced(self, fault: BadRecord, start: int, own_runs: Iterable[memoryview]) -> MpilocError:
        rows = lines = 0
        is_counted = start <= COUNTED_BYTES
        try:
            for runs in (self.between(0, start) if start and is_counted else (), own_runs):
                for text in runs:
                    rows = rows + len(self.starts(text))
                    lines = lines + line_breaks(text)
        except BadRecord as earlier:
            # It may be the cause of this split's.
            fault = earlier
        starts = self.starts(fault.text)
        within = bisect_right(starts, fault.offset)
        line = self._leading_lines + lines + line_breaks(fault.text[: starts[within - 1]]) + 1
        place = f"(line {line})" if is_counted else f"of those after byte {start}"
        return MpilocError(f"{self._split.name}, row {rows + within} {place}: {fault.problem}")


def line_breaks(text: memoryview) -> int:
    data = bytes(text)
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


def sample_sizes(files: Sequence[StoredFile]) -> dict[str, int]:
    """Give the URLs of the files to sample, with the bytes of each."""
    count = min(len(files), SAMPLED_FILES)
    chosen = [files[number * (len(files) - 1) // max(1, count - 1)] for number in range(count)]
    total = sum(file.size for file in chosen)
    return {file.url: max(16 * KIB, -(-SAMPLE_BYTES * file.size // total)) for file in chosen}


def given_types(schema: GivenTypes | None) -> dict[str, pa.DataType]:
    """Raise MpilocError for anything else than a schema, or a dict of types or their names."""
    try:
        return {field.name: field.type for field in pa.schema(schema or [])}
    except (TypeError, ValueError) as error:
        raise MpilocError(f'schema= takes an Arrow schema, or a dict such as {{"zip": "string"}}: {error}') from None
