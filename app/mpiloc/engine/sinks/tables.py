"""Sinks whose parts all have one schema, and which can be partitioned as Hive's tables are."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import chain

import pyarrow as pa

from mpiloc.engine.arguments import FLAG, TEXT, Kind
from mpiloc.engine.batches import Batches, coalesce, empty_batch
from mpiloc.engine.schemas import names_of, require_columns
from mpiloc.engine.sinks.appended_columns import appended_schema
from mpiloc.engine.sinks.base import Delivery, FileSink
from mpiloc.engine.sinks.casting import NO_COLUMNS, with_one_schema
from mpiloc.engine.sinks.compression import check_suffix, parquet_codec, text_writer
from mpiloc.engine.sinks.partitions import by_folder
from mpiloc.errors import MpilocError
from mpiloc.formats.base import PathLike
from mpiloc.formats.tables.partitions import with_partition_types
from mpiloc.formats.tables.text_records import GivenTypes, given_types
from mpiloc.formats.types import cast_batch, is_text, plain
from mpiloc.kernels.columns import binary_column
from mpiloc.kernels.delimited import Clash, format_lines
from mpiloc.sizes import KIB, MIB
from mpiloc.storage import Writer
from mpiloc.storage.fileobject import WritableFile

ROW_GROUP_BYTES = 16 * MIB
# Without a part size, ranks put their rows of a partition together up to so much, as Arrow holds them.
GATHERED_BYTES = 128 * MIB
# A column with more distinct values than this holds gains little from a dictionary, and is written sooner without.
DICTIONARY_BYTES = 256 * KIB

_SCHEMA = Kind("an Arrow schema, or a dict of types", lambda value: isinstance(value, pa.Schema | Mapping))


class TableSink(FileSink):
    """The first batch that `write` gets may be empty, and there always is one."""

    def __init__(
        self,
        path: PathLike,
        schema: GivenTypes | None,
        partition_by: str | Sequence[str] | None,
        suffix: str,
        part_size: int | str | None,
    ) -> None:
        super().__init__(path, part_size=part_size)
        check_suffix(suffix)
        _SCHEMA.or_none().check("schema", schema)
        self.schema = pa.schema(given_types(schema)) if isinstance(schema, Mapping) else schema
        self.partition_by = names_of(partition_by or (), "partition_by")
        self.suffix = suffix

    def deliver(self, batches: Batches, delivery: Delivery) -> None:
        schema, rows = with_one_schema(batches, self.schema, delivery, str(self.path))
        if delivery.table_schema is not None and schema != NO_COLUMNS:
            wanted = self._appended_schema(schema, delivery.table_schema)
            schema = wanted
            rows = (cast_batch(batch, wanted) for batch in rows)
        if not self.partition_by:
            super().deliver(chain([empty_batch(schema)], rows), delivery)
            return
        has_rows = False
        if schema != NO_COLUMNS:
            require_columns(schema, self.partition_by, "the output")
            delivery.parts.set_typed_columns(name for name in self.partition_by if not is_text(schema.field(name).type))
        for folder, own in by_folder(rows, schema, self.partition_by, self.part_size or GATHERED_BYTES, delivery):
            create = partial(delivery.parts.create_one_of_many, self.suffix, folder)
            self._write_parts(own, create, partial(self._write_with_note, schema))
            has_rows = True
        delivery.parts.await_all()
        if not delivery.group.any(has_rows) and delivery.group.rank == 0:
            # Readers refuse a table with no file.
            super().deliver(iter([empty_batch(schema)]), delivery)

    def _appended_schema(self, own: pa.Schema, table: pa.Schema) -> pa.Schema:
        return appended_schema(own, table, self.partition_by, str(self.path))

    def _write_with_note(self, whole: pa.Schema, batches: Batches, part: Writer) -> None:
        """A directory's name has no type, so a format that keeps metadata is given those of the partition columns."""
        first = next(batches)
        partitions = pa.schema((name, whole.field(name).type) for name in self.partition_by)
        noted = first.replace_schema_metadata(with_partition_types(first.schema, partitions).metadata)
        self.write(chain([noted], batches), part)


