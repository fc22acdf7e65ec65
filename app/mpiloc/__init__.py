"""Data locality for MPI programs: MPI-IO on HDFS, and MapReduce where the blocks are.

Names load on first use, so that importing this package is quick and does not start MPI. From the import on, a rank that
fails ends all the others.
"""

import os
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from mpiloc.comm import exits as _exits
from mpiloc.runtime.imports import without_collection

# MPICH's wheel copies large messages straight out of the sender's memory, which containers and Ubuntu's ptrace rules
# forbid. This counts only if MPI has not started yet.
os.environ.setdefault("MPIR_CVAR_CH4_CMA_ENABLE", "0")
# Or the threads of NumPy's BLAS spin for 2^28 cycles after its import, on cores that other ranks need.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
_exits.install()
# `mpiloc.sql` is the function. Python would bind the package of that name here at its first import, so that is now.
import_module("mpiloc.sql")
del globals()["sql"]

if TYPE_CHECKING:
    from mpiloc.api import *  # noqa: F403
    from mpiloc.file.api.handle import File as File
    from mpiloc.formats.tables.csv.format import Csv
    from mpiloc.sql.sources import join as join
    from mpiloc.storage.opening import open_file

    csv = Csv
    open = open_file  # noqa: A001
    __version__: str


def __dir__() -> list[str]:
    return [*_origins(), "__version__"]


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version("mpiloc")
    if name == "__all__":
        with without_collection():
            return import_module("mpiloc.api").__all__
    if name.startswith("_") or name not in _origins():
        raise AttributeError(f"module 'mpiloc' has no attribute {name!r}")
    module, original_name = _origins()[name]
    with without_collection():
        return getattr(import_module(module), original_name)


@cache
def _origins() -> dict[str, tuple[str, str]]:
    """Give each public name's module, and its name there."""
    import ast
    from pathlib import Path

    statements = ast.parse(Path(__file__).with_name("api.py").read_bytes()).body
    imports = [statement for statement in statements if isinstance(statement, ast.ImportFrom)]
    origins = {name.asname or name.name: (str(each.module), name.name) for each in imports for name in each.names}
    return origins | {"File": ("mpiloc.file.api.handle", "File")}
