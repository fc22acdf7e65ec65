"""Digests that tell one job from another, so that a checkpoint is never mixed into a job that has changed."""

import hashlib
import pickle
import site
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from mpiloc.errors import MpilocError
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
    try:
        parts: list[object] = [version("mpiloc"), digester.of(definition)]
    except RecursionError:
        problem = "its functions refer to objects that are linked too deeply to be compared with a later run's"
        raise MpilocError(f"this job cannot have a checkpoint: {problem}") from None
    if digester.has_met_own_code:
        modules = {name: module for name, module in list(sys.modules.items()) if _is_own(name)}
        parts += [sys.argv[1:], sorted((name, _digest_of_source(module)) for name, module in modules.items())]
        parts += [(entry.path, entry.stamp) for path in also_read for entry in find_files(Location.parse(path))]
    return digest(parts)


class _Pickler(pickle.Pickler):
    def __init__(self, write: Callable[[bytes], None], stand_in: Callable[[Any], object]) -> None:
        super().__init__(SimpleNamespace(write=write), 5)
        self._stand_in = stand_in

    def persistent_id(self, value: Any) -> object:
        return self._stand_in(value)


class _Digester:
    """Pickles into a hash. Code goes in by its content where it is the user's own, and else by its name."""

    def __init__(self) -> None:
        self.has_met_own_code = False
        # Functions, classes and sets may refer to themselves. Each is kept, so that its id stays its own.
        self._met: dict[int, tuple[int, object]] = {}

    def of(self, value: object) -> str:
        hashed = hashlib.blake2b(digest_size=10)
        _Pickler(hashed.update, self._stand_in).dump(value)
        return hashed.hexdigest()

    def _stand_in(self, value: Any) -> object:
        """Give what is pickled in a value's place, or None for the value itself."""
        if type(value) in _PLAIN:
            return None
        if isinstance(value, FunctionType | type | set | frozenset):
            if id(value) in self._met:
                return [self._met[id(value)][0]]
            self._met[id(value)] = len(self._met), value
        if isinstance(value, set | frozenset):
            return digest(sorted(repr(each) if type(each) in (str, bytes, int) else self.of(each) for each in value))
        if isinstance(value, ModuleType):
            return value.__name__, str(vars(value).get("__version__"))
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names, value.co_varnames
        if isinstance(value, FunctionType | type):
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
        names = dict.fromkeys(_names(value.__code__))
        named = _named_in(value.__globals__, names)
        return bound, value.__code__, vars(value), named, _module_attributes([*bound, *named.values()], names)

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


def _named_in(namespace: Mapping[str, object], names: Iterable[str]) -> dict[str, object]:
    return {name: namespace[name] for name in names if name in namespace}


def _module_attributes(values: list[object], names: Iterable[str]) -> dict[str, object]:
    """Give what code with these names may read from the user's own modules among the values, as in `config.LIMIT`."""
    found: dict[str, object] = {}
    for value in values:
        if isinstance(value, ModuleType) and _is_own(value.__name__) and value.__name__ not in found:
            found[value.__name__] = attributes = _named_in(vars(value), names)
            values += attributes.values()
    return found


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
