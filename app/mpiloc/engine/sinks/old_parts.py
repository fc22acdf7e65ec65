"""Looks into the parts that a table has already: whether they hold rows, and whether new ones are like them."""

import io
import re
from pathlib import PurePosixPath

import pyarrow as pa

from mpiloc.engine.sinks.appended_columns import appended_schema
from mpiloc.engine.sinks.base import FileSink
from mpiloc.engine.sinks.tables import CsvSink, ParquetSink
from mpiloc.errors import MpilocError
from mpiloc.formats.codecs import Decompressed, codec_named_by
from mpiloc.formats.tables.parquet_metadata import open_parquet
from mpiloc.formats.tables.partitions import noted_partition_types
from mpiloc.storage import Location
from mpiloc.storage.commit.replacement import STAGED
from mpiloc.storage.fileobject import open_readable


class OldParts:
    """A `PartReader` for the format of one sink."""

    def __init__(self, sink: FileSink) -> None:
        self._sink = sink

    def has_rows(self, part: Location) -> bool:
        """A part that this sink could not have written counts as having some."""
        if not part.readable.stat(part.path).size:
            return False
        if not part.name.endswith(self._sink.suffix):
            return True
        try:
            if isinstance(self._sink, ParquetSink):
                with open_readable(part) as file:
                    return bool(open_parquet(file).metadata.num_rows)
            return bool(_first_lines(part)[self._has_header])
        except (MpilocError, pa.ArrowException):
            return True

    def schema_of(self, part: Location) -> pa.Schema | None:
        """Give None for a sink of lines. Raise MpilocError if the part is of another format."""
        if isinstance(self._sink, ParquetSink):
            return _parquet_schema(part)
        if _kind_of(part.name.removesuffix(STAGED)) != _kind_of(f"part{self._sink.suffix}"):
            raise MpilocError(f"{part} is of another format than the parts to append, part-*{self._sink.suffix}")
        if not isinstance(self._sink, CsvSink):
            return None
        # Only their number, and names that need no quotes, are compared.
        unquoted = re.sub(rb'"[^"]*("|$)', b"", _first_lines(part)[0].rstrip(b"\r\n"))
        return pa.schema((name, pa.null()) for name in unquoted.decode(errors="replace").split(self._sink.separator))

    def check_alike(self, old: Location, new: Location) -> None:
        table = self.schema_of(old)
        own = self.schema_of(new)
        if self._has_header:
            old_header, new_header = (_first_lines(part)[0].rstrip(b"\r\n") for part in (old, new))
            if old_header != new_header:
                raise MpilocError(f"{old} has the header {old_header!r:.200}, and the new rows {new_header!r:.200}")
        elif isinstance(self._sink, ParquetSink):
            assert own is not None
            assert table is not None
            # They differ only if another job has created the table meanwhile.
            wanted = appended_schema(own, table, self._sink.partition_by, str(old))
            if any(field.type != own.field(field.name).type for field in wanted):
                raise MpilocError(f"{old} has other types than the rows to append; run the job again")
        elif table is not None and own is not None and len(table) != len(own):
            raise MpilocError(f"{old} has {len(table)} fields in a row, and the rows to append have {len(own)}")

    @property
    def _has_header(self) -> bool:
        return isinstance(self._sink, CsvSink) and bool(self._sink.header)


def _first_lines(part: Location) -> tuple[bytes, bytes]:
    """Give the first, and the start of the second."""
    codec = codec_named_by(part.name.removesuffix(STAGED))
    with open_readable(part) as file:
        lines = io.BufferedReader(Decompressed(file, codec, file.name) if codec else file)
        return lines.readline(), lines.read(1)


def _kind_of(name: str) -> str:
    """Give a name's suffix, less that of its compression."""
    path = PurePosixPath(name)
    return (path.with_suffix("") if codec_named_by(name) else path).suffix


def _parquet_schema(part: Location) -> pa.Schema:
    """With the partition columns whose types it has noted."""
    try:
        with open_readable(part) as file:
            stored = open_parquet(file).schema_arrow
    except pa.ArrowException as error:
        raise MpilocError(f"Parquet cannot be appended beside {part}: {error}") from None
    return pa.schema({field.name: field.type for field in stored} | noted_partition_types([stored]))
