"""Delta Lake, as deltalake lists it."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, cast
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.base import PathLike
from mpiloc.formats.tables.filters import Conditions
from mpiloc.formats.tables.lakes.columns import Column
from mpiloc.formats.tables.lakes.deletes import packed
from mpiloc.formats.tables.lakes.format import LakeFormat
from mpiloc.formats.tables.lakes.snapshot import Snapshot
from mpiloc.storage import Location
from mpiloc.storage.schemes import has_scheme

if TYPE_CHECKING:
    from deltalake import DeltaTable

# Writers turn the variants' features on for tables that have no such column.
_READER_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"),
    *("typeWidening", "typeWidening-preview", "variantType", "variantType-preview"),
}


class Delta(LakeFormat):
    """A Delta Lake table at a `version`, by default its latest, read as `parquet` reads a table.

    It needs the extra `mpiloc[delta]`. The job raises MpilocError for a version that is not there, and for a feature
    that mpiloc cannot honour, which it names.
    """

    title = "Delta Lake"
    extra = "delta"

    def __init__(
        self,
        path: PathLike,
        version: int | None = None,
        *,
        columns: Sequence[str] | None = None,
        filter: Conditions | None = None,  # noqa: A002
    ) -> None:
        super().__init__(path, columns=columns, filter=filter)
        if not (version is None or (type(version) is int and version >= 0)):
            raise MpilocError(f"version= takes the number of a commit, not {version!r:.80}")
        self.version = version

    def _snapshot(self, location: Location) -> Snapshot:
        from deltalake import DeltaTable

        # deltalake would decode it, and read another table's log.
        if unquote(location.canonical().path) != location.canonical().path:
            raise self._refusal("a percent escape in its path")
        origin, settings = location.readable.for_object_store() or (location.origin, {})
        table = DeltaTable((origin or "file://") + quote(location.path), self.version, settings)
        self._check_features(table)
        schema = pa.schema(table.schema().to_arrow())
        partition_names = table.metadata().partition_columns
        mode = table.metadata().configuration.get("delta.columnMapping.mode", "none").lower()
        # A partition's value is the log's, whatever the file holds.
        columns = [Column.of(field, partial(_identify, mode)) for field in schema if field.name not in partition_names]
        actions = pa.table(table.get_add_actions())
        paths = list(map(unquote, actions["path"].to_pylist()))
        constants = {}
        if partition_names and paths:
            partitions = cast(pa.StructArray, actions["partition"].combine_chunks())
            constants = {name: partitions.field(name) for name in partition_names}
        urls = [str(Location.parse(path) if has_scheme(path) else location / path) for path in paths]
        return Snapshot(table.version(), schema, columns, urls, _deleted(table, paths), constants, partition_names)

    def _check_features(self, table: "DeltaTable") -> None:
        unknown = set(table.protocol().reader_features or ()) - _READER_FEATURES
        if unknown:
            raise self._refusal(f"the feature {min(unknown)}")
        if any(f'"{key}":"variant"' in table.schema().to_json() for key in ("type", "elementType", "valueType")):
            raise self._refusal("a column of the type variant")


def _identify(mode: str, field: pa.Field) -> tuple[int | None, list[str]]:
    notes = field.metadata or {}
    if mode == "none" or b"delta.columnMapping.id" not in notes:
        return None, [field.name]
    if mode == "id":
        return int(notes[b"delta.columnMapping.id"]), []
    return None, [notes[b"delta.columnMapping.physicalName"].decode()]


def _deleted(table: "DeltaTable", paths: Sequence[str]) -> list[bytes]:
    if "deletionVectors" not in (table.protocol().reader_features or ()):
        return [b""] * len(paths)
    root = unquote(table.table_uri).rstrip("/") + "/"
    found = {}
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for url, is_kept in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
            is_deleted = ~np.asarray(cast(pa.ListScalar, is_kept).values, np.bool_)
            found[unquote(url).removeprefix(root)] = packed(np.flatnonzero(is_deleted))
    deleted = [found.pop(path.removeprefix(root), b"") for path in paths]
    if found:
        raise ValueError(f"its log has a deletion vector for {min(found)}, and does not list that file")
    return deleted
