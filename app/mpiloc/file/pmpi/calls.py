"""Answers libmpiloc: keeps the program's files from their opening to its end, and turns errors into MPI's."""

import _thread
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress

from mpi4py import MPI

from mpiloc.comm.waiting import poll
from mpiloc.file.api import unclosed
from mpiloc.file.api.handle import File
from mpiloc.file.errors import FileError, as_mpi_errors, error_code
from mpiloc.file.pmpi import memory
from mpiloc.file.pmpi.file_calls import file_call
from mpiloc.file.pmpi.library import POSIX_SCHEMES
from mpiloc.file.pmpi.memory import as_int, as_text, store_word, wrap
from mpiloc.file.pmpi.posix.names import check_spelling
from mpiloc.runtime import cleanup
from mpiloc.storage import Location


class Calls:
    """`detach` tells libmpiloc to make no more calls, and `publish` to publish the local copy of a C string's file."""

    def __init__(self, detach: Callable[[], None], publish: Callable[[int], object]) -> None:
        self._detach = detach
        self._publish = publish
        # By the handle that the program has, which is that of the first: a stand-in that the MPI library has opened.
        self._files: dict[int, tuple[MPI.File, File]] = {}
        self._without_file: dict[bytes, Callable[..., int | None]] = {
            b"File_open": self._open,
            b"File_close": self._close,
            b"File_delete": lambda path, *_: File.Delete(self._name(path)),
            b"Finalize": lambda *_: self.end(0),
            b"exit": lambda status, *_: self.end(status or 1),
            b"Abort": self._abort,
        }

    def answer(self, name: bytes, holds_gil: bool, *words: int) -> int:
        """Give MPI's error code. No exception can pass through C."""
        stand_in = MPI.FILE_NULL
        try:
            if name in self._without_file:
                return self._without_file[name](*words) or MPI.SUCCESS
            stand_in, file = self._files[words[0]]
            request = file_call(name)(file, *words[1:])
            if request and holds_gil:
                # The caller will wait with the GIL too, which would stop the request's thread.
                with suppress(MPI.Exception):
                    poll(request.Get_status)
        except BaseException as error:
            return _report(error, stand_in)
        return MPI.SUCCESS

    def end(self, status: int) -> None:
        self._detach()
        unclosed.end(status)

    def _abort(self, *_: int) -> None:
        self._detach()
        cleanup.briefly(unclosed.discard)

    def _name(self, path: int) -> str:
        """MPI-IO must see what this rank has written to the file through a descriptor."""
        name = as_text(path)
        if name.lower().startswith(POSIX_SCHEMES):
            with as_mpi_errors():
                check_spelling(name)
            self._publish(path)
        return name

    def _open(self, comm: int, path: int, amode: int, info: int, result: int, *_: int) -> None:
        store_word(result, MPI.FILE_NULL.handle)
        group = wrap(MPI.Comm, comm)
        if not isinstance(group, MPI.Intracomm):
            raise FileError(MPI.ERR_COMM, "a file is opened on an intracommunicator")
        with as_mpi_errors():
            location = Location.parse(self._name(path))
            stand_in = _open_stand_in()
        try:
            file = File._open_with_connector(group, location, as_int(amode), wrap(MPI.Info, info), through_pmpi=True)
        except BaseException:
            stand_in.Close()
            raise
        self._files[stand_in.handle] = stand_in, file
        store_word(result, stand_in.handle)

    def _close(self, pointer: int, *_: int) -> int:
        stand_in, file = self._files.pop(memory.load_pointer(pointer))
        must_tell = file.group_rank == 0 and not file.Get_amode() & MPI.MODE_RDONLY
        try:
            file.Close()
        except MPI.Exception as error:
            # On POSIX this call hardly ever fails, so few programs look. Here all that was written hangs on it.
            if must_tell:
                print(f"mpiloc: MPI_File_close has dropped what was written: {error}", file=sys.stderr, flush=True)
            return _report(error, stand_in)
        finally:
            stand_in.Close()
            store_word(pointer, MPI.FILE_NULL.handle)
        return MPI.SUCCESS


def _open_stand_in() -> MPI.File:
    with tempfile.NamedTemporaryFile(prefix="mpiloc-") as empty:
        stand_in = MPI.File.Open(MPI.COMM_SELF, empty.name, MPI.MODE_RDONLY)
    # MPICH 5.0 takes no reference to the handler that a file inherits, but drops one at its close.
    stand_in.Get_errhandler()
    return stand_in


def _report(error: BaseException, stand_in: MPI.File) -> int:
    """Call the file's error handler, and give the code."""
    if isinstance(error, MPI.Exception):
        kind = error.Get_error_class()
    elif isinstance(error, ValueError | OverflowError | MemoryError):
        kind = MPI.ERR_NO_MEM if isinstance(error, MemoryError) else MPI.ERR_ARG
    else:
        kind = MPI.ERR_INTERN
        if isinstance(error, Exception):
            traceback.print_exception(error)
    code = error_code(kind, str(error) or type(error).__name__)
    with suppress(MPI.Exception, OSError):
        _call_handler(stand_in, code)
    if isinstance(error, KeyboardInterrupt):
        # Only a Python program has Ctrl-C raise, and it must get that once this call has returned.
        _thread.start_new_thread(_thread.interrupt_main, ())
    return code


def _call_handler(stand_in: MPI.File, code: int) -> None:
    handler = stand_in.Get_errhandler()
    is_fatal = handler == MPI.ERRORS_ARE_FATAL
    returns = handler == MPI.ERRORS_RETURN
    handler.free()
    if is_fatal:
        cleanup.briefly(unclosed.discard)
    if returns:
        return
    # Open MPI does not take FILE_NULL here, but a new file has the same handler.
    file = stand_in if stand_in or MPI.get_vendor()[0] != "Open MPI" else _open_stand_in()
    file.Call_errhandler(code)
    if file is not stand_in:
        file.Close()
