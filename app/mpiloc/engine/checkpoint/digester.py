"""Digests a value with all that it refers to, and notes what of that is not the user's own code."""

import builtins
import copyreg
import dis
import hashlib
import os
import pickle
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

from mpiloc.engine.checkpoint.programs import is_own
from mpiloc.engine.checkpoint.purity import References

_PLAIN = (type(None), bool, int, float, bytearray, tuple, list, dict, pickle.PickleBuffer)
# They hold no data.
_LOCKS = (type(threading.Lock()), type(threading.RLock()))
_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
# A dataclass's methods call these to find a key and to notice a cycle, so their values reach no row.
_DATACLASS_BUILTINS = {("__hash__", "hash"), ("__repr__", "id")}
# With these, code can read any attribute of a module.
_REFLECTION = ("getattr", "vars")


def digest(value: object) -> str:
    """For values whose `repr` says all of them."""
    return hashlib.blake2b(ascii(value).encode(), digest_size=10).hexdigest()


class _Pickler(pickle.Pickler):
    def __init__(self, write: Callable[[bytes], None], stand_in: Callable[[Any], object]) -> None:
        super().__init__(SimpleNamespace(write=write), 5)
        self._stand_in = stand_in

    def persistent_id(self, value: Any) -> object:
        return self._stand_in(value)


class Digester:
    """Pickles into a hash. Code goes in by its content where it is the user's own, and else by its name."""

    def __init__(self) -> None:
        self.has_met_own_code = False
        self.references = References()
        # Functions, classes and sets may refer to themselves. Each is kept, so that its id stays its own.
        self._met: dict[int, tuple[int, object]] = {}
        self._strings: dict[type, dict[object, object]] = {str: {}, bytes: {}}
        self._own_modules: dict[str, ModuleType] = {}
        self._uses_reflection = False

    def of(self, value: object) -> str:
        try:
            return digest([self._hashed(value), *self._module_attributes()])
        except RecursionError:
            self.references.opaque.append("objects that are linked too deeply to be compared")
            return ""

    def _hashed(self, value: object) -> str:
        hashed = hashlib.blake2b(digest_size=10)
        _Pickler(hashed.update, self._stand_in).dump(value)
        return hashed.hexdigest()

    def _module_attributes(self) -> Iterator[tuple[str, str, str]]:
        """Digest what the code may read from the user's own modules, as in `config.LIMIT`. Each may lead to more."""
        done = set[tuple[str, str]]()
        while pending := sorted(set(self._attributes_in_reach()) - done):
            done.update(pending)
            for module, name in pending:
                yield module, name, self._hashed(vars(self._own_modules[module])[name])

    def _attributes_in_reach(self) -> Iterator[tuple[str, str]]:
        named = self.references.attributes
        is_any = self._uses_reflection or "__dict__" in named
        for module_name, module in self._own_modules.items():
            for name in vars(module):
                if not name.startswith("__") and (is_any or name in named):
                    yield module_name, name

    def _stand_in(self, value: Any) -> object:
        """Give what is pickled in a value's place, or None for the value itself."""
        if type(value) in _PLAIN:
            return None
        if type(value) in self._strings:
            # Pickle writes a string that it has met before in another way than an equal one.
            return self._strings[type(value)].setdefault(value, value)
        if isinstance(value, FunctionType | type | set | frozenset):
            if id(value) in self._met:
                return [self._met[id(value)][0]]
            self._met[id(value)] = len(self._met), value
        if isinstance(value, set | frozenset):
            return digest(
                sorted(repr(each) if type(each) in (str, bytes, int) else self._hashed(each) for each in value)
            )
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names, value.co_varnames
        if isinstance(value, FunctionType | type):
            return value.__module__, value.__qualname__, self._content(value)
        if isinstance(value, staticmethod | classmethod | property):
            return [value.fget if isinstance(value, property) else value.__func__]
        if isinstance(value, MappingProxyType):
            return [dict(value)]
        if isinstance(value, GetSetDescriptorType):
            return [value.__name__]
        if value is os.environ:
            self.references.members.add(("os", "environ"))
            return ["os.environ"]
        return [] if isinstance(value, _LOCKS) else self._other(value)

    def _module(self, module: ModuleType) -> object:
        if is_own(module.__name__):
            self.has_met_own_code = True
            self._own_modules[module.__name__] = module
        else:
            self.references.modules.add(module.__name__)
        return module.__name__, str(vars(module).get("__version__"))

    def _content(self, value: FunctionType | type) -> object:
        is_users = is_own(value.__module__)
        self.has_met_own_code |= is_users
        # A named tuple's constructor claims a module of its own.
        if not (is_users or str(value.__module__).startswith("namedtuple_")):
            self.references.members.add((str(value.__module__), value.__name__))
        if isinstance(value, type):
            skipped = ("_abc", "__first", "__doc__")
            members = {name: each for name, each in vars(value).items() if not name.startswith(skipped)}
            return (value.__bases__, members) if is_users else ()
        bound = [value.__defaults__, value.__kwdefaults__]
        for cell in value.__closure__ or ():
            with suppress(ValueError):
                bound.append(cell.cell_contents)
        return (bound, value.__code__, vars(value), self._globals_of(value)) if is_users else bound

    def _globals_of(self, function: FunctionType) -> dict[str, object]:
        """Also note the imports, attributes and built-ins that the function names."""
        found = {}
        references = self.references
        for operation, name in _names_in(function.__code__):
            if operation == "IMPORT_NAME":
                references.modules.add(name)
            elif operation not in _GLOBAL_LOADS:
                references.attributes.add(name)
            elif name in function.__globals__:
                found[name] = function.__globals__[name]
            elif name in vars(builtins) and (function.__name__, name) not in _DATACLASS_BUILTINS:
                references.members.add(("builtins", name))
                self._uses_reflection |= name in _REFLECTION
        return found

    def _other(self, value: Any) -> object:
        kind = type(value)
        if isinstance(value, MethodType | BuiltinFunctionType):
            self.references.attributes.add(getattr(value, "__name__", ""))
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        try:
            reduced = copyreg.dispatch_table[kind](value) if kind in copyreg.dispatch_table else value.__reduce_ex__(5)
        except Exception:
            self.references.opaque.append(f"a {kind.__module__}.{kind.__qualname__}, which cannot be pickled")
            return [kind]
        if not isinstance(reduced, str):
            return None
        # A name, which pickle would look up, stands for a built-in function or the like. One may wrap the user's own.
        module = getattr(value, "__module__", None) or kind.__module__
        if (wrapped := getattr(value, "__wrapped__", None)) is None:
            self.references.members.add((module, reduced))
        if hasattr(value, "cache_info") and value.cache_info().currsize:
            self.references.filled_caches.append(f"what {reduced}() has cached before the job")
        return [module, reduced, wrapped]


def _names_in(code: CodeType) -> Iterator[tuple[str, str]]:
    """Give each global, attribute or module that the code names, after the operation that does so."""
    for instruction in dis.get_instructions(code):
        if instruction.opcode in dis.hasname:
            yield instruction.opname, instruction.argval
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)
