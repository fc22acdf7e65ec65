"""One version of a table, as its library has listed it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import pyarrow as pa

from mpiloc.formats.tables.lakes.columns import Column, plain_field, renamed
from mpiloc.formats.tables.table import Table
from mpiloc.formats.types import cast


class Snapshot(NamedTuple):
    """`deleted` and the arrays of `constants` have an item for each of the `urls`."""

    version: int | None
    schema: pa.Schema
    columns: Sequence[Column]
    urls: Sequence[str]
    # As `deletes.packed` gives them.
    deleted: Sequence[bytes]
    # What some columns hold in a file that lacks them: its partition's value, or a default.
    constants: Mapping[str, pa.Array]
    # Those of them that are constant in every file.
    partition_names: Sequence[str]


@dataclass(frozen=True)
class LakeTable(Table):
    """`stored` has all the columns, with the `partitions` among them."""

    # A checkpoint must not outlast a commit that only deletes rows.
    version: int | None = None
    columns: Sequence[Column] = ()
    constants: Mapping[str, pa.Array] = field(default_factory=dict)
    file_numbers: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of_snapshot(cls, snapshot: Snapshot, path: str) -> Self:
        schema = pa.schema(map(plain_field, snapshot.schema))
        constants = {
            name: cast(values, schema.field(name).type, f"the partition column {name!r}")
            for name, values in snapshot.constants.items()
        }
        return cls(
            stored=schema,
            partitions=pa.schema(map(schema.field, snapshot.partition_names)),
            bases={path: None},
            unreconciled=(),
            details=None,
            text_fallbacks={},
            spellings={},
            path_spellings={},
            version=snapshot.version,
            columns=snapshot.columns,
            constants=constants,
            file_numbers={url: number for number, url in enumerate(snapshot.urls)},
        )

    @property
    def names(self) -> list[str]:
        return list(self.stored.names)

    def names_of(self, stored: pa.Schema) -> list[str]:
        return [each.name for each in renamed(stored, self.columns)]

    def partition_values(self, names: Sequence[str], urls: Sequence[str]) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays([self._constants_in(name, urls) for name in names], list(names))

    def fit(self, batch: pa.RecordBatch, names: Sequence[str], url: str) -> pa.RecordBatch:
        if not names:
            return batch.select([])
        own = {
            each.name: column if column.type == each.type else column.view(each.type)
            for each, column in zip(renamed(batch.schema, self.columns), batch.columns, strict=True)
        }
        columns = [
            cast(own[name], self.field(name).type, f"{url}: {name}")
            if name in own
            else pa.repeat(self._constants_in(name, [url])[0], len(batch))
            for name in names
        ]
        return pa.RecordBatch.from_arrays(columns, schema=pa.schema(map(self.field, names)))

    def _constants_in(self, name: str, urls: Sequence[str]) -> pa.Array:
        if name not in self.constants:
            return pa.nulls(len(urls), self.field(name).type)
        return self.constants[name].take(pa.array([self.file_numbers[url] for url in urls], pa.int64()))
