"""`mpiloc exec`: runs any MPI program, with libmpiloc in each rank."""

import os
import shlex
import shutil
import signal
import sys
from functools import partial
from pathlib import Path
from typing import NoReturn

from mpiloc.cli.hosts import default_hostfile
from mpiloc.cli.launch import Ranks, joins_launched_ranks, run_ranks
from mpiloc.cli.messages import plain_messages
from mpiloc.cli.relay import marking, relay_command
from mpiloc.cli.supervisor import USER_SIGNALS, Signalling
from mpiloc.errors import MpilocError
from mpiloc.file.pmpi.library import POSIX_SCHEMES, preloading
from mpiloc.runtime import launchers

# Time for a checkpoint.
GRACE_SECONDS = 60


def execute(
    program: list[str],
    ranks: int | None,
    hostfile: str | None,
    retries: int,
    *,
    near: str = "",
    report: str = "",
    grace: float = GRACE_SECONDS,
    cache: str | None = None,
    cache_size: int | None = None,
) -> None:
    hostfile = hostfile or default_hostfile()
    with plain_messages():
        is_rank = joins_launched_ranks(ranks, retries)
        caching = _cache_variables(cache, cache_size, is_rank=is_rank)
        # For --near.
        os.environ.update(caching)
        line = _shell_line(program, report, caching, is_one_host=not hostfile)
        if is_rank:
            _become_rank(line, near)
        if near and not hostfile:
            print(
                "mpiloc: warning: without a hostfile there are no hosts to choose, so --near is ignored",
                file=sys.stderr,
            )
        for number in USER_SIGNALS:
            # While no ranks run, as between two attempts, there is nobody to tell.
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda *_: None)
        job = os.urandom(8).hex()
        # One word, since mpiexec would take an argument `:` for its own.
        command = ["/bin/sh", "-c", f"{marking(job)}; {line}"]
        signalling = Signalling(grace, partial(relay_command, job))
        sys.exit(run_ranks(Ranks(command, ranks, hostfile, near, signalling), retries))


def _cache_variables(directory: str | None, size: int | None, *, is_rank: bool) -> dict[str, str]:
    if directory is None and size is None and not os.environ.get("MPILOC_CACHE"):
        return {}
    from mpiloc.storage.cache.settings import DIRECTORY_VARIABLE, CacheSettings

    settings = CacheSettings.of(directory, size)
    if settings is None:
        return {DIRECTORY_VARIABLE: ""}
    # Open MPI's launcher may have given the variable only to the ranks on its own host, which would wait for the rest.
    may_differ = is_rank and directory is None and "OMPI_COMM_WORLD_RANK" in os.environ
    return settings.as_variables() | ({} if may_differ else {"_MPILOC_CACHES_READS": "1"})


def _shell_line(words: list[str], report: str, variables: dict[str, str], *, is_one_host: bool) -> str:
    settings = preloading() | variables
    if report:
        settings["_MPILOC_REPORT"] = _report_path(report, is_one_host=is_one_host)
    if words[0].endswith(".py") and Path(words[0]).is_file() and not shutil.which(words[0]):
        words = [sys.executable, *words]
    # On other hosts it may lie on a disk of their own.
    elif is_one_host and not shutil.which(words[0]):
        raise MpilocError(f"{words[0]} is no program that can be run; one in this directory needs a ./ before it")
    return f"export {shlex.join(map('='.join, settings.items()))}; exec {shlex.join(words)}"


def _report_path(report: str, *, is_one_host: bool) -> str:
    """Rank 0 writes it, and may have changed its directory by then."""
    if report.lower().startswith(POSIX_SCHEMES):
        return report
    path = Path(report).absolute()
    if path.is_dir() or (is_one_host and not path.parent.is_dir()):
        raise MpilocError(f"--report needs a file's name in a directory that exists, which {report} is not")
    return str(path)


def _become_rank(line: str, near: str) -> NoReturn:
    if near and not launchers.rank():
        print("mpiloc: warning: the launcher has placed the ranks, so --near is ignored", file=sys.stderr, flush=True)
    # Python ignores them, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv("/bin/sh", ["sh", "-c", line])
