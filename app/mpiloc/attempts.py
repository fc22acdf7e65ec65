"""What the ranks of a command with --retries know of its attempts."""

import os

from mpiloc.errors import CommandError, ConflictError

# The job's id in hex, an `x`, and the attempt's number from 0.
_VARIABLE = "MPILOC_JOB"
# sysexits.h's EX_CANTCREAT. Another attempt would replace the data of the writer who got there first.
CONFLICT_STATUS = 73
RANK_VARIABLES = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")


def announce(job: str, attempt: int) -> None:
    os.environ[_VARIABLE] = f"{job}x{attempt}"


def conclude() -> None:
    os.environ.pop(_VARIABLE, None)


def current() -> str:
    """A name for this attempt, which is empty without --retries."""
    return os.environ.get(_VARIABLE, "")


def earlier() -> list[str]:
    job, _, attempt = current().partition("x")
    return [f"{job}x{number}" for number in range(int(attempt or 0))]


def is_first_rank() -> bool:
    """As the launcher tells it, for code that knows nothing of MPI. A process without one is the first."""
    return all(os.environ.get(name, "0") == "0" for name in RANK_VARIABLES)


def exit_status(error: BaseException) -> int:
    if isinstance(error, CommandError):
        return 1 if current() and error.status == CONFLICT_STATUS else error.status
    return CONFLICT_STATUS if current() and isinstance(error, ConflictError) else 1
