"""Files that go into a directory. What is new appears in one step; where a directory exists, file by file."""

import errno
import os
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from mpiloc.errors import MpilocError
from mpiloc.storage.commit.claims import Claim
from mpiloc.storage.commit.contents import SUCCESS
from mpiloc.storage.commit.files import claim_file, publish_file, remove_file
from mpiloc.storage.commit.staging import Staging
from mpiloc.storage.locations import Location
from mpiloc.storage.partitions import is_partition


@dataclass(frozen=True)
class StagedTree:
    """A name is a path from the target, which itself is the empty name. Each file is written at
    `staged_files[name]`, and flushed by its writer."""

    # For each file that goes into a directory which exists, and each new directory with all that is below it.
    claims: Mapping[str, Claim]
    # One in each directory that gets something, so that its files inherit from that one.
    stagings: Mapping[Location, Staging]
    # Of files and new directories. They have numbers for names, which no reader's glob takes for a table's.
    staged_files: Mapping[str, Location]
    is_directory: Mapping[str, bool]

    @classmethod
    def begin(cls, target: Location, is_directory: Mapping[str, bool]) -> Self:
        """`is_directory` has every name, each directory before its content."""
        claims = _claims(target, is_directory)
        stagings: dict[Location, Staging] = {}
        staged_files: dict[str, Location] = {}
        tree = cls(claims, stagings, staged_files, is_directory)
        try:
            for number, name in enumerate(is_directory):
                if name in claims:
                    place = claims[name].target
                    if place.parent not in stagings:
                        stagings[place.parent] = Staging.beside(place)
                    staged_files[name] = stagings[place.parent] / str(number)
                elif name and (parent := staged_files.get(posixpath.dirname(name))):
                    staged_files[name] = parent.parent / str(number)
        except BaseException:
            tree.discard()
            raise
        return tree

    def old_file(self, name: str) -> str | None:
        """Give the path of the file that one is to replace."""
        claim = self.claims.get(name)
        return claim.target.path if claim and claim.old else None

    def publish(self) -> None:
        """Raise ConflictError if another has written any of the files since `begin`."""
        self._assemble_new_directories()
        if len(self.claims) > 1:
            for claim in self.claims.values():
                claim.check()
        # A directory has no _SUCCESS while it holds parts of two outputs.
        markers = {name: claim for name, claim in self.claims.items() if name and is_marker(name)}
        for claim in markers.values():
            remove_file(claim)
        for name in sorted(self.claims, key=markers.__contains__):
            publish_file(self.claims[name], self.staged_files[name])
        for staging in self.stagings.values():
            staging.remove()

    def discard(self) -> None:
        for staging in self.stagings.values():
            staging.discard()

    def _assemble_new_directories(self) -> None:
        for name, staged in self.staged_files.items():
            if self.is_directory[name]:
                staged.fs.makedirs(staged.path)
            elif is_marker(name):
                staged.fs.await_stable_stamp(staged.fs.stat(staged.path))
        # From the leaves up, so that each directory is complete when it moves.
        for name, staged in reversed(list(self.staged_files.items())):
            if name not in self.claims:
                parent, child = posixpath.split(name)
                if self.is_directory[name]:
                    staged.fs.flush(staged.path)
                staged.fs.rename(staged.path, (self.staged_files[parent] / child).path)


def is_marker(name: str) -> bool:
    """A _SUCCESS must be written last: a part that is newer does not count as a job's."""
    return posixpath.basename(name) == SUCCESS


def _claims(target: Location, is_directory: Mapping[str, bool]) -> dict[str, Claim]:
    claims = {}
    merged: dict[str, set[str]] = {}
    for name in is_directory:
        parent, child = posixpath.split(name)
        if name and parent not in merged:
            continue
        if name:
            merged[parent].add(child)
        location = target / name
        if not is_directory[name]:
            claims[name] = claim_file(location)
        elif (old := location.find()) is None:
            claims[name] = Claim(location, None)
        elif old.is_directory:
            merged[name] = set()
        else:
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), str(location))
    for name, children in merged.items():
        _refuse_to_mix(target / name, children)
    return claims


def _refuse_to_mix(directory: Location, new: set[str]) -> None:
    """An earlier job's parts and partitions would be taken for this one's."""
    if SUCCESS in new or any(name.startswith("part-") for name in new):
        old = {entry.name for entry in directory.fs.listdir(directory.path)}
        stale = [name for name in old - new if name.startswith("part-") or (SUCCESS in new and is_partition(name))]
        if stale and (SUCCESS in old | new or is_partition(directory.name)):
            raise MpilocError(f"{directory} holds another job's output ({min(stale)}): remove it, or name a new place")
