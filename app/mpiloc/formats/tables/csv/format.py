"""CSV as a table."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.base import PathLike
from mpiloc.formats.delimited import LINE_BREAK
from mpiloc.formats.runs import TextReader, with_codec
from mpiloc.formats.split_file import SplitFile, look_into
from mpiloc.formats.tables.base import TableFormat, worthwhile_bytes
from mpiloc.formats.tables.csv.records import CsvRecords, FileHeader
from mpiloc.formats.tables.csv.sniffing import Sniffer
from mpiloc.formats.tables.csv.values import ValueReader
from mpiloc.formats.tables.filters import Conditions
from mpiloc.formats.tables.spellings import usual_spellings
from mpiloc.formats.tables.table import Contents, Table
from mpiloc.formats.tables.text_records import CHUNK_BYTES, GivenTypes, given_types, sample_sizes
from mpiloc.sizes import MIB
from mpiloc.storage import StoredFile

# In a file with no quotes, a rank must look so far ahead to know that its first line is not within a field.
DEFAULT_MAX_ROW = 2 * MIB
# Deflate's limit. A compressed file that is so much smaller than its sample has surely been read to its end.
SHRINKING = 1032


class _Headers(NamedTuple):
    usual: FileHeader
    others: dict[str, FileHeader]


class Csv(TableFormat):
    """A table in text, read as `parquet` reads one. docs/tables.md explains the options.

    Types that `schema` does not give are inferred from a sample. The job raises MpilocError, with the file, the row and
    the column, for a value that does not fit its type, a row with too few or too many fields, or a misplaced quote.
    `bad_rows` names a file in which rows of the first two kinds are set aside instead.
    """

    library = "pyarrow.csv"

    def __init__(
        self,
        *paths: PathLike,
        schema: GivenTypes | None = None,
        columns: Sequence[str] | None = None,
        filter: Conditions | None = None,  # noqa: A002
        header: bool | None = None,
        names: Sequence[str] | None = None,
        skip: int = 0,
        separator: str | None = None,
        quote: str | None = "auto",
        escape: str | None = None,
        null: str | Sequence[str] = (),
        decimal: str = ".",
        encoding: str | None = None,
        max_record: int | str = DEFAULT_MAX_ROW,
        trim: bool | None = None,
        bad_rows: PathLike | None = None,
    ) -> None:
        super().__init__(*paths, columns=columns, filter=filter)
        self.bad_rows = bad_rows
        is_quote_given = quote != "auto"
        quote = quote if is_quote_given else '"'
        escape = None if escape == quote else escape
        _check_marks(separator, quote=quote, escape=escape, decimal=decimal or " and ")
        if skip < 0 or (names is not None and (isinstance(names, str) or len(set(names)) < len(names))):
            raise MpilocError("skip= takes a number of lines, and names= a list of different names")
        self._types = given_types(schema)
        if names is None and header is not None and not header and isinstance(schema, pa.Schema):
            names = schema.names
        self._file_headers = Sniffer(
            separator=separator.encode() if separator else None,
            quote=(quote or "").encode() if is_quote_given else None,
            escape=(escape or "").encode(),
            trim=trim,
            header=header,
            names=names,
            skip=skip,
            has_bad_rows=bad_rows is not None,
        )
        self._values = ValueReader([null] if isinstance(null, str) else list(null), decimal, self._types)
        self._reader = TextReader(LINE_BREAK, "row", encoding=encoding, max_record=max_record)

    def is_splittable(self, file: StoredFile) -> bool:
        return self._reader.is_splittable(file)

    def _look_over(self, files: Sequence[StoredFile]) -> tuple[Sequence[StoredFile], Contents]:
        sizes = sample_sizes(files)

        def look(split: SplitFile) -> tuple[StoredFile, FileHeader | None, list[bytes]]:
            split.stored = with_codec(split)
            file_header = self._file_headers.read(split, self._reader)
            size = sizes.get(split.name)
            if file_header is None or size is None or self._types.keys() >= set(file_header.names):
                return split.stored, file_header, []
            records = CsvRecords(split, self._reader, file_header, self.bad_rows)
            return (
                split.stored,
                file_header,
                records.sample(size, partial(self._values.checked, file_header=file_header)),
            )

        found = [(file, file_header, sample) for file, file_header, sample in look_into(files, look) if file_header]
        if not found:
            return [], Contents([pa.schema(self._types)])
        spellings = usual_spellings((file_header.names for _, file_header, _ in found), {*self._types, *self._named()})
        if spellings:
            found = [(file, _respelled(file_header, spellings), sample) for file, file_header, sample in found]
        file_headers = _Headers(
            found[0][1], {file.url: file_header for file, file_header, _ in found if file_header != found[0][1]}
        )
        texts = self._sampled_columns((file_header, sample) for _, file_header, sample in found)
        _check_related(file_headers, found[0][0].url)
        is_whole = len(sizes) == len(files) and all(
            file.size <= sizes[file.url] // (SHRINKING if file.codec else 1) for file, _, _ in found
        )
        inferred = {
            name: self._values.infer(each, is_whole=is_whole) for name, each in texts.items() if name not in self._types
        }
        types = {name: inferred[name][0] if name in inferred else self._types[name] for name in texts}
        text_fallbacks = {name: reason for name, (_, reason) in inferred.items() if reason}
        return [file for file, _, _ in found], Contents(
            [pa.schema(types)], file_headers, text_fallbacks, self._types, infers_more=True
        )

    def _sampled_columns(self, samples: Iterable[tuple[FileHeader, list[bytes]]]) -> dict[str, list[pa.Array]]:
        """Like files are parsed as one, since each call of Arrow's takes time and memory for each column."""
        runs: dict[FileHeader, list[bytes]] = {}
        for file_header, sample in samples:
            runs.setdefault(file_header._replace(lines=0, end=0), []).extend(sample)
        columns: dict[str, list[pa.Array]] = {}
        for file_header, own in runs.items():
            batch = self._values.texts(memoryview(b"\n".join(own)), file_header)
            for name, column in zip(batch.schema.names, batch.columns, strict=True):
                columns.setdefault(name, []).append(column)
        return columns

    def _stored_batches(self, split: SplitFile, table: Table, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        file_header = table.details.others.get(split.name, table.details.usual)
        counts = Counter(file_header.names)
        if repeated := [name for name in names if counts[name] > 1]:
            raise MpilocError(
                f"{split.name} has {counts[repeated[0]]} columns named {repeated[0]!r}; "
                "names= with header=True gives them others"
            )
        types = {name: table.stored.field(name).type for name in names if name in counts}
        # With none of these columns, the rows must still be counted.
        types = types or {file_header.names[0]: pa.binary()}
        parse = partial(self._values.batch, file_header=file_header, types=types)
        chunk = max(CHUNK_BYTES, worthwhile_bytes(len(types)))
        records = CsvRecords(split, self._reader, file_header, self.bad_rows)
        return filter(len, records.parsed(split.start, split.end, parse, chunk))


def _respelled(file_header: FileHeader, spellings: Mapping[str, str]) -> FileHeader:
    return file_header._replace(names=tuple(spellings.get(name, name) for name in file_header.names))


def _check_marks(separator: str | None, **marks: str | None) -> None:
    for option, mark in marks.items():
        if mark is not None and not (len(mark) == 1 and mark.isascii() and mark not in "\0\r\n"):
            raise MpilocError(f"{option}= takes one ASCII character")
    if separator is not None and (
        not separator or {"\0", "\r", "\n", marks["quote"], marks["escape"]} & set(separator)
    ):
        raise MpilocError(f"{separator!r} cannot be the separator, which is not empty and has no line break or quote")


def _check_related(file_headers: _Headers, usual_url: str) -> None:
    """Parts without a header would each lose a row to it, and add its values as columns."""
    for url, file_header in file_headers.others.items():
        if 2 * len(set(file_header.names) & set(file_headers.usual.names)) < min(
            len(file_header.names), len(file_headers.usual.names)
        ):
            raise MpilocError(
                f"{url} has the columns {list(file_header.names)}, "
                f"but {usual_url} has {list(file_headers.usual.names)}; "
                "if these files have no header, say header=False"
            )
