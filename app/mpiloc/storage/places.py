"""Whether two paths lead to one place. The file system decides that, and not their spelling."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from pathlib import Path

from mpiloc.errors import MpilocError
from mpiloc.storage.listing import is_hidden
from mpiloc.storage.locations import Location
from mpiloc.storage.schemes import back_end


def same_place(one: Location, other: Location) -> bool:
    if one == other or one.scheme != other.scheme:
        return one == other
    return back_end(one.origin).is_same_place(one.path, back_end(other.origin), other.path)


def holds(directory: Location, location: Location) -> bool:
    """Tell whether a location, which need not exist, is the directory or lies below it."""
    return any(same_place(directory, above) for above in location.canonical().lineage())


def holds_working_directory(directory: Location) -> bool:
    return directory.is_mounted and holds(directory, Location.parse(Path.cwd()))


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
        for key in target.readable.opaque_keys:
            found += self._index.get(key, {}).values()
        if found:
            raise MpilocError(f"writing {target} would replace the input {found[0]}")

    def refuse_to_feed(self, target: Location) -> None:
        """Raise MpilocError if the target lies in an input directory, under no name that hides it."""
        for above in target.lineage():
            inputs = {} if above == target else self._index.get(_key(above), {})
            for candidate, source in inputs.items():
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
                sources[above] = source
                above = above.parent
        index: dict[Hashable, dict[Location, Location]] = {}
        for location, source in sources.items():
            if (key := _key(location)) is not None:
                index.setdefault(key, {})[location] = source
        return index


def _key(location: Location) -> Hashable | None:
    return location.readable.place_key(location.path)
