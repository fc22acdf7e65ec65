"""What an MPI launcher tells the processes that it starts. `import mpiloc` loads it, so it must be quick to import."""

import os
from contextlib import suppress

# With -pmi-port, Hydra sets PMI_ID in place of PMI_RANK, and no size. file/pmpi/src/mpi_library.c has this list too.
_RANK_VARIABLES = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "PMI_ID")
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")


def rank() -> int | None:
    """Give this process's rank, or None if no launcher has told it."""
    return max(_numbers(*_RANK_VARIABLES), default=None)


def size() -> int | None:
    """Give the number of ranks, or None if no launcher has told it."""
    return next(iter(_numbers(*_SIZE_VARIABLES)), None)


def least_size() -> int:
    """Give a number of processes that the launcher has started at least."""
    on_this_host = _numbers("MPI_LOCALNRANKS") if "PMI_ID" in os.environ else []
    return max([1 + (rank() or 0), *_numbers(*_SIZE_VARIABLES), *on_this_host])


def job_name() -> str | None:
    """Give a name that all the ranks of COMM_WORLD share, and no other job; None but under Open MPI and Hydra."""
    if "OMPI_COMM_WORLD_RANK" in os.environ:
        return os.environ.get("PMIX_NAMESPACE")
    # Hydra tells only its proxy, which is an ancestor of each rank: mpiexec's address, and the world's number there.
    process = os.getppid()
    with suppress(OSError, ValueError):
        while process > 1:
            words = _describe(process, "cmdline").split("\0")
            if words[0].endswith("hydra_pmi_proxy"):
                return "-".join(words[words.index(flag) + 1] for flag in ("--control-port", "--pgid"))
            process = int(_describe(process, "stat").rpartition(")")[2].split()[1])
    return None


def _numbers(*names: str) -> list[int]:
    return [int(os.environ[name]) for name in names if os.environ.get(name, "").isdecimal()]


def _describe(process: int, aspect: str) -> str:
    with open(f"/proc/{process}/{aspect}", errors="replace") as file:  # noqa: PTH123 - pathlib is slow to import
        return file.read()
