"""The forms in which a result is written."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.base import PathLike
from mpiloc.kernels.columns import fixed_width_bytes
from mpiloc.kernels.packed import PACKED, to_python
from mpiloc.kernels.tsv import format_tsv
from mpiloc.mapreduce.batches import ROWS_IN_PYTHON, coalesce, for_python, in_pieces, unpacked
from mpiloc.mapreduce.spool import Spool
from mpiloc.sizes import MIB
from mpiloc.storage import Writer
from mpiloc.storage.fileobject import WritableFile

if TYPE_CHECKING:
    from mpiloc.comm.group import Group

ROW_GROUP_BYTES = 16 * MIB


class FileSink(ABC):
    """A directory with one part from each rank."""

    def __init__(self, path: PathLike) -> None:
        self.path = path

    def prepare(
        self, batches: Iterable[pa.RecordBatch], group: "Group", spool: Spool, *, is_uniform: bool = False
    ) -> Iterable[pa.RecordBatch]:
        """Agree with the other ranks on whatever the parts must share; the rows can wait in the spool. Collective.

        `is_uniform` says that all the batches have one schema.
        """
        return batches

    @abstractmethod
    def write(self, batches: Iterable[pa.RecordBatch], part: Writer) -> None:
        """Write one rank's rows. Not collective."""


class Tsv(FileSink):
    """Tab-separated lines, with no header and no quoting. The items of a tuple or a list are fields of their own."""

    def write(self, batches: Iterable[pa.RecordBatch], part: Writer) -> None:
        for batch in batches:
            try:
                text = format_tsv(batch.columns)
            except ValueError as error:
                raise MpilocError(f"{self.path} cannot be TSV, as {error}; write JSON Lines or Parquet") from None
            part.write(text)


class JsonLines(FileSink):
    """An object for each row, in ASCII. Bytes are read as UTF-8, and any others become surrogates, as in Python."""

    def write(self, batches: Iterable[pa.RecordBatch], part: Writer) -> None:
        encode = json.JSONEncoder(allow_nan=False, default=_as_text).encode
        for batch in for_python(batches):
            names, rows = batch.schema.names, zip(*map(to_python, batch.columns), strict=True)
            try:
                text = "".join(encode(dict(zip(names, row, strict=True))) + "\n" for row in rows)
            except ValueError as error:
                raise MpilocError(f"{self.path} cannot be JSON ({error}); write TSV or Parquet") from None
            part.write(text.encode())


class ParquetSink(FileSink):
    """All the parts have one schema: the one given, or else one that fits every row."""

    def __init__(self, path: PathLike, *, schema: pa.Schema | None = None, compression: str = "zstd") -> None:
        super().__init__(path)
        self.schema = schema
        self.compression = compression

    def prepare(
        self, batches: Iterable[pa.RecordBatch], group: "Group", spool: Spool, *, is_uniform: bool = False
    ) -> Iterable[pa.RecordBatch]:
        pieces = (piece for whole in batches for piece in in_pieces(whole, 4 * MIB, 4 * ROWS_IN_PYTHON))
        if self.schema is not None:
            return self._fitted(map(unpacked, pieces), self.schema)
        schemas: list[pa.Schema] = []
        for piece in pieces:
            spool.put(batch := unpacked(piece))
            schemas = self._unified([*schemas, batch.schema])
            if is_uniform and PACKED not in piece.schema.types:
                break
        # Parquet's readers refuse a file with no column.
        everyones = [schema for each in group.allgather(schemas) for schema in each]
        return self._fitted(
            chain(spool.drain(), pieces), *self._unified(everyones or [pa.schema({"value": pa.null()})])
        )

    def write(self, batches: Iterable[pa.RecordBatch], part: Writer) -> None:
        from pyarrow.parquet import ParquetWriter

        groups = coalesce(batches, ROW_GROUP_BYTES)
        first = next(groups)
        with (
            WritableFile(str(self.path), nullcontext(part)) as file,
            ParquetWriter(file, first.schema, compression=self.compression) as writer,
        ):
            for batch in filter(len, chain([first], groups)):
                writer.write_batch(batch)

    def _unified(self, schemas: list[pa.Schema]) -> list[pa.Schema]:
        try:
            return [pa.unify_schemas(schemas, promote_options="permissive")]
        except pa.ArrowException as error:
            raise self._misfit(error) from None

    def _fitted(self, batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """The first batch is empty, so that a rank with no rows knows the schema too."""
        yield pa.RecordBatch.from_pylist([], schema)
        for batch in batches:
            if sorted(batch.schema.names) == sorted(schema.names):
                batch = batch.select(schema.names)
            try:
                columns = [_fit(column, kind) for column, kind in zip(batch.columns, schema.types, strict=True)]
            except (pa.ArrowException, ValueError) as error:
                raise self._misfit(error) from None
            yield pa.RecordBatch.from_arrays(columns, schema=schema)

    def _misfit(self, error: Exception) -> MpilocError:
        return MpilocError(
            f"the rows of {self.path} do not fit one Parquet schema ({error}); schema= sets one, a field a column"
        )


class RecordsSink(FileSink):
    """The bytes of the last column, which must be of fixed size, with nothing between the rows."""

    def write(self, batches: Iterable[pa.RecordBatch], part: Writer) -> None:
        for batch in batches:
            if not pa.types.is_fixed_size_binary(batch.columns[-1].type) or batch.columns[-1].null_count:
                raise MpilocError(f"{self.path} takes a last column of fixed-size binary, with no null")
            if len(batch):
                part.write(memoryview(fixed_width_bytes(batch.columns[-1])))


def _fit(column: pa.Array, kind: pa.DataType) -> pa.Array:
    """Tuples have no names, so their items go by position, or make a list."""
    if column.type == kind:
        return column
    if pa.types.is_struct(column.type) and column.type.names[:1] == ["0"]:
        if pa.types.is_struct(kind):
            fields = [_fit(item, field.type) for item, field in zip(column.flatten(), kind, strict=True)]
            return pa.StructArray.from_arrays(fields, fields=list(kind))
        return pa.array(list(zip(*map(to_python, column.flatten()), strict=True))).cast(kind)
    return column.cast(kind)


def _as_text(value: Any) -> str:
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)
