"""digest.py INPUT: prints a digest of the files' lines that does not depend on their order."""

import sys
import zlib
from collections.abc import Iterable

import mpiloc
from mpiloc.storage import Location, find_files


def digest(lines: Iterable[bytes]) -> str:
    count = total = 0
    for line in lines:
        count, total = count + 1, total + zlib.crc32(line)
    return f"{count}:{total}"


if __name__ == "__main__":
    location = Location.parse(sys.argv[1])
    print(digest(line for entry in find_files(location) for line in mpiloc.open(location.origin + entry.path)))
