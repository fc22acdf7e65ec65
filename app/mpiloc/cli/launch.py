"""Starts the ranks of a command, or joins those that a launcher has started."""

import gc
import json
import os
import shutil
import sys
import sysconfig
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from mpiloc.cli.hosts import (
    SSH_OPTIONS,
    copy_for_hydra,
    default_hostfile,
    forwarded_variables,
    read_hostfile,
    silent_hosts,
    slots_in,
    temporary_hostfile,
)
from mpiloc.cli.messages import plain_messages
from mpiloc.cli.standard_input import RepeatedInput, standard_input
from mpiloc.cli.supervisor import Signalling, run_launcher
from mpiloc.errors import MpilocError
from mpiloc.runtime import attempts, launchers

_OF_A_RANK = ("PMI_", "PMIX_", "OMPI_COMM_", "SLURM_STEP_NUM_TASKS")
# Within a job of Slurm, LSF, Grid Engine, PBS or LoadLeveler, Hydra starts its proxies through that, and not by ssh.
_OF_SCHEDULERS = ("SLURM_JOB_ID", "LSB_MCPU_HOSTS", "PE_HOSTFILE", "PBS_NODEFILE", "LOADL_HOSTFILE")
# Time for a restarted server to come back, and for the NameNode to miss a DataNode.
RETRY_PAUSE_SECONDS = 5


class Ranks(NamedTuple):
    """What to start, and where. With `near`, each rank runs near its share of that file."""

    command: list[str]
    number: int | None
    hostfile: str | None
    near: str = ""
    signalling: Signalling = Signalling()


def launch(program: str, arguments: dict[str, Any], ranks: int | None, hostfile: str | None, retries: int) -> None:
    """Run one of mpiloc's own programs."""
    hostfile = hostfile or default_hostfile()
    if joins_launched_ranks(ranks, retries) or (not hostfile and ranks in (None, 1) and not retries):
        from mpiloc.cli.programs import run_program

        run_program(program, arguments)
        return
    if sys.stderr.isatty():
        os.environ.setdefault("TTY_COMPATIBLE", "1")
    # mpiexec would swallow the input of a shell loop around this command.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if hostfile:
        arguments = arguments | {"also_read": [str(Path(hostfile).absolute())]}
    with plain_messages(), ExitStack() as attempting:
        if retries and "output" in arguments:
            attempts.keep_receipts_in(attempting.enter_context(_place_beside(arguments["output"])))
            if arguments.keys() & {"inputs", "tables"} and "checkpoint" not in arguments:
                arguments = arguments | {"checkpoint": attempting.enter_context(_place_beside(arguments["output"]))}
        rank_command = [sys.executable, "-P", "-m", "mpiloc.cli.programs", program, json.dumps(arguments)]
        status = run_ranks(Ranks(rank_command, ranks, hostfile), retries)
    # This spares the last collection of garbage.
    gc.freeze()
    sys.exit(1 if retries and status == attempts.CONFLICT_STATUS else status)


@contextmanager
def _place_beside(output: str) -> Iterator[str]:
    """A hidden place that lasts as long as the attempts."""
    from mpiloc.runtime import cleanup
    from mpiloc.storage.commit.staging import hidden_sibling
    from mpiloc.storage.locations import Location

    target = Location.parse(output).canonical()
    place = hidden_sibling(target, "checkpoint")
    try:
        yield str(place)
    finally:
        # An attempt's number would make the removal wait for the end of safe mode.
        attempts.conclude()
        # The ranks keep it inside an output whose data must not leave it.
        cleanup.briefly(*(partial(at.fs.remove, at.path) for at in (place, target / place.name)))


def joins_launched_ranks(ranks: int | None, retries: int) -> bool:
    """A shell that srun has started has a rank's variables too. If this process is no rank, they are removed."""
    rank = launchers.rank()
    size = launchers.size()
    is_launched = rank is not None or size not in (None, 1)
    is_lone_shell = size == 1 and (ranks or 1) > 1
    if not is_launched or is_lone_shell or _is_in_terminal_of_srun():
        if is_launched:
            for name in [name for name in os.environ if name.startswith(_OF_A_RANK)]:
                del os.environ[name]
        if "SLURM_STEP_ID" in os.environ:
            # mpiexec calls srun, which would wait for ever for the cores that this shell holds.
            os.environ.setdefault("SLURM_OVERLAP", "1")
        return False
    if retries:
        sys.exit("mpiloc: --retries starts the ranks itself, so run it without mpiexec or srun")
    if size and ranks not in (None, size) and not rank:
        print(f"mpiloc: warning: the launcher has started {size} ranks, so -n {ranks} is ignored", file=sys.stderr)
    return True


