"""Ends all the ranks when one fails. Left to itself, it would wait in MPI_Finalize while the others wait for it.

`import mpiloc` sets this up, so it must be quick to import, and must not start MPI.

The promise is that `mpiexec python script.py` never hangs, and never reports success, after a rank has failed. That
takes the rank's exit status before MPI_Finalize, and Python has a hook for only one of the three ways to end:

    an uncaught exception   `sys.excepthook`
    `SystemExit`            none; `observe_system_exit` watches Python read the exception's `code`
    `os._exit`              none; `_guard_immediate_exit` wraps it

The plainer ways each lose a case. `python -m mpi4py script.py` wraps the whole script, but only if users start it so.
A wrapper of `sys.exit` misses `raise SystemExit(1)`, and takes an exit that the script catches for its end. `atexit`
is not told the status. C's `on_exit` is, but runs after MPI_Finalize, and when no Python is left to clean up.
"""

import atexit
import os
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from types import TracebackType
from typing import TYPE_CHECKING, NoReturn

from mpiloc.comm import departures
from mpiloc.errors import MpilocError, is_echo
from mpiloc.runtime import attempts, cleanup, launchers

if TYPE_CHECKING:
    import socket

    from mpi4py import MPI

INTERRUPTED = 130
# Time for the other ranks to fail alike, or to print what they have to say.
GRACE_SECONDS = 2

# A rank's child processes inherit the launcher's variables, but are no ranks.
_RANK_PROCESS = "_MPILOC_RANK_PID"

_process = os.getpid()
# The argument of the SystemExit that is ending the program.
_exit_code: list[object] = []
_threads_joined = threading.Event()
# A copy of COMM_WORLD on which only failing ranks call.
failing_ranks: "MPI.Intracomm | None" = None


