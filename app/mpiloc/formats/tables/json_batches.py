"""Parses runs of JSON Lines into some of a table's columns.

Arrow's parser is quick, but one odd value anywhere stops it, and it names few causes. Python's then reads the run.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from mpiloc.formats.tables.json_conversion import Converter, checked_text
from mpiloc.formats.tables.json_objects import VERBATIM, objects_in
from mpiloc.formats.tables.table import Table
from mpiloc.formats.tables.text_records import ConversionError
from mpiloc.kernels.columns import numbers_of, valid_rows
from mpiloc.runtime.imports import without_collection

RECORD = re.compile(rb"[^\r\n]*\S[^\r\n]*")
_NO_OBJECT = re.compile(rb"\s*[^\s{]")
_KEY = re.compile(rb'"([^"]*)"\s*:')


class BatchParser:
    """Unless the table's columns have been chosen, a key that is none of them is a ConversionError."""

    def __init__(self, table: Table, names: Collection[str], given: Collection[str]) -> None:
        self._table = table
        self._given = given
        self.schema = pa.schema(field for field in table.stored if field.name in names)
        self._is_whole = table.chosen is None
        # Arrow's parser reads few types from strings, but its casts do.
        self._parsed = pa.schema(field.with_type(_with_text_for_times(field.type)) for field in self.schema)
        # Arrow ignores unknown keys at every depth, or at none.
        self._would_drop_keys = not self._is_whole and any(
            _has_struct(field.type) for field in self.schema if field.name not in given
        )

    def batch(self, text: memoryview) -> pa.RecordBatch:
        """Raise ConversionError for a record that is malformed, or whose value in one of these columns does not fit."""
        if not (self._would_drop_keys or _NO_OBJECT.match(text)):
            with suppress(pa.ArrowException, UnicodeError):
                batch = self._by_arrow(text)
                if not self._may_be_wrong(batch, text):
                    return batch
        return self._by_python(text)

    def _by_arrow(self, text: memoryview) -> pa.RecordBatch:
        from pyarrow import json as arrow_json

        table = arrow_json.read_json(
            pa.py_buffer(text if text else b"\n"),
            arrow_json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            arrow_json.ParseOptions(self._parsed, unexpected_field_behavior="error" if self._is_whole else "ignore"),
        )
        table.validate(full=True)
        columns = [_cast(table[field.name].combine_chunks(), field.type) for field in self.schema]
        return self._batch_of(columns, len(table))

    def _may_be_wrong(self, batch: pa.RecordBatch, text: memoryview) -> bool:
        # Arrow takes an object that spans lines, but a split may cut it.
        lines = np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n"))
        if len(batch) < lines and len(batch) < len(RECORD.findall(text)):
            return True
        columns = dict(zip(self.schema.names, batch.columns, strict=True))
        if any(_may_be_rounded(column) for name, column in columns.items() if name not in self._given):
            return True
        respelled = self._table.spellings.values()
        lacking = {
            name
            for name, column in columns.items()
            if column.null_count == len(batch) or (column.null_count and name in respelled)
        }
        if self._is_whole or not lacking:
            return False
        keys = (key.decode(errors="replace") for key in set(_KEY.findall(text)))
        return any(self._column_of(key) in lacking for key in keys if key not in lacking)

    @without_collection()
    def _by_python(self, text: memoryview) -> pa.RecordBatch:
        converters = self._converters
        rows = []
        try:
            for members in objects_in(text, VERBATIM):
                row: dict[str, Any] = {}
                for key, value in members:
                    name = self._column_of(key)
                    if name in row:
                        raise ConversionError(f"it has the column {name!r} twice")
                    if name in converters:
                        row[name] = converters[name](value)
                    elif name is None and self._is_whole:
                        key = checked_text(key, key)
                        advice = "name it in schema=, or others in columns="
                        raise ConversionError(f"the column {key!r} was not in the sample; {advice}")
                rows.append(row)
        except (ValueError, ArithmeticError, RecursionError):
            raise ConversionError(
                f"the value in the column {name!r} does not fit {self.schema.field(str(name)).type}"
            ) from None
        columns = []
        for field, parsed in zip(self.schema, self._parsed.types, strict=True):
            name = field.name
            try:
                columns.append(_cast(pa.array([row.get(name) for row in rows], parsed), field.type))
            except (pa.ArrowException, OverflowError, TypeError) as error:
                raise ConversionError(f"the column {name!r} does not fit {field.type}: {error}") from None
        return self._batch_of(columns, len(rows))

    def _batch_of(self, columns: list[pa.Array], rows: int) -> pa.RecordBatch:
        if not columns:
            return pa.record_batch([pa.nulls(rows)], [""]).select([])
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def _column_of(self, key: str) -> str | None:
        known = self._columns_by_key
        return known[key] if key in known else known.get(key.casefold())

    @cached_property
    def _columns_by_key(self) -> dict[str, str]:
        """Each name stands for itself, and in lower case for its other spellings, unless two columns share those."""
        names = self._table.names
        counts = Counter(name.casefold() for name in names)
        folded = {name.casefold(): name for name in names if counts[name.casefold()] == 1}
        return folded | {name: name for name in names}

    @cached_property
    def _converters(self) -> dict[str, Callable[[Any], Any]]:
        return {
            field.name: Converter(field.name, field.type, is_given=field.name in self._given).convert
            for field in self.schema
        }


def _cast(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_time(kind):
        from pyarrow import compute

        # Arrow reads a time of day only as part of a timestamp.
        column = compute.utf8_replace_slice(column, 0, 0, "1970-01-01T").cast(pa.timestamp(kind.unit))
    return column if column.type == kind else column.cast(kind)


def _with_text_for_times(kind: pa.DataType) -> pa.DataType:
    """For dictionaries too, and at any depth."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_with_text_for_times(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(kind.value_field.with_type(_with_text_for_times(kind.value_type)))
    if pa.types.is_map(kind):
        return pa.map_(pa.string(), _with_text_for_times(kind.item_type))
    is_text = (pa.types.is_temporal(kind) and not pa.types.is_duration(kind)) or pa.types.is_dictionary(kind)
    return pa.string() if is_text else kind


def _has_struct(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) or any(_has_struct(kind.field(at).type) for at in range(kind.num_fields))


def _may_be_rounded(column: pa.Array) -> bool:
    if isinstance(column, pa.StructArray):
        return any(_may_be_rounded(column.field(number)) for number in range(column.type.num_fields))
    if isinstance(column, pa.ListArray):
        return _may_be_rounded(column.values)
    return column.type == pa.float64() and bool(
        (abs(numbers_of(column, np.float64)[valid_rows(column)]) >= 2**53).any()
    )
