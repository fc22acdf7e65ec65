"""Digests that tell one job from another, so that a checkpoint is never mixed into a job that has changed."""

import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from mpiloc.engine.checkpoint.digester import Digester, digest
from mpiloc.engine.checkpoint.programs import engine_sources, own_sources
from mpiloc.formats.base import PathLike
from mpiloc.storage import Location, StoredFile
from mpiloc.storage.listing import find_files


class MapIdentity(NamedTuple):
    """One rank's view of the functions and formats whose rows a checkpoint holds."""

    digest: str
    has_own_code: bool
    # Something that they use, in which a later run could not notice a change.
    unobservable: str | None

    @classmethod
    def of(cls, functions: object) -> Self:
        digester = Digester()
        content = digester.of(functions)
        references = digester.references
        platform = [sys.version_info[:3], time.tzname, time.timezone, _versions(references.packages)]
        return cls(digest([content, platform]), digester.has_met_own_code, references.unobservable())


def digest_of_input(inputs: Sequence[tuple[int, StoredFile]]) -> str:
    versions = [(file.version.stamp, file.version.fingerprint, file.version.inode_time) for _, file in inputs]
    return digest([[(number, file.url, file.size) for number, file in inputs], versions])


def digest_of_job(mapping: MapIdentity, definition: object, also_read: Iterable[PathLike]) -> str:
    """Of the map and the rest of a job. If that has code of the user's, also of the program and its arguments."""
    digester = Digester()
    parts: list[object] = [engine_sources(), mapping.digest, digester.of(definition)]
    if mapping.has_own_code or digester.has_met_own_code:
        parts += [sys.argv[1:], own_sources()]
        parts += [(entry.path, entry.stamp) for path in also_read for entry in find_files(Location.parse(path))]
    return digest(parts)


def _versions(packages: set[str]) -> dict[str, str]:
    # Its import would slow the start of every job.
    from importlib.metadata import PackageNotFoundError, version

    found = {}
    for package in sorted({"duckdb", "numpy", "pyarrow", *packages} - sys.stdlib_module_names - {""}):
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found
