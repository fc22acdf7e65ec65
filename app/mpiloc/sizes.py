"""Byte counts as people write them."""

import re

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30

_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(ib|b)?|b)?\s*", re.IGNORECASE | re.ASCII)


def parse_size(size: int | str) -> int:
    """Read `4096`, `64MiB` or `2GB`. A bare `K`, `M`, `G` or `T` is binary, as in Hadoop. Not collective."""
    match = _SIZE.fullmatch(str(size))
    if match is None:
        raise ValueError(f"{size!r} is not a size: write a number of bytes, or one like 64MiB")
    number, prefix, suffix = match.groups("")
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    whole, _, decimals = number.partition(".")
    return int(int(whole + decimals) * (1000 if suffix.lower() == "b" else 1024) ** power // 10 ** len(decimals))


def format_size(size: float) -> str:
    """Write a byte count in the largest binary unit that suits it. Not collective."""
    for power, unit in ((4, "TiB"), (3, "GiB"), (2, "MiB"), (1, "KiB")):
        if size >= 1024**power:
            return f"{size / 1024**power:.1f} {unit}"
    return f"{size:.0f} B"
