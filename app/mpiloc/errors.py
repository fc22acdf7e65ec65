"""The errors and warnings that mpiloc addresses to its user."""


class MpilocError(Exception):
    """Something is wrong with the input or the settings, and the message says what."""


class CommandError(MpilocError):
    """A user's command has failed, and the job ends with its `status`."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


class MpilocWarning(UserWarning):
    """The work goes on, but with less than was asked for."""


class ConflictError(FileExistsError):
    """Another writer has got there first, and its data stays."""


def describe(error: BaseException) -> str:
    """Give an error's message, without the number that OSError puts before it."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def format_warning(message: Warning | str, *_: object, **__: object) -> str:
    """For `warnings.formatwarning`, where the user has no Python code to be pointed to."""
    return f"mpiloc: warning: {message}\n"


def mark_echo(error: BaseException) -> None:
    """Say that rank 0 raises the same error, so that this rank need not print it as well."""
    error.__dict__["_mpiloc_echo"] = True


def is_echo(error: BaseException) -> bool:
    return "_mpiloc_echo" in error.__dict__
