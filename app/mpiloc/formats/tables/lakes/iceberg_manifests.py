"""Has pyiceberg list a snapshot, through mpiloc's own file systems. Importing this needs that library."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NoReturn, cast

import pyarrow as pa
from pyarrow import parquet
from pyiceberg.io import FileIO, InputFile, InputStream
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.schema import Schema
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import DataScan, FileScanTask
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.name_mapping import MappedField
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import DoubleType

from mpiloc.errors import MpilocError
from mpiloc.formats.tables.lakes.columns import Column, id_of, plain_field
from mpiloc.formats.tables.lakes.deletes import packed, positions_in
from mpiloc.formats.tables.lakes.snapshot import Snapshot
from mpiloc.storage import Location


class _Input(InputFile):
    def __init__(self, url: str, place: Location) -> None:
        super().__init__(url)
        self._place = place

    def __len__(self) -> int:
        return self._place.readable.stat(self._place.path).size

    def exists(self) -> bool:
        return self._place.find() is not None

    def open(self, seekable: bool = True) -> InputStream:
        return cast(InputStream, io.BytesIO(_content_of(self._place)))


class _ReadOnlyFiles(FileIO):
    def __init__(self, place_of: Callable[[str], Location]) -> None:
        super().__init__()
        self._place_of = place_of

    def new_input(self, location: str) -> InputFile:
        return _Input(location, self._place_of(location))

    def new_output(self, location: str) -> NoReturn:
        raise PermissionError(f"mpiloc only reads Iceberg tables, and does not write {location}")

    def delete(self, location: Any) -> NoReturn:
        raise PermissionError(f"mpiloc only reads Iceberg tables, and does not delete {location}")


class Manifests:
    """`refusal` gives the error for a feature."""

    def __init__(
        self, metadata_file: Location, with_own_scheme: Callable[[str], str], refusal: Callable[[str], MpilocError]
    ) -> None:
        self._metadata = FromInputFile.table_metadata(_Input(str(metadata_file), metadata_file))
        self._with_own_scheme = with_own_scheme
        self._refusal = refusal
        self._recorded_root = self._metadata.location.rstrip("/") + "/"
        # Manifests name their files in full, also in a table that has been copied or moved.
        is_within_table = metadata_file.parent.name == "metadata" and not self._has_own_metadata_path
        self._root = metadata_file.parent.parent if is_within_table else None
        self._deletes_in = cache(self._read_deletes)

    def snapshot(self, snapshot_id: int | None) -> Snapshot:
        scan = DataScan(self._metadata, _ReadOnlyFiles(self._place_of), snapshot_id=snapshot_id)
        fields = scan.projection()
        self._check_defaults(fields)
        schema = schema_to_pyarrow(fields)
        mapped = dict(_mapped_names(self._metadata.name_mapping() or ()))
        columns = [Column.of(field, lambda each: (id_of(each), mapped.get(id_of(each), []))) for field in schema]
        tasks = sorted(scan.plan_files(), key=lambda task: task.file.file_path)
        for task in tasks:
            if task.file.file_format != FileFormat.PARQUET:
                raise self._refusal(f"data files in {task.file.file_format.name}")
        identities = [self._identity_values(task.file) for task in tasks]
        constants = {}
        for field in fields.fields:
            values = [each.get(field.field_id, field.initial_default) for each in identities]
            if any(value is not None for value in values):
                constants[field.name] = pa.array(values, plain_field(schema.field(field.name)).type)
        # pyiceberg writes a partition's double as a float.
        exact = [field for field in fields.fields if field.field_type != DoubleType()]
        partition_names = [field.name for field in exact if all(field.field_id in each for each in identities)]
        urls = [str(self._place_of(task.file.file_path)) for task in tasks]
        version = self._metadata.current_snapshot_id if snapshot_id is None else snapshot_id
        return Snapshot(version, schema, columns, urls, list(map(self._deleted, tasks)), constants, partition_names)

    @property
    def _has_own_metadata_path(self) -> bool:
        return "write.metadata.path" in self._metadata.properties

    def _place_of(self, url: str) -> Location:
        if self._root and url.startswith(self._recorded_root):
            return self._root / url.removeprefix(self._recorded_root).lstrip("/")
        return Location.parse(self._with_own_scheme(url))

    def _check_defaults(self, fields: Schema) -> None:
        for field_id in fields.field_ids - {field.field_id for field in fields.fields}:
            if fields.find_field(field_id).initial_default is not None:
                raise self._refusal(f"a default value for the nested field {fields.find_column_name(field_id)}")

    def _identity_values(self, file: DataFile) -> dict[int, Any]:
        """By the ids of the columns that the file's own partitioning holds constant."""
        fields = enumerate(self._metadata.specs()[file.spec_id].fields)
        return {
            field.source_id: file.partition[at]
            for at, field in fields
            if isinstance(field.transform, IdentityTransform)
        }

    def _deleted(self, task: FileScanTask) -> bytes:
        found = (self._deletes_in(file).get(task.file.file_path) for file in task.delete_files)
        return packed(positions_in(positions for positions in found if positions is not None))

    def _read_deletes(self, file: DataFile) -> Mapping[str, pa.Array | pa.ChunkedArray]:
        """Give the deleted positions by the paths of their data files."""
        if file.content != DataFileContent.POSITION_DELETES:
            raise self._refusal("equality deletes")
        content = _content_of(self._place_of(file.file_path))
        if file.file_format == FileFormat.PUFFIN:
            vectors = deletion_vectors_from_puffin_file(PuffinFile(content))
            return {vector.referenced_data_file: vector.to_vector() for vector in vectors}
        if file.file_format != FileFormat.PARQUET:
            raise self._refusal(f"delete files in {file.file_format.name}")
        rows = parquet.ParquetFile(pa.BufferReader(content)).read(["file_path", "pos"])
        by_file = rows.group_by("file_path", use_threads=False).aggregate([("pos", "list")])
        positions = [cast(pa.ListScalar, each).values for each in by_file["pos_list"]]
        return dict(zip(by_file["file_path"].to_pylist(), positions, strict=True))


def _content_of(file: Location) -> bytes:
    return file.readable.read_whole(file.path)


def _mapped_names(fields: Iterable[MappedField]) -> Iterator[tuple[int | None, Sequence[str]]]:
    """For files that were added to the table as they were, and so have no ids."""
    for field in fields:
        yield field.field_id, field.names
        yield from _mapped_names(field.fields)
