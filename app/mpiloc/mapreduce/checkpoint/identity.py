"""Digests that tell one job from another, so that a checkpoint is never mixed into a job that has changed."""

import hashlib
import pickle
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from mpiloc.formats.base import PathLike
from mpiloc.storage import Location, StoredFile
from mpiloc.storage.listing import find_files

_PLAIN = (type(None), bool, int, float, str, bytes, bytearray, tuple, list, dict, pickle.PickleBuffer)


def digest(value: object) -> str:
    """For values whose `repr` says all of them."""
    return hashlib.blake2b(ascii(value).encode(), digest_size=10).hexdigest()


def digest_of_input(inputs: Sequence[tuple[int, StoredFile]]) -> str:
    return digest([(number, file.url, file.size, file.version[:2]) for number, file in inputs])


def digest_of_job(definition: object, also_read: Iterable[PathLike]) -> str:
    """Of the functions and all that they refer to. If any is the user's own, also of the program and its arguments."""
    # Its import would slow the start of every job.
    from importlib.metadata import version

    digester = _Digester()
    parts: list[object] = [version("mpiloc"), digester.of(definition)]
    if digester.has_met_own_code:
        modules = {name: module for name, module in list(sys.modules.items()) if _is_own(name)}
        parts += [sys.argv[1:], sorted((name, _digest_of_source(module)) for name, module in modules.items())]
        parts += [(entry.path, entry.stamp) for path in also_read for entry in find_files(Location.parse(path))]
    return digest(parts)


class _Digester:
    """Pickles into a hash. Code goes in by its content where it is the user's own, and else by its name."""

    def __init__(self) -> None:
        self.has_met_own_code = False
        # Functions and classes may refer to themselves.
        self._met: dict[object, int] = {}

    def of(self, value: object) -> str:
        hashed = hashlib.blake2b(digest_size=10)
        attributes = {"persistent_id": lambda _, part: self._stand_in(part)}
        type("Pickler", (pickle.Pickler,), attributes)(SimpleNamespace(write=hashed.update), 5).dump(value)
        return hashed.hexdigest()

    def _stand_in(self, value: Any) -> object:
        """Give what is pickled in a value's place, or None for the value itself."""
        if type(value) in _PLAIN:
            return None
        if isinstance(value, set | frozenset):
            return sorted(map(self.of, value))
        if isinstance(value, ModuleType):
            return value.__name__, str(vars(value).get("__version__"))
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names, value.co_varnames
        if isinstance(value, FunctionType | type):
            if value in self._met:
                return [self._met[value]]
            self._met[value] = len(self._met)
            return value.__module__, value.__qualname__, self._content(value)
        if isinstance(value, staticmethod | classmethod | property):
            return [value.fget if isinstance(value, property) else value.__func__]
        return self._unless_picklable(value)

    def _content(self, value: FunctionType | type) -> object:
        is_own = _is_own(value.__module__)
        self.has_met_own_code |= is_own
        if isinstance(value, type):
            members = {name: each for name, each in vars(value).items() if not name.startswith(("_abc", "__first"))}
            return (value.__bases__, members) if is_own else ()
        bound = [value.__defaults__, value.__kwdefaults__]
        for cell in value.__closure__ or ():
            with suppress(ValueError):
                bound.append(cell.cell_contents)
        if not is_own:
            return bound
        known = value.__globals__
        return bound, value.__code__, {name: known[name] for name in _names(value.__code__) if name in known}

    def _unless_picklable(self, value: Any) -> object:
        try:
            reduced = value.__reduce_ex__(5)
        except Exception:
            return [type(value), getattr(value, "pattern", None)]
        # A name, which pickle would look up, stands for a built-in function or the like. One may wrap the user's own.
        return [reduced, getattr(value, "__wrapped__", None)] if isinstance(reduced, str) else None


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _is_own(module_name: str | None) -> bool:
    """Whether a module is the user's program, and not an installed package or a part of Python."""
    if module_name == "__main__":
        return True
    path = getattr(sys.modules.get(module_name or ""), "__dict__", {}).get("__file__")
    return isinstance(path, str) and not path.startswith(_library_folders())


@cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return (*folders, str(Path(__file__).parents[2]) + "/")


def _digest_of_source(module: ModuleType) -> str:
    """A notebook or `python -c` has none."""
    with suppress(OSError, AttributeError, TypeError), Path(module.__file__).open("rb") as file:  # type: ignore[arg-type]
        return hashlib.file_digest(file, "blake2b").hexdigest()
    return ""
