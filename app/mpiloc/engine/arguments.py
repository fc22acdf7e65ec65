"""Refuses arguments of a wrong type, which Python would take for something else: `"no"` for true, or `True` for 1."""

import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from mpiloc.errors import MpilocError


class Kind(NamedTuple):
    description: str
    accepts: Callable[[object], bool]

    def check(self, name: str, value: object) -> None:
        if not self.accepts(value):
            raise MpilocError(f"{name}= takes {self.description}, not {value!r:.80}")

    def or_none(self) -> "Kind":
        return Kind(self.description, lambda value: value is None or self.accepts(value))


def _is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _are_paths(value: object) -> bool:
    # An iterator would be empty at its second use.
    return isinstance(value, Sequence | set | frozenset) and not isinstance(value, str) and all(map(_is_path, value))


FLAG = Kind("True or False", lambda value: isinstance(value, Integral | np.bool_) and value in (0, 1))
INTEGER = Kind("a whole number", _is_integer)
TEXT = Kind("a string", lambda value: isinstance(value, str))
PATH = Kind("a path", _is_path)
SIZE = Kind('a number of bytes, or a size such as "64MiB"', lambda value: not isinstance(value, bool | np.bool_))

_OPTIONS = {
    **dict.fromkeys(["steal", "direct", "progress"], FLAG),
    **dict.fromkeys(["memory", "split_size", "cache_size", "striping_unit"], SIZE),
    **dict.fromkeys(["spill_dir", "cache", "shuffle_dir", "report", "trace", "checkpoint"], PATH.or_none()),
    "replication": INTEGER.or_none(),
    **dict.fromkeys(["striping_factor", "threads"], INTEGER),
    "placement": Kind("a planner's name, or a function", lambda value: isinstance(value, str) or callable(value)),
    "also_read": Kind("a list of paths", _are_paths),
}


def check_option_types(settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        if name in _OPTIONS:
            _OPTIONS[name].check(name, value)
