"""`mpiloc recover`."""

import sys
from collections.abc import Sequence

from mpiloc.cli.files import finish, try_each
from mpiloc.storage import Location
from mpiloc.storage.globs import is_glob
from mpiloc.storage.listing import find_entries
from mpiloc.storage.recovery import Recovery


def recover(paths: Sequence[str]) -> None:
    recovery = Recovery(lambda news: print(f"mpiloc: {news}", file=sys.stderr))

    def recover_one(location: Location) -> bool:
        return try_each(recovery.steps(location.canonical()), lambda step: step())

    def recover_matches(path: str) -> bool:
        location = Location.parse(path)
        if not is_glob(location.path):
            return recover_one(location)
        return try_each([location.at(entry.path) for entry in find_entries(location)], recover_one)

    finish(try_each(paths, recover_matches))
