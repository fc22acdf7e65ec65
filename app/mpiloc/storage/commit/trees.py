"""Files that go into a directory. What is new appears in one step; where a directory exists, file by file."""

import errno
import os
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from mpiloc.errors import MpilocError
from mpiloc.storage.commit.claims import SUCCESS, Claim
from mpiloc.storage.commit.files import claim_file, publish_file, remove_file
from mpiloc.storage.commit.staging import Staging
from mpiloc.storage.locations import Location


@dataclass(frozen=True)
class StagedTree:
    """A name is a path from the target, which itself is the empty name. Each file is written at `draft(name)`."""

    staging: Staging
    # For each file that goes into a directory which exists, and each new directory with all that is below it.
    claims: Mapping[str, Claim]

    @classmethod
    def begin(cls, target: Location, is_directory: Mapping[str, bool]) -> Self:
        """`is_directory` has every name, each directory before its content."""
        claims, merged = {}, dict[str, set[str]]()
        for name in is_directory:
            parent, child = posixpath.split(name)
            if name and parent not in merged:
                continue
            if name:
                merged[parent].add(child)
            location = _below(target, name)
            if not is_directory[name]:
                claims[name] = claim_file(location)
            elif (old := location.find()) is None:
                claims[name] = Claim(location, None)
            elif old.is_directory:
                merged[name] = set()
            else:
                raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), str(location))
        for name, children in merged.items():
            _refuse_to_mix(_below(target, name), children)
        # The directory above an existing one may be closed to this user.
        tree = cls(Staging.beside(target / "copy" if merged else target), claims)
        try:
            for name in filter(is_directory.get, is_directory):
                target.fs.makedirs(tree.draft(name).path)
        except BaseException:
            tree.staging.discard()
            raise
        return tree

    def draft(self, name: str) -> Location:
        return _below(self.staging / "tree", name)

    def publish(self) -> None:
        """Raise ConflictError if another has written any of the files since `begin`."""
        for claim in self.claims.values() if len(self.claims) > 1 else ():
            claim.check()
        # A directory has no _SUCCESS while it holds parts of two outputs.
        markers = {name: claim for name, claim in self.claims.items() if name and is_marker(name)}
        for claim in markers.values():
            remove_file(claim)
        for name in sorted(self.claims, key=markers.__contains__):
            publish_file(self.claims[name], self.draft(name))
        self.staging.remove()


def is_marker(name: str) -> bool:
    """A _SUCCESS must be written last: a part that is newer does not count as a job's."""
    return posixpath.basename(name) == SUCCESS


def _below(top: Location, name: str) -> Location:
    return top / name if name else top


def _refuse_to_mix(directory: Location, new: set[str]) -> None:
    """An earlier job's parts and partitions would be taken for this one's."""
    if SUCCESS in new or any(name.startswith("part-") for name in new):
        old = {entry.name for entry in directory.fs.listdir(directory.path)}
        stale = [name for name in old - new if name.startswith("part-") or (SUCCESS in new and "=" in name[1:])]
        if stale and (SUCCESS in old | new or "=" in directory.name[1:]):
            raise MpilocError(f"{directory} holds another job's output ({min(stale)}): remove it, or name a new place")
