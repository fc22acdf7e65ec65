"""One rank's error ends the whole job at once, with one message. MPI's default is a hang."""

import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from mpi4py import MPI

from mpiloc.comm import departures
from mpiloc.comm.aborting import abort
from mpiloc.comm.exits import INTERRUPTED
from mpiloc.comm.group import Group
from mpiloc.comm.liveness import LivenessMonitor
from mpiloc.comm.service import Service
from mpiloc.comm.waiting import threads_may_call_mpi
from mpiloc.errors import MpilocError, describe
from mpiloc.runtime import attempts, cleanup, launchers

# How long a failed rank waits for rank 0 to end the job, before it does so itself.
PATIENCE_SECONDS = cleanup.PATIENCE_SECONDS + 3

# How each `supervised` block that this rank is in reports a failure.
_reporters: list[Callable[[str], NoReturn]] = []


def check_launcher() -> None:
    """Refuse to go on as one of N one-rank jobs, which is what another MPI's launcher starts."""
    if MPI.COMM_WORLD.Get_size() == 1 and launchers.least_size() > 1:
        raise MpilocError(
            "the launcher started several processes, but this one is alone in its MPI job: "
            f"use the mpiexec that belongs to {MPI.get_vendor()[0]}, or let mpiloc start it with -n"
        )


@contextmanager
def supervised(
    group: Group, hosts: list[str], clean_up: Callable[[], None], **handlers: Callable[..., Any]
) -> Iterator[Service]:
    """Run a block in which any rank's error, death or silence ends the job. Collective.

    It gives a service with the handlers. A job of one rank has nobody to stop, and simply raises.
    """

    def end_job(message: str, status: int) -> NoReturn:
        abort(message, status, clean_up)

    def report(message: str, status: int = 1) -> NoReturn:
        # Failures go to rank 0, so that only the first is printed.
        with suppress(MPI.Exception, MpilocError, KeyboardInterrupt, cleanup.Terminated):
            service.post(0, "fail", message, status)
            time.sleep(PATIENCE_SECONDS)
        end_job(message, status)

    if handlers and group.size > 1 and not threads_may_call_mpi():
        raise MpilocError("a job needs MPI_THREAD_MULTIPLE, which is mpi4py's default: leave mpi4py.rc as it is")
    service = Service(group)
    service.start(fail=end_job, **handlers)
    _reporters.append(report)
    try:
        monitor = LivenessMonitor(group, hosts, report)
        with departures.suspended():
            yield service
        service.close()
        monitor.release()
    except BaseException as error:
        if group.size == 1:
            cleanup.briefly(clean_up)
            raise
        report(explain(error, f"rank {group.rank} on {group.host}"), status_for(error))
    finally:
        _reporters.remove(report)


def end_program(message: str) -> NoReturn:
    """End all the ranks. Within a `supervised` block, its unfinished output is removed first."""
    if _reporters:
        _reporters[-1](message)
    abort(message, 1)


def fail_job(service: Service, error: BaseException) -> None:
    """End the job from another thread than the one in the `supervised` block."""
    service.post(0, "fail", explain(error, f"rank {service.group.rank} on {service.group.host}"), status_for(error))


def status_for(error: BaseException) -> int:
    if isinstance(error, cleanup.Terminated):
        return cleanup.termination.status
    return INTERRUPTED if isinstance(error, KeyboardInterrupt) else attempts.exit_status(error)


def explain(error: BaseException, who: str) -> str:
    """One line for a fault of the input or the cluster; a traceback where the user's code is involved."""
    if isinstance(error, KeyboardInterrupt):
        return "mpiloc: interrupted"
    if isinstance(error, cleanup.Terminated):
        return f"mpiloc: {who} was terminated"
    packages = {frame.f_globals["__name__"].partition(".")[0] for frame, _ in traceback.walk_tb(error.__traceback__)}
    if isinstance(error, MpilocError) or (
        isinstance(error, OSError) and packages <= {"mpiloc", *sys.stdlib_module_names}
    ):
        return f"mpiloc: {who}: {describe(error)}"
    return f"mpiloc: {who} failed:\n{''.join(traceback.format_exception(error)).rstrip()}"
