"""Tells the one part that a partitioned job with no rows has left from a part that holds rows."""

import io

import pyarrow as pa

from mpiloc.engine.sinks.base import FileSink
from mpiloc.engine.sinks.tables import CsvSink
from mpiloc.errors import MpilocError
from mpiloc.formats.codecs import Decompressed, codec_named_by
from mpiloc.storage import Location
from mpiloc.storage.fileobject import open_readable


def has_rows(sink: FileSink, part: Location) -> bool:
    """A part that this sink could not have written counts as having some."""
    if not part.name.endswith(sink.suffix):
        return True
    with open_readable(part) as file:
        try:
            if isinstance(sink, CsvSink):
                codec = codec_named_by(part.name)
                lines = io.BufferedReader(Decompressed(file, codec, file.name) if codec else file)
                if sink.header:
                    lines.readline()
                return bool(lines.read(1))
            from pyarrow.parquet import read_metadata

            return bool(read_metadata(file).num_rows)
        except (MpilocError, pa.ArrowException):
            return True
