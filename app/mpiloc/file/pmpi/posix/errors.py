"""Failures as a program sees them: a number, and a line on its standard error if the number leaves out the cause."""

import errno
import fcntl
import os
import traceback
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from mpiloc.errors import MpilocError, describe
from mpiloc.file.pmpi.posix.descriptors import Kind

_ORDINARY = (errno.ENOENT, errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.EACCES)


class Refusal(OSError):
    """A failure that its number explains."""

    def __init__(self, number: int) -> None:
        super().__init__(number, os.strerror(number))


def needs_no_cause(error: Exception) -> bool:
    """A missing Kerberos ticket, for one, has an ordinary number but a class of its own."""
    is_plain = isinstance(error, OSError) and type(error).__module__ == "builtins" and error.errno in _ORDINARY
    return is_plain or isinstance(error, Refusal)


def error_number(error: Exception) -> int:
    if isinstance(error, OSError):
        return error.errno or errno.EIO
    return errno.EINVAL if isinstance(error, MpilocError) else errno.EIO


@dataclass(frozen=True)
class Caller:
    process: int
    standard_error: int | None

    def kept(self) -> Self:
        """A launcher waits while the standard error is open, and so for the publication of a killed program's file."""
        if self.standard_error is None:
            return self
        if fcntl.fcntl(self.standard_error, fcntl.F_GETSIG) == Kind.COPY:
            # A duplicate would keep that file from ever being closed.
            reopened = os.open(f"/proc/self/fd/{self.standard_error}", os.O_WRONLY | os.O_APPEND)
            return replace(self, standard_error=reopened)
        return replace(self, standard_error=os.dup(self.standard_error))

    def report(self, error: Exception, consequence: str = "") -> int:
        """Print the cause, and give its number."""
        is_expected = isinstance(error, OSError | MpilocError)
        cause = describe(error) if is_expected else "".join(traceback.format_exception(error))
        self.say(f"{consequence}: {cause}" if consequence else cause)
        return error_number(error)

    def say(self, text: str) -> None:
        if self.standard_error is not None:
            with suppress(OSError):
                os.write(self.standard_error, os.fsencode(f"mpiloc: {text}\n"))

    def close(self) -> None:
        if self.standard_error is not None:
            os.close(self.standard_error)
