"""JSON Lines as a table."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from mpiloc.formats.base import PathLike
from mpiloc.formats.delimited import LINE_BREAK
from mpiloc.formats.runs import DEFAULT_MAX_RECORD, TextReader, with_codec
from mpiloc.formats.split_file import SplitFile, look_into
from mpiloc.formats.tables.base import TableFormat
from mpiloc.formats.tables.filters import Conditions
from mpiloc.formats.tables.json_batches import RECORD, BatchParser
from mpiloc.formats.tables.json_inference import infer, lookalike_reason, values_by_key
from mpiloc.formats.tables.json_objects import PLAIN, Members, objects_in
from mpiloc.formats.tables.spellings import usual_spellings
from mpiloc.formats.tables.table import Contents, Table
from mpiloc.formats.tables.text_records import CHUNK_BYTES, GivenTypes, TextRecords, given_types, sample_sizes
from mpiloc.runtime.imports import without_collection
from mpiloc.storage import StoredFile

# A key that a row lacks takes room too, so a run of sparse rows is cut to about so many values.
BATCH_VALUES = 1 << 20


class _JsonRecords(TextRecords):
    def between(self, start: int, end: int, chunk: int = CHUNK_BYTES) -> Iterator[memoryview]:
        return self._reader.runs(self._split, start, end, chunk)

    def starts(self, text: memoryview) -> Sequence[int]:
        return [record.start() for record in RECORD.finditer(text)]


class JsonLines(TableFormat):
    """A table with an object on each line, read as `parquet` reads one.

    Types that `schema` does not give are inferred from a sample, and strings stay text. The job raises MpilocError,
    with the file, the row and the column, for a value that does not fit, and for a key that is in neither the sample
    nor the schema, unless only some columns are read. `bad_rows` names a file in which such rows are set aside instead.
    """

    library = "pyarrow.json"

    def __init__(
        self,
        *paths: PathLike,
        schema: GivenTypes | None = None,
        columns: Sequence[str] | None = None,
        filter: Conditions | None = None,  # noqa: A002
        encoding: str | None = None,
        max_record: int | str = DEFAULT_MAX_RECORD,
        bad_rows: PathLike | None = None,
    ) -> None:
        super().__init__(*paths, columns=columns, filter=filter)
        self.bad_rows = bad_rows
        self._types = given_types(schema)
        self._reader = TextReader(LINE_BREAK, "line", encoding=encoding, max_record=max_record)

    def is_splittable(self, file: StoredFile) -> bool:
        return self._reader.is_splittable(file)

    # The decoded sample has many objects, and no cycles.
    @without_collection()
    def _look_over(self, files: Sequence[StoredFile]) -> tuple[Sequence[StoredFile], Contents]:
        sizes = sample_sizes(files)

        def look(split: SplitFile) -> tuple[StoredFile, list[tuple[int, list[Members]]]]:
            split.stored = with_codec(split)
            size = sizes.get(split.name)
            records = _JsonRecords(split, self._reader, self.bad_rows)
            return split.stored, records.sample(size, _decoded) if size else []

        found = look_into(files, look)
        runs = [run for _, sample in found for run in sample]
        objects = [members for _, decoded in runs for members in decoded]
        row_bytes = sum(length for length, _ in runs) // max(1, len(objects))
        return [file for file, _ in found], self._contents(objects)._replace(details=row_bytes)

    def _contents(self, objects: Sequence[Members]) -> Contents:
        columns = values_by_key(objects)
        spellings = {}
        if len({name.casefold() for name in {*columns, *self._types}}) < len({*columns, *self._types}):
            keys = ([key for key, _ in members if key in columns] for members in objects)
            spellings = usual_spellings([self._types, *keys], {*self._types, *self._named()})
        for spelling, name in spellings.items():
            columns[name] = [*columns.get(name, ()), *columns.pop(spelling, ())]
        untyped = {name: values for name, values in columns.items() if name not in self._types}
        return Contents(
            [pa.schema(self._types | {name: infer(values) for name, values in untyped.items()})],
            text_fallbacks={name: reason for name, values in untyped.items() if (reason := lookalike_reason(values))},
            types=self._types,
            spellings=spellings,
            unseen=self._types.keys() - columns.keys(),
        )

    def _stored_batches(self, split: SplitFile, table: Table, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        parser = BatchParser(table, set(names), self._types)
        rows = BATCH_VALUES // max(1, sum(map(_leaves, parser.schema.types)))
        chunk = min(CHUNK_BYTES, max(1, rows) * table.details or CHUNK_BYTES)
        records = _JsonRecords(split, self._reader, self.bad_rows)
        for batch in filter(len, records.parsed(split.start, split.end, parser.batch, chunk)):
            yield table.with_nulls_from_path(batch, split.name)


def _decoded(text: memoryview) -> tuple[int, list[Members]]:
    return len(text), list(objects_in(text, PLAIN))


def _leaves(kind: pa.DataType) -> int:
    return sum(_leaves(kind.field(at).type) for at in range(kind.num_fields)) or 1
