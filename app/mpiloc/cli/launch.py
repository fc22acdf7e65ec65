"""Starts the ranks of a command, or joins those that a launcher has started."""

import json
import os
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import Any

from mpiloc.cli.messages import plain_messages
from mpiloc.errors import MpilocError

_SET_BY_LAUNCHERS = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")


def launch(program: str, arguments: dict[str, Any], ranks: int | None, hostfile: str | None) -> None:
    hostfile = hostfile or os.environ.get("HYDRA_HOST_FILE")
    launched = any(name in os.environ for name in _SET_BY_LAUNCHERS)
    launched |= int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1
    if launched or (not hostfile and ranks in (None, 1)):
        from mpiloc.cli.programs import run_program

        run_program(program, arguments)
        return
    with plain_messages():
        command = [_find_mpiexec(one_host=not hostfile), *(["-n", str(ranks)] if ranks else [])]
        if hostfile:
            if not Path(hostfile).read_bytes().strip():
                raise MpilocError(f"the hostfile {hostfile} names no host")
            command += ["-hostfile", hostfile]
        if sys.stderr.isatty():
            os.environ.setdefault("TTY_COMPATIBLE", "1")
        # mpiexec would swallow the input of a shell loop around this command.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        # The ranks get the arguments parsed, which spares each of them the import of Typer.
        os.execv(
            command[0], [*command, sys.executable, "-P", "-m", "mpiloc.cli.programs", program, json.dumps(arguments)]
        )


def _find_mpiexec(*, one_host: bool) -> str:
    """Prefer this environment's own: mpi4py loads the library that lies beside it."""
    if own := shutil.which("mpiexec", path=sysconfig.get_path("scripts")):
        if one_host and "SLURM_JOB_ID" not in os.environ:
            # The MPICH wheel's default transport, UCX, starts more slowly, and dies in a container.
            os.environ.setdefault("MPIR_CVAR_CH4_NETMOD", "ofi")
            os.environ.setdefault("FI_PROVIDER", "tcp")
        return own
    if found := shutil.which("mpiexec"):
        return found
    raise MpilocError("there is no mpiexec: load your site's MPI, or install mpiloc with its extra [mpich]")
