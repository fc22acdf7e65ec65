"""DuckDB's values on their way through Arrow. A cast to its own type restores each on the other side."""

import re
from functools import cache

_FIXED_BYTES = {
    **dict.fromkeys(["BOOLEAN", "TINYINT", "UTINYINT", '"NULL"'], 1),
    **dict.fromkeys(["SMALLINT", "USMALLINT"], 2),
    **dict.fromkeys(["INTEGER", "UINTEGER", "FLOAT", "DATE"], 4),
    **dict.fromkeys(["BIGINT", "UBIGINT", "DOUBLE", "TIME", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE"], 8),
    **dict.fromkeys(["HUGEINT", "UUID"], 16),
}
# Guesses for text, and for all else.
_TEXT_BYTES = 24
_OTHER_BYTES = 64
# Arrow has no type for these, and its intervals overflow after 292 years of hours.
_WITHOUT_ARROW_TYPE = re.compile(r"^INTERVAL$|\b(UHUGEINT|BIT|BIGNUM|TIME WITH TIME ZONE)\b(?![ ]?[A-Z\"])")


@cache
def is_sent_as_text(kind: str) -> bool:
    return bool(_WITHOUT_ARROW_TYPE.search(kind))


def is_inexact_in_arrow(kind: str) -> bool:
    """Arrow cannot tell a null union from one whose member is null, nor keep all the types in a variant."""
    return bool(re.search(r"\bUNION\(|\bVARIANT\b", kind))


def to_wire(column: str, kind: str) -> str:
    if kind == "UUID":
        return f"CAST({column} AS BLOB)"
    return f"CAST({column} AS VARCHAR)" if is_sent_as_text(kind) else column


@cache
def has_fixed_width(kind: str) -> bool:
    return kind in _FIXED_BYTES or bool(re.fullmatch(r"DECIMAL\(\d+,\d+\)", kind))


@cache
def width_of(kind: str) -> int:
    """About how many bytes a value takes."""
    if has_fixed_width(kind):
        return _FIXED_BYTES.get(kind, 16)
    return _TEXT_BYTES if kind in ("VARCHAR", "BLOB") else _OTHER_BYTES
