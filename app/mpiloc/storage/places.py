"""Whether two paths lead to one place. The file system decides that, and not their spelling."""

from collections.abc import Hashable, Iterable
from functools import cached_property

from mpiloc.errors import MpilocError
from mpiloc.storage.listing import is_hidden
from mpiloc.storage.locations import Location

# HDFS's second names for files: /.reserved/raw/PATH and /.reserved/.inodes/ID.
_RESERVED = "/.reserved/"


def same_place(one: Location, other: Location) -> bool:
    if one == other or one.is_hdfs != other.is_hdfs:
        return one == other
    if not one.is_hdfs:
        return (key := _key(one)) is not None and key == _key(other)
    if one.origin == other.origin and not (one.path.startswith(_RESERVED) or other.path.startswith(_RESERVED)):
        return False
    # Two clusters give out the same ids, so the times must agree too. Asking twice allows for a busy directory.
    before, between, after = one.find(), other.find(), one.find()
    if not (before and between and after and before.modified <= between.modified <= after.modified):
        return False
    ids = one.fs.file_id(one.path), other.fs.file_id(other.path)
    return one.name == other.name if None in ids else ids[0] == ids[1]


def holds(directory: Location, location: Location) -> bool:
    """Tell whether a location, which need not exist, is the directory or lies below it."""
    return any(same_place(directory, above) for above in location.canonical().lineage())


class Inputs:
    """The files and directories that a command reads."""

    def __init__(self, locations: Iterable[Location]) -> None:
        self._locations = list(locations)

    def refuse_to_replace(self, target: Location) -> None:
        """Raise MpilocError if the target is an input, or holds one."""
        if not target.find():
            return
        candidates = self._index.get(_key(target), {})
        found = [source for above, source in candidates.items() if same_place(target, above)]
        if target.is_hdfs:
            # A path that names a file by its id does not tell where that lies.
            found += self._index.get(".inodes", {}).values()
        if found:
            raise MpilocError(f"writing {target} would replace the input {found[0]}")

    def refuse_to_feed(self, target: Location) -> None:
        """Raise MpilocError if the target lies in an input directory, under no name that hides it."""
        for above in target.lineage():
            for candidate, source in self._index.get(_key(above), {}).items() if above != target else ():
                if candidate == source.canonical() and same_place(above, candidate):
                    raise MpilocError(
                        f"the output {target} lies inside the input {source}, so a later run would read it"
                    )
            if is_hidden(above.name, is_directory=True):
                return

    @cached_property
    def _index(self) -> dict[Hashable, dict[Location, Location]]:
        """Under each key, the places that are inputs or lie above one, each with that input."""
        sources = {source.canonical(): source for source in self._locations}
        for location, source in list(sources.items()):
            above = location.parent
            while above not in sources:
                sources[above], above = source, above.parent
        index: dict[Hashable, dict[Location, Location]] = {}
        for location, source in sources.items():
            if (key := _key(location)) is not None:
                index.setdefault(key, {})[location] = source
        return index


def _key(location: Location) -> Hashable | None:
    """What two spellings of one place share, and costs no question to a NameNode."""
    if location.is_hdfs:
        return location.name
    try:
        return location.fs.file_id(location.path)
    except OSError:
        return None