def _is_in_terminal_of_srun() -> bool:
    """Ranks that start from `srun --pty` inherit its variable, but have mpiexec's too, or else no terminal."""
    if "SLURM_PTY_PORT" not in os.environ or os.environ.keys() & {"MPI_LOCALRANKID", "OMPI_COMM_WORLD_RANK"}:
        return False
    with suppress(OSError), Path(os.ctermid()).open("rb"):
        return True
    return False


def run_ranks(ranks: Ranks, retries: int) -> int:
    """Give the exit status. Raise MpilocError if the only attempt has failed because ssh does not reach a host."""
    if retries:
        return _with_retries(ranks, retries)
    status, stopped = _attempt(ranks, standard_input())
    # The launcher's own words for a host that it cannot reach may hold no more than an address.
    if status == 255 and not stopped and (silent := silent_hosts(_hosts(ranks.hostfile))):
        raise MpilocError(f"ssh does not reach {', '.join(silent)}; mend that, or add --retries 1 to go on without")
    return status


def _attempt(ranks: Ranks, stdin: int) -> tuple[int, bool]:
    order: list[str] = []
    if ranks.near and ranks.hostfile:
        from mpiloc.cli.near import hosts_near

        order = hosts_near(ranks.near, ranks.hostfile, ranks.number)
    launcher = mpiexec(ranks.number, ranks.hostfile, order)
    return run_launcher(launcher, ranks.command, _hosts(ranks.hostfile), stdin, ranks.signalling)


def mpiexec(ranks: int | None, hostfile: str | None, order: Sequence[str] = ()) -> list[str]:
    """Give the launcher's part of a command line, and set what it needs in the environment.

    `order` has the host of each rank, where that is not for the launcher to choose.
    """
    path = _find_mpiexec(one_host=not hostfile)
    if Path(path).with_name("ompi_info").exists() and Path(path).resolve().name != "mpiexec.hydra":
        return [path, *_open_mpi_flags(ranks, slots_in(hostfile) if hostfile else None, order)]
    is_by_ssh = os.environ.get("HYDRA_LAUNCHER", "" if os.environ.keys() & set(_OF_SCHEDULERS) else "ssh") == "ssh"
    if hostfile and is_by_ssh:
        os.environ.setdefault("HYDRA_LAUNCHER_EXTRA_ARGS", " ".join(SSH_OPTIONS))
    return [
        path,
        *(["-n", str(ranks or 1)] if ranks or not hostfile else []),
        *(["-hostfile", copy_for_hydra(hostfile, order)] if hostfile else []),
    ]


def _open_mpi_flags(ranks: int | None, slots: Counter[str] | None, order: Sequence[str]) -> list[str]:
    """Unlike MPICH's, its launcher counts a host's cores as its slots, and passes on only the variables named."""
    flags = ["-n", str(ranks or (slots.total() if slots else 1)), "--oversubscribe", "--bind-to", "none"]
    if order:
        flags += ["--hostfile", temporary_hostfile(order), "--map-by", "seq"]
    elif slots:
        flags += ["--host", ",".join(f"{host}:{count}" for host, count in slots.items())]
    if slots:
        for name in ("OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile"):
            os.environ.pop(name, None)
    # Open MPI 4 refuses this list beside -x.
    listed = filter(None, os.environ.pop("OMPI_MCA_mca_base_env_list", "").split(";"))
    return flags + [word for name in dict.fromkeys([*listed, *forwarded_variables()]) for word in ("-x", name)]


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


def _with_retries(ranks: Ranks, retries: int) -> int:
    import tempfile

    job = os.urandom(4).hex()
    repeated_input = RepeatedInput()
    with tempfile.NamedTemporaryFile("w", prefix="mpiloc-hosts-") as living:
        for attempt in range(1 + retries):
            attempts.announce(job, attempt)
            if attempt:
                print(f"mpiloc: starting again ({attempt} of {retries})", file=sys.stderr, flush=True)
                time.sleep(RETRY_PAUSE_SECONDS)
            if ranks.hostfile:
                Path(living.name).write_text("".join(f"{line}\n" for line in _lines_that_answer(ranks.hostfile)))
            with repeated_input.from_start() as stdin:
                status, stopped = _attempt(ranks._replace(hostfile=ranks.hostfile and living.name), stdin)
            if status in (0, attempts.CONFLICT_STATUS) or stopped:
                break
    return status


def _hosts(hostfile: str | None) -> list[str]:
    return [host for host, _ in read_hostfile(hostfile)] if hostfile else []


def _lines_that_answer(hostfile: str) -> list[str]:
    silent = silent_hosts(_hosts(hostfile))
    lines = [line for host, line in read_hostfile(hostfile) if host not in silent]
    if not lines:
        raise MpilocError(f"ssh reaches none of the hosts in {hostfile}")
    if silent:
        print(f"mpiloc: going on without {', '.join(silent)}, which ssh does not reach", file=sys.stderr, flush=True)
    return lines
