"""Tells the user's own code from installed code, and digests the sources of both."""

import hashlib
import site
import sys
import sysconfig
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType

import _mpiloc_native

_MPILOC = Path(__file__).parents[2]


def is_own(module_name: str | None) -> bool:
    """Whether a module is the user's program, and not an installed package or a part of Python."""
    if module_name == "__main__":
        return True
    path = getattr(sys.modules.get(module_name or ""), "__dict__", {}).get("__file__")
    return isinstance(path, str) and not path.startswith(_library_folders())


def own_sources() -> list[tuple[str, str]]:
    """Give each of the user's modules with a digest of its file."""
    return sorted((name, _digest_of_module(module)) for name, module in list(sys.modules.items()) if is_own(name))


@cache
def engine_sources() -> list[str]:
    """Digests of the code that makes a map's rows, which in a checkout changes under one version."""
    folders = [_MPILOC / name for name in ("apps", "engine", "formats", "kernels", "mapreduce", "sql")]
    sources = sorted(path for folder in folders for path in folder.rglob("*.py"))
    return [_digest_of_module(_mpiloc_native), *map(digest_of_file, sources)]


def digest_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "blake2b").hexdigest()[:32]


def _digest_of_module(module: ModuleType) -> str:
    """A notebook or `python -c` has no file."""
    with suppress(OSError):
        if path := vars(module).get("__file__"):
            return digest_of_file(Path(path))
    return ""


@cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return (*folders, f"{_MPILOC}/")
