"""Where libmpiloc is installed."""

import ctypes
import os
import sys
from importlib.util import find_spec
from pathlib import Path

from mpiloc.errors import MpilocError

# It takes the C library's calls on these, and not only MPI's.
POSIX_SCHEMES = ("hdfs:", "viewfs:")


def library() -> Path:
    """It lies beside the kernels, with its header. Raises MpilocError where it is not built."""
    kernels = find_spec("_mpiloc_native")
    path = Path(kernels.origin if kernels and kernels.origin else "").parent / "_mpiloc_pmpi/libmpiloc.so"
    if not path.is_file():
        raise MpilocError("libmpiloc is missing: it is built on Linux only, when mpiloc is installed")
    return path


def preloading() -> dict[str, str]:
    """Give the environment variables under which a program loads it, with this Python."""
    path = library()
    # The loader takes a space for the end of a path in LD_PRELOAD.
    added = {"LD_PRELOAD": path.name, "LD_LIBRARY_PATH": path.parent} if " " in str(path) else {"LD_PRELOAD": path}
    lists = {name: ":".join(filter(None, [str(value), os.environ.get(name)])) for name, value in added.items()}
    return lists | {"MPILOC_PYTHON": sys.executable}


def python_problem() -> str:
    """Say what would keep libmpiloc from starting this Python, if anything."""
    os.environ["MPILOC_PYTHON"] = sys.executable
    check = ctypes.CDLL(str(library())).mpiloc_check_python
    check.restype = ctypes.c_char_p
    return os.fsdecode(check())
