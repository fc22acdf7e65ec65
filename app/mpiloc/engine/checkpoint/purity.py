"""Decides whether a later run could notice every change in what a map depends on.

Files that Python opens and environment variables are observed while the map runs. What native code reads, the clock,
the rank and other processes cannot be, so a map may use only libraries that are known to leave those alone.
"""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These compute from their arguments, print, or read through Python's `open`.
_PURE = _words("""
    abc array base64 binascii bisect blake2 builtins bz2 calendar cmath codecs collections contextlib copy copyreg csv
    dataclasses datetime decimal difflib enum fnmatch fractions functools gzip hashlib heapq hmac html io ipaddress
    itertools json logging lzma math mpiloc numbers numpy operator pandas pathlib pyarrow re reprlib scipy shlex
    statistics string struct textwrap thread tomllib types typing unicodedata urllib warnings weakref zlib
""")
# But not these functions and submodules of theirs.
_IMPURE_MEMBERS = {
    "builtins": _words("__import__ breakpoint eval exec globals hash id input"),
    "mpiloc": _words("File comm file filesystem open storage"),
    "numpy": _words("ctypeslib random"),
    "pandas": _words("""
        ExcelFile HDFStore io read_clipboard read_csv read_excel read_feather read_fwf read_hdf read_html read_iceberg
        read_json read_orc read_parquet read_pickle read_sas read_spss read_sql read_sql_query read_sql_table read_stata
        read_table read_xml
    """),
    "pyarrow": _words("""
        CompressedInputStream MemoryMappedFile OSFile csv dataset feather flight fs input_stream ipc json memory_map orc
        parquet random
    """),
    "scipy": _words("datasets io"),
    "thread": _words("start_new_thread"),
    "urllib": _words("request robotparser"),
}
# Nor these methods of their classes.
_IMPURE_METHODS = {
    "datetime": _words("now today utcnow"),
    "pandas": _words("now sample today utcnow"),
    "pathlib": _words("""
        absolute cwd exists glob is_dir is_file is_symlink iterdir lstat owner readlink resolve rglob samefile stat walk
    """),
    "scipy": _words("rvs"),
}
# Of these, only the members named are pure, or of no consequence for the rows.
_PURE_MEMBERS = {
    "os": _words("""
        PathLike _exit abort basename close dirname environ error fsdecode fsencode fspath getenv join kill linesep name
        normpath open path read remove sep split splitext write
    """),
    "signal": _words("SIGINT SIGKILL SIGTERM Signals raise_signal"),
    "sys": _words("argv byteorder exit float_info intern maxsize path stderr stdout"),
    "threading": _words("Lock RLock"),
    "time": _words("sleep strptime"),
}
_ALIASES = {"genericpath": "os", "posix": "os", "posixpath": "os"}


@dataclass
class References:
    """What some functions reach, outside the user's own code."""

    modules: set[str] = field(default_factory=set)
    # Functions and classes, each as its module and its name.
    members: set[tuple[str, str]] = field(default_factory=set)
    # Every name that follows a dot. Which object it belongs to is not known.
    attributes: set[str] = field(default_factory=set)
    # Descriptions of the values whose content cannot be compared.
    opaque: list[str] = field(default_factory=list)
    # Functions that remember results from before the job, and so hide what they read for those.
    filled_caches: list[str] = field(default_factory=list)

    @property
    def packages(self) -> set[str]:
        return set(map(_package_of, [*self.modules, *(module for module, _ in self.members)]))

    def unobservable(self) -> str | None:
        """Name something through which a change could reach the functions unnoticed, if there is such."""
        return next(self._unobservable(), None)

    def _unobservable(self) -> Iterator[str]:
        for module, name in sorted(self.members):
            if not _is_pure(module, name):
                yield f"{module}.{name}"
        for module in sorted(self.modules):
            if not _is_pure(module):
                yield f"the module {module}"
            for name in sorted(self.attributes):
                if _may_have(module, name) and not _is_pure(module, name):
                    yield f"{module}.{name}"
        for package in sorted(self.packages):
            for name in sorted(self.attributes & _IMPURE_METHODS.get(package, set())):
                yield f"{package}'s {name}()"
        yield from self.opaque
        if self._may_read_files_or_environment():
            yield from self.filled_caches

    def _may_read_files_or_environment(self) -> bool:
        readers = {"os", "pathlib", "io", "numpy", "gzip", "bz2", "lzma", "codecs", "scipy"}
        return ("builtins", "open") in self.members or not readers.isdisjoint(self.packages)


def _package_of(module: str) -> str:
    """A module's native half has its name after an underscore."""
    package = module.partition(".")[0].lstrip("_")
    return _ALIASES.get(package, package)


def _is_pure(module: str, member: str | None = None) -> bool:
    package = _package_of(module)
    if package in _PURE_MEMBERS:
        return member is None or member in _PURE_MEMBERS[package]
    submodules = [name.lstrip("_") for name in module.split(".")[1:]]
    return package in _PURE and _IMPURE_MEMBERS.get(package, frozenset()).isdisjoint([*submodules, member])


def _may_have(module: str, name: str) -> bool:
    package = _package_of(module)
    if package not in _PURE_MEMBERS or module not in sys.modules:
        return True
    return name in vars(sys.modules[module]) or (package == "os" and name in vars(os.path))
