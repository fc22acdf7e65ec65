"""Iceberg, as users name a table."""

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mpiloc.errors import MpilocError
from mpiloc.formats.base import PathLike
from mpiloc.formats.tables.filters import Conditions
from mpiloc.formats.tables.lakes.format import LakeFormat
from mpiloc.formats.tables.lakes.snapshot import Snapshot
from mpiloc.storage import Location
from mpiloc.storage.fileobject import open_readable

if TYPE_CHECKING:
    from pyiceberg.table import Table

# The rename to such a name is the commit. A catalogue's own files are named 00007-<uuid>.metadata.json.
_COMMITTED = re.compile(r"v(\d+)(\.gz)?\.metadata\.json(\.gz)?")


class Iceberg(LakeFormat):
    """An Iceberg table at a `snapshot` id, by default its current one, read as `parquet` reads a table.

    `table` is one that a pyiceberg catalogue has loaded, a metadata file, or the directory of a table that has no
    catalogue. It needs the extra `mpiloc[iceberg]`. The job raises MpilocError for a snapshot that is not there, and
    for a feature that mpiloc cannot honour, which it names.
    """

    title = "Iceberg"
    extra = "iceberg"

    def __init__(
        self,
        table: "PathLike | Table",
        snapshot: int | None = None,
        *,
        columns: Sequence[str] | None = None,
        filter: Conditions | None = None,  # noqa: A002
    ) -> None:
        path = table if isinstance(table, str | os.PathLike) else getattr(table, "metadata_location", None)
        if path is None:
            raise MpilocError(f"iceberg takes a path, or a table from a pyiceberg catalogue, not {table!r:.80}")
        if not (snapshot is None or type(snapshot) is int):
            raise MpilocError(f"snapshot= takes the id of a snapshot, not {snapshot!r:.80}")
        super().__init__(with_own_scheme(os.fspath(path)), columns=columns, filter=filter)
        self.snapshot = snapshot

    def _snapshot(self, location: Location) -> Snapshot:
        from mpiloc.formats.tables.lakes.iceberg_manifests import Manifests

        is_directory = location.readable.stat(location.path).is_directory
        metadata = _current_metadata(location) if is_directory else location
        return Manifests(metadata, with_own_scheme, self._refusal).snapshot(self.snapshot)


def with_own_scheme(url: str) -> str:
    """Hadoop has other names for S3."""
    return re.sub(r"^s3[an]://", "s3://", url)


def _current_metadata(table: Location) -> Location:
    folder = table / "metadata"
    entries = folder.readable.listdir(folder.path) if folder.find() else []
    names = sorted(entry.name for entry in entries if ".metadata.json" in entry.name and entry.name[0] != ".")
    if not names:
        raise MpilocError(f"{table} is no Iceberg table, since it has no metadata/*.metadata.json")
    committed = {int(match[1]): match[0] for match in map(_COMMITTED.fullmatch, names) if match}
    numbered = [name for name in names if re.match(r"\d{5,}-[0-9a-f]{8}-", name)]
    if committed and not numbered:
        return folder / committed[max(committed)]
    if (folder / "version-hint.text").find() and not committed:
        with open_readable(folder / "version-hint.text") as file:
            hint = file.read().decode().strip()
        return folder / f"{hint.removesuffix('.metadata.json')}.metadata.json"
    raise MpilocError(
        f"{table} belongs to an Iceberg catalogue, which alone knows what is committed; give iceberg() the table that "
        f"the catalogue loads, or a metadata file, of which the last is {folder / (numbered or names)[-1]}"
    )
