"""JSON Lines as a table."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa

from mpiloc.formats.base import PathLike
from mpiloc.formats.delimited import LINE_BREAK
from mpiloc.formats.runs import DEFAULT_MAX_RECORD, TextReader, with_codec
from mpiloc.formats.split_file import SplitFile, look_into
from mpiloc.formats.tables.base import TableFormat
from mpiloc.formats.tables.filters import Conditions
from mpiloc.formats.tables.table import Contents, Table
from mpiloc.formats.tables.text_records import CHUNK_BYTES, GivenTypes, Misfit, TextRecords, given_types, sample_sizes
from mpiloc.kernels.columns import numbers_of, valid_rows
from mpiloc.storage import StoredFile

_RECORD = re.compile(rb"[^\r\n]*\S[^\r\n]*")
_ONE_A_LINE = "JSON Lines has one whole object on each line"
_NO_OBJECT = re.compile(rb"\s*[^\s{]")


class _JsonRecords(TextRecords):
    def between(self, start: int, end: int, chunk: int = CHUNK_BYTES) -> Iterator[memoryview]:
        return self._reader.runs(self._split, start, end, chunk)

    def starts(self, text: memoryview) -> Sequence[int]:
        return [record.start() for record in _RECORD.finditer(text)]


class JsonLines(TableFormat):
    """A table with an object on each line, read as `parquet` reads one.

    Types that `schema` does not give are inferred from a sample, and strings stay text. The job raises MpilocError,
    with the file, the row and the column, for a value that does not fit, and for a key that is in neither the sample
    nor the schema, unless only some columns are read.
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
    ) -> None:
        super().__init__(*paths, columns=columns, filter=filter)
        self._types = given_types(schema)
        self._reader = TextReader(LINE_BREAK, "line", encoding=encoding, max_record=max_record)

    def is_splittable(self, file: StoredFile) -> bool:
        return self._reader.is_splittable(file)

    def _look_over(self, files: Sequence[StoredFile]) -> tuple[Sequence[StoredFile], Contents]:
        sizes = sample_sizes(files)

        def look(split: SplitFile) -> tuple[StoredFile, list[pa.Schema]]:
            split.stored, size = with_codec(split), sizes.get(split.name)
            return split.stored, _JsonRecords(split, self._reader).sample(size, self._infer) if size else []

        found = look_into(files, look)
        types: dict[str, list[pa.DataType]] = {}
        for field in (field for _, schemas in found for schema in schemas for field in schema):
            types.setdefault(field.name, []).append(field.type)
        inferred = {name: reduce(_common, each) for name, each in types.items()}
        return [file for file, _ in found], Contents([pa.schema(inferred | self._types)])

    def _infer(self, text: memoryview) -> pa.Schema:
        text = text if self.columns is None else _only(text, self._needed(self.columns))
        inferred = _read_json(text, pa.schema(self._types), "infer").schema
        return pa.schema(field.with_type(_replaced(field.type, pa.types.is_timestamp)) for field in inferred)

    def _stored_batches(self, split: SplitFile, table: Table, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        schema = pa.schema(field for field in table.stored if field.name in names)
        parse = partial(
            self._batch, schema=schema, is_whole=set(names) >= set(table.stored.names) and self.columns is None
        )
        return filter(len, _JsonRecords(split, self._reader).parsed(split.start, split.end, parse))

    def _batch(self, text: memoryview, schema: pa.Schema, is_whole: bool) -> pa.RecordBatch:
        batch = _read_json(text, schema, "error" if is_whole else "ignore")
        if not is_whole and (
            objects := [field.name for field in schema if field.name not in self._types and "struct" in str(field.type)]
        ):
            # Arrow ignores unknown keys at every depth, or at none.
            _read_json(_only(text, objects), pa.schema(map(schema.field, objects)), "error")
        for name in (name for name in schema.names if name not in self._types and _may_be_rounded(batch[name])):
            for record in _RECORD.finditer(text):
                if (number := _long_integer(json.loads(record[0]).get(name))) is not None:
                    advice = f"schema={{{name!r}: ...}} sets a type such as uint64 or a decimal"
                    raise Misfit(f"{number} in the column {name!r} would lose digits as a float; {advice}")
        return batch


def _only(text: memoryview, names: Sequence[str]) -> memoryview:
    """Drop the other keys, slowly. A line that is not an object is left for Arrow to refuse."""
    with suppress(ValueError, AttributeError):
        rows = (json.loads(record[0]).items() for record in _RECORD.finditer(text))
        return memoryview(
            "\n".join(json.dumps({key: value for key, value in row if key in names}) for row in rows).encode()
        )
    return text


def _read_json(text: memoryview, schema: pa.Schema, strangers: str) -> pa.RecordBatch:
    from pyarrow import json as arrow_json

    if _NO_OBJECT.match(text):
        raise Misfit(f"it is not a JSON object; {_ONE_A_LINE}, and no array around them")
    # Arrow's parser reads few types from strings, but its casts do.
    parsed = pa.schema(field.with_type(_replaced(field.type, _is_written_as_text)) for field in schema)
    try:
        table = arrow_json.read_json(
            pa.py_buffer(text if text else b"\n"),
            arrow_json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            arrow_json.ParseOptions(explicit_schema=parsed, unexpected_field_behavior=strangers),
        )
        table.validate(full=True)
    except (pa.ArrowException, UnicodeError) as error:
        raise Misfit(_problem(str(error), text, schema)) from None
    # Arrow takes an object that spans lines, but a split may cut it.
    if len(table) < np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")) and len(table) < len(
        _RECORD.findall(text)
    ):
        raise Misfit(_ONE_A_LINE)
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        kind = schema.field(name).type if name in schema.names else column.type
        try:
            columns[name] = _cast(column.combine_chunks(), kind)
        except pa.ArrowException as error:
            raise Misfit(f"the column {name!r} does not fit {kind}: {error}") from None
    return pa.RecordBatch.from_pydict(columns) if columns else pa.record_batch([pa.nulls(len(table))], [""]).select([])