def install() -> None:
    show = sys.excepthook

    def show_briefly(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if isinstance(error, MpilocError) and not _is_interactive():
            print(f"mpiloc: {error}", file=sys.stderr)
        else:
            show(kind, error, trace)

    def on_uncaught(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        is_ending = sys._getframe().f_back is None and not _is_interactive()
        if is_ending:
            _outwait_threads()
        if not is_echo(error):
            show_briefly(kind, error, trace)
        if is_ending and attempts.is_final(error):
            sys.exit(attempts.CONFLICT_STATUS)

    sys.excepthook = on_uncaught
    atexit.register(_end)
    if launchers.rank() is not None or launchers.size() is not None:
        os.environ.setdefault(_RANK_PROCESS, str(_process))
        observe_system_exit()
        _guard_immediate_exit()
        if _running_mpi():
            unlink_shared_memory()
            departures.announce_at_finalize()


def exit_status() -> int:
    """Give the status with which the program is ending. It is known only once the functions of `atexit` run."""
    if _exit_code:
        code = _exit_code[0]
        return code % 256 if isinstance(code, int) else int(code is not None)
    error = getattr(sys, "last_value", None)
    if error is None or _is_interactive():
        return cleanup.termination.status
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED
    return attempts.CONFLICT_STATUS if attempts.is_final(error) else 1


def exit_without_teardown() -> NoReturn:
    """End one of mpiloc's own commands with success. Taking the interpreter apart is a tenth of a small job's time."""
    import ctypes

    # Libraries count on these: Arrow's client for S3 crashes at the end without its own.
    atexit._run_exitfuncs()
    _flush_streams()
    sys.modules["mpi4py.MPI"].Finalize()
    # Not os._exit: MPICH tells its launcher of MPI_Finalize only in C's exit handlers. The GIL stays with this thread.
    ctypes.PyDLL(None).exit(0)
    raise AssertionError("exit has returned")


def _is_interactive() -> bool:
    return hasattr(sys, "ps1") or bool(sys.flags.inspect)


def _running_mpi() -> bool:
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi is not None and mpi.Is_initialized() and not mpi.Is_finalized()


def _guard_immediate_exit() -> None:
    """Hydra kills the others when a rank vanishes before MPI_Finalize, and then reports that rank's status, even 0."""
    real_exit = os._exit

    def exit_unless_needed(status: int) -> NoReturn:
        is_rank = os.getpid() == _process and _running_mpi()
        if is_rank and status % 256 == 0 and (world := sys.modules["mpi4py.MPI"].COMM_WORLD).Get_size() > 1:
            from mpiloc.comm.failure import end_program

            problem = f"rank {world.Get_rank()} has called os._exit before MPI.Finalize, which ends all the ranks"
            end_program(f"mpiloc: {problem}")
        real_exit(status)

    os._exit = exit_unless_needed


def _outwait_threads() -> None:
    """Python joins the program's threads before `atexit`, and one of them may never end."""

    def end_unless_joined() -> None:
        if _threads_joined.wait(GRACE_SECONDS):
            return
        if not _running_mpi():
            _abort_before_init(status)
        elif (world := sys.modules["mpi4py.MPI"].COMM_WORLD).Get_size() > 1:
            _tidy_up()
            world.Abort(status)

    others = [thread for thread in threading.enumerate() if not thread.daemon and thread is not threading.main_thread()]
    if others and os.environ.get(_RANK_PROCESS) == str(os.getpid()) and (status := exit_status()):
        threading.Thread(target=end_unless_joined, name="mpiloc-exit", daemon=True).start()


def _tidy_up() -> None:
    cleanup.briefly(*cleanup.registered())
    _flush_streams()


def _flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()


def _end() -> None:
    _threads_joined.set()
    if os.getpid() != _process:
        return
    if not (status := exit_status()):
        if _running_mpi():
            departures.announce()
        return
    _tidy_up()
    if _running_mpi():
        _abort_unless_all_fail(status)
    else:
        _abort_before_init(status)


def _abort_unless_all_fail(status: int) -> None:
    from mpi4py import MPI
    from mpi4py.run import set_abort_status

    if MPI.COMM_WORLD.Get_size() == 1:
        return
    # mpi4py aborts in place of MPI_Finalize, once Python has closed its files. A signal may cut the wait short.
    set_abort_status(status)
    unlink_shared_memory()
    barrier = failing_ranks.Ibarrier() if failing_ranks else None
    deadline = time.monotonic() + GRACE_SECONDS
    while time.monotonic() < deadline:
        if barrier is not None and barrier.Test():
            MPI._set_abort_status(0)
            return
        time.sleep(0.002)


def _abort_before_init(status: int) -> None:
    """The others may be waiting in MPI_Init. Open MPI's launcher ends them unasked; MPICH's takes a line of PMI-1."""
    if (mpi := sys.modules.get("mpi4py.MPI")) and mpi.Is_finalized():
        return
    if launchers.size() == 1 or os.environ.get(_RANK_PROCESS) != str(_process):
        return
    with suppress(OSError, ValueError, KeyError), _line_to_hydra() as line:
        time.sleep(GRACE_SECONDS)
        line.sendall(b"cmd=abort exitcode=%d\n" % status)


def _line_to_hydra() -> "socket.socket":
    """Raise KeyError under another launcher, and OSError if the program has closed the descriptor."""
    import socket

    if "PMI_FD" in os.environ:
        return socket.socket(fileno=os.dup(int(os.environ["PMI_FD"])))
    host, _, port = os.environ["PMI_PORT"].rpartition(":")
    line = socket.create_connection((host, int(port)), GRACE_SECONDS)
    line.sendall(b"cmd=initack pmiid=%d\n" % int(os.environ["PMI_ID"]))
    return line


@cache
def observe_system_exit() -> None:
    """Python has no hook for an uncaught SystemExit. But it reads the exception's `code` with no frame on the stack."""
    import ctypes
    import gc

    attributes = gc.get_referents(vars(SystemExit))[0]
    member = attributes["code"]

    def code_of(error: SystemExit) -> object:
        code = member.__get__(error)
        if sys._getframe().f_back is None:
            _exit_code[:] = [code]
            _outwait_threads()
        return code

    attributes["code"] = property(code_of, member.__set__, member.__delete__)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(SystemExit))
    if sys.version_info < (3, 12):
        # There the built-in sys.exit passes its status on without making an exception object.
        def exit_program(status: object = None, /) -> NoReturn:
            raise SystemExit(*status) if isinstance(status, tuple) else SystemExit(*[status][: status is not None])

        for namespace in (vars(sys.modules["__main__"]), vars(sys)):
            if namespace.get("exit") is sys.exit:
                namespace["exit"] = exit_program


@cache
def unlink_shared_memory() -> None:
    """MPICH removes its segment's name only in MPI_Finalize. After MPI_Init, all the node's ranks have it mapped."""
    with suppress(OSError), open("/proc/self/maps", "rb") as mappings:  # noqa: PTH123 - pathlib is slow to import
        for path in {line.split()[-1] for line in mappings if b" /dev/shm/mpich_shm_" in line} - {b"(deleted)"}:
            os.unlink(path)  # noqa: PTH108
