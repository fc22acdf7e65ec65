"""Hadoop's glob syntax: `?`, `*`, `[a-c]`, `[^a]` or `[!a]`, `{one,other}`, and `\\` to escape a character."""

import re
from collections.abc import Iterator
from itertools import pairwise

from mpiloc.errors import MpilocError

_SPECIAL = re.compile(r"[*?[{\\]")
_TOKEN = re.compile(r"\\.|\[[!^]?\]?(?:\\.|[^\]\\])*\]|.", re.DOTALL)


def is_glob(text: str) -> bool:
    return bool(_SPECIAL.search(text))


def alternatives(pattern: str) -> Iterator[str]:
    """Give the patterns without braces that this one stands for. Braces may nest, and hold slashes."""
    depth = 0
    marks = list[int]()
    for token in _TOKEN.finditer(pattern):
        depth += token[0] == "{"
        if depth == 1 and token[0] in "{,}":
            marks.append(token.start())
        if depth and token[0] == "}" and not (depth := depth - 1):
            for start, end in pairwise(marks):
                yield from alternatives(pattern[: marks[0]] + pattern[start + 1 : end] + pattern[marks[-1] + 1 :])
            return
    yield pattern


def name_matcher(pattern: str) -> re.Pattern[str]:
    """For one name, without braces. Raise MpilocError for a range that runs backward."""
    try:
        return re.compile("".join(map(_translate, _TOKEN.findall(re.sub(r"(?<!\\)\*+", "*", pattern)))), re.DOTALL)
    except re.error as error:
        raise MpilocError(f"{pattern!r} is not a valid glob: {error.msg}") from None


def _translate(token: str) -> str:
    if token in ("*", "?"):
        return ".*" if token == "*" else "."
    if token[0] != "[" or len(token) < 3:
        return re.escape(token[-1] if token[0] == "\\" else token)
    is_negated = token[1] in "!^" and len(token) > 3
    members = re.findall(r"\\.|.", token[1 + is_negated : -1], re.DOTALL)
    return f"[{'^' * is_negated}{''.join(each if each == '-' else re.escape(each[-1]) for each in members)}]"
