"""What libmpiloc runs at a program's first HDFS path: it loads mpi4py on the program's own MPI library."""

import atexit
import ctypes
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from mpiloc.comm.exits import exit_status
from mpiloc.errors import MpilocError, format_warning

Call = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_bool, *[ctypes.c_int64] * 6)
_PROBLEM_BYTES = 8192


class Bridge(ctypes.Structure):
    """As src/python.c declares it."""

    _fields_ = (
        ("call", Call),
        ("library", ctypes.c_char_p),
        ("mpi_library", ctypes.c_char_p),
        ("is_open_mpi", ctypes.c_bool),
        ("is_embedded", ctypes.c_bool),
        ("problem", ctypes.c_char * _PROBLEM_BYTES),
    )


# C holds no reference to the function that it calls.
_alive: list[object] = []


def attach(address: int) -> None:
    """Give the bridge its function, or else the problem and its fix."""
    bridge = Bridge.from_address(address)
    try:
        with _one_blas_thread(bridge):
            _load_mpi4py(bridge)
            from mpiloc.file.pmpi.calls import Calls
        publish = ctypes.CDLL(os.fsdecode(bridge.library)).mpiloc_publish
        publish.argtypes = [ctypes.c_void_p]
        calls = Calls(detach=lambda: setattr(bridge, "call", Call()), publish=publish)
    except (MpilocError, ImportError) as error:
        bridge.problem = os.fsencode(str(error))[: _PROBLEM_BYTES - 1]
        return
    _alive.append(call := Call(calls.answer))
    bridge.call = call
    if bridge.is_embedded:
        warnings.formatwarning = format_warning
    else:
        atexit.register(lambda: calls.end(exit_status()))


def _load_mpi4py(bridge: Bridge) -> None:
    if "mpi4py.MPI" not in sys.modules:
        import mpi4py

        # MPI's start, its end and its error handlers are the program's.
        mpi4py.rc(initialize=False, finalize=False, errors="default")
        # Importing one that was built for the other ABI could crash.
        spec = find_spec("mpi4py.MPI")
        if not (spec and spec.origin) or (b"ompi_mpi_" in Path(spec.origin).read_bytes()) != bridge.is_open_mpi:
            raise _mismatch(bridge, "another MPI")
        if not bridge.is_open_mpi:
            _provide_mpich_name(Path(os.fsdecode(bridge.library)).with_name("soname"))
    try:
        # It warns of another MPI's launcher, which gets a line of ours below.
        with warnings.catch_warnings(action="ignore"):
            mpi = import_module("mpi4py.MPI")
    except ImportError as error:
        raise _mismatch(bridge, f"another MPI ({error})") from None
    if not mpi.Is_initialized():
        raise MpilocError("the program has not called MPI_Init on the MPI library that mpi4py uses")
    import_module("mpiloc.comm.failure").check_launcher()


def _mismatch(bridge: Bridge, other: str) -> MpilocError:
    return MpilocError(
        f"the program uses {os.fsdecode(bridge.mpi_library)}, but mpi4py is built for {other}: with the program's "
        f"mpicc first on PATH, run `{sys.executable} -m pip install --force-reinstall --no-binary mpi4py mpi4py`"
    )


def _provide_mpich_name(folder: Path) -> None:
    try:
        ctypes.CDLL("libmpi.so.12", os.RTLD_NOLOAD)
    except OSError:
        ctypes.CDLL(str(folder / "libmpi.so.12"))


@contextmanager
def _one_blas_thread(bridge: Bridge) -> Iterator[None]:
    """NumPy's idle threads would spin in every rank. The program's own BLAS must not see the setting."""
    is_ours = bridge.is_embedded and "OPENBLAS_NUM_THREADS" not in os.environ
    if is_ours:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
    try:
        yield
    finally:
        if is_ours:
            del os.environ["OPENBLAS_NUM_THREADS"]