def _problem(message: str, text: memoryview, schema: pa.Schema) -> str:
    """Arrow names the column of some faults only."""
    if bytes(text).decode(errors="ignore").encode() != text:
        return 'it is not UTF-8; name the file\'s encoding, as in encoding="cp1252"'
    message = re.sub(r"^JSON parse error: | in row \d+", "", message)
    if len(_RECORD.findall(text)) == 1 and (len(schema) > 1 or "unexpected field" in message):
        with suppress(ValueError):
            for name in json.loads(bytes(text)):
                if name not in schema.names and "unexpected field" in message:
                    return f"the column {name!r} was not in the sample; name it in schema=, or others in columns="
                if name in schema.names and len(schema) > 1:
                    _read_json(text, pa.schema([schema.field(name)]), "ignore")
    if len(schema) == 1 and re.search("changed from|conver", message):
        return f"the column {schema.names[0]!r} does not fit {schema.types[0]} ({message}); schema= sets its type"
    if re.search("changed from|unexpected", message):
        return f"{message}; schema= sets the types, and columns= leaves some out"
    return f"{message}; {_ONE_A_LINE}"


def _is_written_as_text(kind: pa.DataType) -> bool:
    return bool((pa.types.is_temporal(kind) and not pa.types.is_duration(kind)) or pa.types.is_dictionary(kind))


def _cast(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_time(kind):
        from pyarrow import compute

        # Arrow reads a time of day only as part of a timestamp.
        column = compute.utf8_replace_slice(column, 0, 0, "1970-01-01T").cast(pa.timestamp(kind.unit))
    return column if column.type == kind else column.cast(kind)


def _replaced(kind: pa.DataType, is_replaced: Callable[[pa.DataType], bool]) -> pa.DataType:
    """Put text in the place of some types, at any depth."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_replaced(field.type, is_replaced)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(kind.value_field.with_type(_replaced(kind.value_type, is_replaced)))
    return pa.string() if is_replaced(kind) else kind


def _common(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    """Where there is none, the job will name the first row of the other."""
    with suppress(pa.ArrowException):
        return pa.unify_schemas([pa.schema({"": one}), pa.schema({"": other})], promote_options="permissive").types[0]
    return one


def _may_be_rounded(column: pa.Array) -> bool:
    if pa.types.is_struct(column.type):
        return any(_may_be_rounded(column.field(number)) for number in range(column.type.num_fields))
    if pa.types.is_list(column.type):
        return _may_be_rounded(column.values)
    return column.type == pa.float64() and bool(
        (abs(numbers_of(column, np.float64)[valid_rows(column)]) >= 2**53).any()
    )


def _long_integer(value: Any) -> int | None:
    if isinstance(value, dict | list):
        return next(filter(None, map(_long_integer, value.values() if isinstance(value, dict) else value)), None)
    return value if isinstance(value, int) and abs(value) > 2**53 else None
