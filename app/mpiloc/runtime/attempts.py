"""What the ranks of a command with --retries know of its attempts."""

import os

from mpiloc.errors import CommandError, ConflictError
from mpiloc.runtime import launchers

# The job's id in hex, an `x`, and the attempt's number from 0.
_VARIABLE = "MPILOC_JOB"
_RECEIPTS = "MPILOC_RECEIPTS"
# sysexits.h's EX_CANTCREAT. Another attempt would replace the data of the writer who got there first.
CONFLICT_STATUS = 73


def announce(job: str, attempt: int) -> None:
    os.environ[_VARIABLE] = f"{job}x{attempt}"


def keep_receipts_in(directory: str) -> None:
    os.environ[_RECEIPTS] = directory


def receipts() -> str:
    """Where the attempts record what they publish. It is empty if the command does not know its output."""
    return os.environ.get(_RECEIPTS, "")


def conclude() -> None:
    os.environ.pop(_VARIABLE, None)
    os.environ.pop(_RECEIPTS, None)


def current() -> str:
    """A name for this attempt, which is empty without --retries."""
    return os.environ.get(_VARIABLE, "")


def job_id() -> str:
    """What all the attempts of one command share. It too is empty without --retries."""
    return current().partition("x")[0]


def earlier() -> list[str]:
    job, _, attempt = current().partition("x")
    return [f"{job}x{number}" for number in range(int(attempt or 0))]


def is_first_rank() -> bool:
    """As the launcher tells it, for code that knows nothing of MPI. A process without one is the first."""
    return not launchers.rank()


def is_final(error: BaseException) -> bool:
    """Whether there are retries, and this error must prevent them."""
    return isinstance(error, ConflictError) and bool(current())


def exit_status(error: BaseException) -> int:
    if isinstance(error, CommandError):
        return 1 if current() and error.status == CONFLICT_STATUS else error.status
    return CONFLICT_STATUS if is_final(error) else 1
