"""Where the cache is, and how large."""

import os
from typing import NamedTuple, Self

from mpiloc.errors import MpilocError
from mpiloc.sizes import parse_size
from mpiloc.storage.locations import Location

DIRECTORY_VARIABLE = "MPILOC_CACHE"
SIZE_VARIABLE = "MPILOC_CACHE_SIZE"


class CacheSettings(NamedTuple):
    directory: str
    # None is half of the room that the disk would have without the cache.
    size: int | None = None

    @classmethod
    def of(cls, directory: str | os.PathLike[str] | None = None, size: int | str | None = None) -> Self | None:
        """What is None comes from the environment. Give None for no cache, which an empty directory asks for.

        Raise MpilocError for a bad setting.
        """
        if directory is None:
            directory = os.environ.get(DIRECTORY_VARIABLE, "")
            if not directory and size is not None:
                raise MpilocError(f"a cache's size needs its directory: give --cache, cache= or {DIRECTORY_VARIABLE}")
        if not os.fspath(directory):
            return None
        location = Location.parse(directory)
        if not location.is_mounted:
            raise MpilocError(f"the cache needs a directory on each host's own disk, and not {location}")
        if size is None:
            size = os.environ.get(SIZE_VARIABLE) or None
        try:
            return cls(location.path, None if size is None else parse_size(size))
        except ValueError as error:
            raise MpilocError(f"the cache's size: {error}") from None

    def as_variables(self) -> dict[str, str]:
        return {DIRECTORY_VARIABLE: self.directory, SIZE_VARIABLE: "" if self.size is None else str(self.size)}
