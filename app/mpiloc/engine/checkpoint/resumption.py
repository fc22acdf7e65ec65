"""Decides whether a job can have a checkpoint, and opens its directory."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

from mpiloc.comm.group import Group
from mpiloc.engine.checkpoint.directory import CheckpointDirectory
from mpiloc.engine.checkpoint.identity import MapIdentity, digest_of_input, digest_of_job
from mpiloc.engine.options import Options
from mpiloc.engine.plan import Identity, Scan
from mpiloc.errors import MpilocWarning
from mpiloc.formats.base import PathLike


class Checkpoint(NamedTuple):
    directory: CheckpointDirectory
    is_vouched_for: bool


def open_checkpoint(
    identity: Identity, scans: Sequence[Scan], output: PathLike | None, options: Options, group: Group
) -> Checkpoint | None:
    """Give None, with a warning, if a later run could not tell whether the map has changed. Collective."""
    with group.sharing_errors():
        own = MapIdentity.of((identity.functions, [scan.format for scan in scans]))
    everyones = group.gather(own)

    def open_on_root() -> Checkpoint | None:
        assert options.checkpoint
        definition = identity.code_version, identity.definition, [scan.survey for scan in scans]
        directory = CheckpointDirectory.open(
            options.checkpoint,
            output,
            [path for scan in scans for path in scan.format.paths],
            digest_of_input([(number, file) for number, scan in enumerate(scans) for file in scan.files]),
            digest_of_job(own, definition, options.also_read),
        )
        unobservable = _unobservable(everyones)
        if identity.code_version is not None or unobservable is None:
            return Checkpoint(directory, identity.code_version is not None)
        directory.remove()
        problem = f"its map uses {unobservable}, where a later run could not notice a change"
        advice = 'Job(code_version="1") vouches that there is none while that string stays the same'
        warnings.warn(f"this job has no checkpoint, since {problem}; {advice}", MpilocWarning, 2)
        return None

    return group.from_root(open_on_root)


def _unobservable(everyones: Sequence[MapIdentity]) -> str | None:
    found = [each.unobservable for each in everyones if each.unobservable]
    if len({each.digest for each in everyones}) > 1:
        found.append("values or packages that differ between the ranks")
    return found[0] if found else None
