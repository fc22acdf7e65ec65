"""Locates and reads the files of a table's snapshot."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import ClassVar

import pyarrow as pa

from mpiloc.errors import MpilocError
from mpiloc.formats.base import WideFile
from mpiloc.formats.split_file import SplitFile
from mpiloc.formats.tables.base import SnapshotFormat, rows_where
from mpiloc.formats.tables.lakes.columns import id_of, renamed
from mpiloc.formats.tables.lakes.deletes import DeletedRows
from mpiloc.formats.tables.lakes.snapshot import LakeTable, Snapshot
from mpiloc.formats.tables.parquet import Parquet, Surveyed, details_of, read_footers, row_group_bytes
from mpiloc.formats.tables.table import Table
from mpiloc.storage import HostNames, Location, StoredFile
from mpiloc.storage.listing import ask_about_each


@dataclass(frozen=True, eq=False)
class LakeFile(WideFile):
    deleted: bytes = b""


class LakeFormat(Parquet, SnapshotFormat):
    # The format's name, and that of the extra which installs its library.
    title: ClassVar[str]
    extra: ClassVar[str]

    @abstractmethod
    def _snapshot(self, location: Location) -> Snapshot: ...

    def survey_snapshot(self, hosts: HostNames) -> tuple[Sequence[StoredFile], Table]:
        location = Location.parse(self.paths[0])
        location.readable.stat(location.path)
        with self._translated_errors():
            snapshot = self._snapshot(location)
        whole = LakeTable.of_snapshot(snapshot, str(location))
        table = self._narrowed(whole)
        urls = list(compress(snapshot.urls, self._may_match(table, snapshot.urls)))
        located = ask_about_each(location, partial(_locate, hosts), urls)
        deleted = dict(zip(snapshot.urls, snapshot.deleted, strict=True))
        found = [_as_in_table(each, whole, deleted[each.file.url]) for each in read_footers(located)]
        least_split = row_group_bytes(found)
        files = [LakeFile(**vars(each.file), least_split=least_split, deleted=deleted[each.file.url]) for each in found]
        return files, replace(table, details=details_of(found))

    def _count_unread(self, split: SplitFile) -> int | None:
        return None if _deleted_in(split) else super()._count_unread(split)

    def _stored_batches(self, split: SplitFile, table: Table, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        bitmap = _deleted_in(split)
        deleted = DeletedRows(bitmap) if bitmap else None
        for first_row, batch in self._numbered_batches(split, table, names):
            yield rows_where(batch, deleted.survivors(first_row, len(batch))) if deleted else batch

    def _refusal(self, feature: str) -> MpilocError:
        return MpilocError(f"the {self.title} table {self.paths[0]} has {feature}, which mpiloc cannot read")

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except ModuleNotFoundError as error:
            advice = f"pip install 'mpiloc[{self.extra}]'"
            raise MpilocError(f"reading {self.title} needs the package {error.name}: {advice}") from None
        except (MpilocError, FileNotFoundError, PermissionError):
            raise
        # The libraries' errors have no other class in common.
        except Exception as error:
            raise MpilocError(f"{self.paths[0]} cannot be read as {self.title}: {error}") from None


def _deleted_in(split: SplitFile) -> bytes:
    assert isinstance(split.stored, LakeFile)
    return split.stored.deleted


def _locate(hosts: HostNames, url: str) -> StoredFile:
    location = Location.parse(url)
    return location.readable.locate(location.readable.stat(location.path), hosts, briefly=True)


def _as_in_table(found: Surveyed, table: LakeTable, deleted: bytes) -> Surveyed:
    """DuckDB gets the file unless it has deleted rows, or fields that were renamed within a column."""
    stored = found.schema
    if not (any(id_of(field) is not None for field in stored) or any(each.stored_names for each in table.columns)):
        raise MpilocError(f"{found.file.url} has no field ids, and its table has no name mapping")
    schema = pa.schema(renamed(stored, table.columns))
    new_names = dict(zip(stored.names, schema.names, strict=True))
    duckdb_schema = None
    if found.duckdb_schema is not None and not deleted and schema.types == stored.types:
        duckdb_schema = pa.schema(field.with_name(repr([field.name, new_names[field.name]])) for field in stored)
    spans = {new_names[name]: span for name, span in found.spans.items() if name in new_names}
    return found._replace(schema=schema, duckdb_schema=duckdb_schema, spans=spans)
