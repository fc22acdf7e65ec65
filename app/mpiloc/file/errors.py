"""MPI's error classes, with messages that say why."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from mpi4py import MPI

from mpiloc.comm.aborting import abort
from mpiloc.errors import MpilocError, describe, is_echo
from mpiloc.runtime import attempts

# MPICH has 8,192 for the whole program, and a failure to get one may be fatal.
_MOST_CODES = 1000
_CLASS_OF_ERRNO: dict[int | None, int] = {
    errno.EACCES: MPI.ERR_ACCESS,
    errno.EBUSY: MPI.ERR_FILE_IN_USE,
    errno.EDQUOT: MPI.ERR_QUOTA,
    errno.EEXIST: MPI.ERR_FILE_EXISTS,
    errno.EINVAL: MPI.ERR_BAD_FILE,
    errno.EISDIR: MPI.ERR_BAD_FILE,
    errno.ENOENT: MPI.ERR_NO_SUCH_FILE,
    errno.ENOSPC: MPI.ERR_NO_SPACE,
    errno.ENOTDIR: MPI.ERR_BAD_FILE,
    errno.EROFS: MPI.ERR_READ_ONLY,
}


class FileError(MPI.Exception):
    """An `MPI.Exception` whose error string names the cause. Nothing here is collective."""

    def __new__(cls, error_class: int, message: str) -> "FileError":
        return super().__new__(cls, error_class)

    def __init__(self, error_class: int, message: str) -> None:
        RuntimeError.__init__(self, error_class, message)
        self._message = message

    def __reduce__(self) -> tuple[Any, ...]:
        return FileError, self.args

    def Get_error_string(self) -> str:
        return self._message

    def __str__(self) -> str:
        return self._message


def unsupported(why: str) -> FileError:
    return FileError(MPI.ERR_UNSUPPORTED_OPERATION, why)


@cache
def error_code(error_class: int, message: str) -> int:
    """Give a code for which MPI_Error_string gives the message, since only a number gets through MPI.

    Of a long message the end is kept: the cause follows the path. Once MPI has no codes left, it is the class itself.
    """
    with suppress(MPI.Exception):
        if error_code.cache_info().currsize < _MOST_CODES:
            code = MPI.Add_error_code(error_class)
            MPI.Add_error_string(code, message.encode("ascii", "backslashreplace").decode()[1 - MPI.MAX_ERROR_STRING :])
            return code
    return error_class


@contextmanager
def as_mpi_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if attempts.is_final(error):
            # The program might end with any status, and then be started again.
            message = "" if is_echo(error) else f"mpiloc: {describe(error)}"
            abort(message, attempts.CONFLICT_STATUS, linger=is_echo(error))
        raise FileError(_CLASS_OF_ERRNO.get(error.errno, MPI.ERR_IO), describe(error)) from None
    except MpilocError as error:
        raise FileError(MPI.ERR_BAD_FILE, str(error)) from None
