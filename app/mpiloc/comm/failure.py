"""One rank's error ends the whole job at once, with one message. MPI's default is a hang."""

import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from mpi4py import MPI

from mpiloc import attempts, cleanup
from mpiloc.comm.exits import INTERRUPTED
from mpiloc.comm.group import Group
from mpiloc.comm.lifeline import Lifeline
from mpiloc.comm.service import Service
from mpiloc.errors import MpilocError, describe

# How long a failed rank waits for rank 0 to end the job, before it does so itself.
PATIENCE_SECONDS = cleanup.PATIENCE_SECONDS + 3
LAUNCHER_SECONDS = 2

# What launchers tell their processes about the size of the job.
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")


def check_launcher() -> None:
    """Refuse to go on as one of N one-rank jobs, which is what another MPI's launcher starts."""
    for name in _SIZE_VARIABLES:
        if MPI.COMM_WORLD.Get_size() == 1 and int(os.environ.get(name, "1")) > 1:
            raise MpilocError(
                f"the launcher started {os.environ[name]} processes ({name}), but this one is alone in its MPI job: "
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
        with suppress(MPI.Exception, KeyboardInterrupt, cleanup.Terminated):
            service.post(0, "fail", message, status)
            time.sleep(PATIENCE_SECONDS)
        end_job(message, status)

    service = Service(group)
    service.start(fail=end_job, **handlers)
    try:
        lifeline = Lifeline(group, hosts, report)
        yield service
        service.close()
        lifeline.release()
    except BaseException as error:
        if group.size == 1:
            cleanup.briefly(clean_up)
            raise
        report(explain(error, f"rank {group.rank} on {group.host}"), status_for(error))


def fail_job(service: Service, error: BaseException) -> None:
    """End the job from another thread than the one in the `supervised` block."""
    service.post(0, "fail", explain(error, f"rank {service.group.rank} on {service.group.host}"), status_for(error))


def abort(message: str, status: int, clean_up: Callable[[], None], *, linger: bool = False) -> NoReturn:
    """End all the ranks. `linger` leaves time for others that may be in the middle of the same clean-up."""
    cleanup.briefly(clean_up, *cleanup.registered())
    print(message, file=sys.stderr, flush=True)
    sys.stdout.flush()
    # The launcher drops output that it has not yet passed on, and MPI would add lines of its own.
    time.sleep(1 if linger else 0.1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    MPI.COMM_WORLD.Abort(status)
    # MPICH only asks the launcher to end the job. On a node that is cut off, the launcher never hears it.
    time.sleep(LAUNCHER_SECONDS)
    os._exit(status)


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