class ParquetSink(TableSink):
    """All the parts have one schema: the one given, or else one that fits every row.

    The job raises MpilocError if none does. `partition_by` puts the rows into directories named `column=value`. The
    parts' names end in `suffix`. The `compression` is by default zstd, or that which a suffix such as
    `.snappy.parquet` names. With a `part_size`, a rank begins a new part when one has about so many bytes.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        schema: GivenTypes | None = None,
        compression: str = "auto",
        partition_by: str | Sequence[str] | None = None,
        suffix: str = ".parquet",
        part_size: int | str | None = None,
    ) -> None:
        super().__init__(path, schema, partition_by, suffix, part_size)
        self.compression = parquet_codec(suffix, compression)

    def write(self, batches: Iterable[pa.RecordBatch], part: Writer) -> None:
        from pyarrow.parquet import ParquetWriter

        groups = coalesce(batches, min(ROW_GROUP_BYTES, (self.part_size or GATHERED_BYTES) // 4))
        first = next(groups)
        with WritableFile(str(self.path), nullcontext(part)) as file:
            try:
                writer = ParquetWriter(
                    file, first.schema, compression=self.compression, dictionary_pagesize_limit=DICTIONARY_BYTES
                )
            except pa.ArrowException as error:
                raise MpilocError(f"{self.path} cannot be Parquet: {error}") from None
            with writer:
                for batch in filter(len, chain([first], groups)):
                    writer.write_batch(batch)


class CsvSink(TableSink):
    """CSV as RFC 4180 has it, in parts named `.csv`, each with the header.

    A null is an empty field, or the word `null`, and empty text is `""`. The fields of a struct or a tuple are columns
    of their own. The job raises MpilocError for a list, and for a null with no word in a file's only column, if that
    is text. A `suffix` such as `.csv.gz` compresses the parts. `schema`, `partition_by` and `part_size` are as for
    `to_parquet`.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        header: bool = True,
        separator: str = ",",
        null: str = "",
        schema: GivenTypes | None = None,
        partition_by: str | Sequence[str] | None = None,
        suffix: str = ".csv",
        part_size: int | str | None = None,
    ) -> None:
        super().__init__(path, schema, partition_by, suffix, part_size)
        FLAG.check("header", header)
        TEXT.check("separator", separator)
        TEXT.check("null", null)
        if not separator or re.search(r'["\r\n\w.+-]', separator):
            raise MpilocError(f"{separator!r} cannot be the separator: it could be taken for part of a field")
        if set(null) & set(f'"\r\n{separator}'):
            raise MpilocError(
                f"the word for a null cannot hold a quote, a line break or the separator, as {null!r} does"
            )
        self.header = header
        self.separator = separator
        # With Ctrl-A it is Hive's text, which has no quoting.
        is_for_hive = separator == "\x01"
        self.null = null or ("\\N" if is_for_hive else "")
        self._clash = Clash.REFUSE if is_for_hive else Clash.QUOTE
        self._write_text = text_writer(suffix)

    def write(self, batches: Iterable[pa.RecordBatch], part: Writer) -> None:
        self._write_text(self._lines(batches), part)

    def _appended_schema(self, own: pa.Schema, table: pa.Schema) -> pa.Schema:
        """The table's names are the fields of a part's first line."""
        stored = empty_batch(own).drop_columns(list(self.partition_by))
        names = [name for name, _ in self._flat(stored.schema.names, stored.columns)]
        if not self.header and names == table.names:
            raise MpilocError(f"the parts of {self.path} have a header, and those to append would have none")
        return own

    def _lines(self, batches: Iterable[pa.RecordBatch]) -> Iterator[memoryview]:
        for number, batch in enumerate(batches):
            names, columns = zip(*self._flat(batch.schema.names, batch.columns), strict=True)
            if self.header and not number:
                yield self._format([binary_column([name.encode()]) for name in names], "")
            if len(columns) == 1 and not self.null:
                self._refuse_null_text(names[0], columns[0])
            if len(batch):
                yield self._format(columns, self.null)

    def _format(self, columns: Sequence[pa.Array], null: str) -> memoryview:
        try:
            return format_lines(columns, self.separator.encode(), self._clash, null.encode())
        except ValueError as error:
            raise MpilocError(f"{self.path} cannot be written as text: {error}") from None

    def _refuse_null_text(self, name: str, column: pa.Array) -> None:
        """Readers skip a blank line, so a lone null is written `""`, which only text can be mistaken for."""
        if is_text(column.type) and plain(column).null_count:
            raise MpilocError(
                f"{self.path} has the one column {name!r}, in which CSV cannot tell a null from empty text; "
                'give to_csv and csv a word for it, such as null="NULL", or write Parquet'
            )

    def _flat(self, names: Iterable[str], columns: Iterable[pa.Array]) -> Iterable[tuple[str, pa.Array]]:
        for name, column in zip(names, columns, strict=True):
            if isinstance(column, pa.StructArray) and column.type.num_fields:
                yield from self._flat((f"{name}_{field}" for field in column.type.names), column.flatten())
            elif pa.types.is_nested(column.type):
                raise MpilocError(
                    f"{self.path} cannot be CSV, as {name!r} is {column.type}; write JSON Lines or Parquet"
                )
            else:
                yield name, column
