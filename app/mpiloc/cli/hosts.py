"""The hosts of a hostfile, and ssh to them."""

import os
import re
import shlex
import socket
import subprocess
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from mpiloc.errors import MpilocError

# Never a prompt, and never a long wait for a host that is down.
SSH_OPTIONS = ("-oBatchMode=yes", "-oConnectTimeout=8", "-oServerAliveInterval=4", "-oServerAliveCountMax=3")
# What a rank must have of the launcher's environment.
FORWARDED = ("HADOOP_", "MPILOC_", "SSL_CERT_", "KRB5", "TTY_COMPATIBLE", "OPENBLAS_NUM_THREADS", "PYTHONPATH")


def default_hostfile() -> str | None:
    return os.environ.get("HYDRA_HOST_FILE") or None


def read_hostfile(path: str) -> list[tuple[str, str]]:
    """Give each line with its host. MPICH writes `host:2` and Open MPI `host slots=2`."""
    lines = [line.partition("#")[0].strip() for line in Path(path).read_text(errors="replace").splitlines()]
    entries = [(re.split(r"[:\s]", line)[0], line) for line in lines if line]
    if not entries:
        raise MpilocError(f"the hostfile {path} names no host")
    return entries


def slots_in(hostfile: str) -> Counter[str]:
    """A line without a number is one slot, as MPICH has it."""
    slots = Counter[str]()
    for host, line in read_hostfile(hostfile):
        slots[host] += int(number[1]) if (number := re.search(r"(?:^[^:\s]+:|\sslots\s*=\s*)(\d+)", line)) else 1
    return slots


def forwarded_variables() -> list[str]:
    return [name for name in os.environ if name.startswith(FORWARDED)]


def silent_hosts(hosts: Iterable[str]) -> list[str]:
    return [host for host, answer in run_on_each(hosts, ["true"], 8).items() if answer.returncode]


def run_on_each(
    hosts: Iterable[str], command: Sequence[str], seconds: int
) -> dict[str, subprocess.CompletedProcess[str]]:
    """Run a command on all the hosts at once. The status 255 is ssh's own, or a time-out."""
    from concurrent.futures import ThreadPoolExecutor

    settings = [f"{name}={os.environ[name]}" for name in forwarded_variables()]

    def run(host: str) -> subprocess.CompletedProcess[str]:
        remote = ["ssh", *SSH_OPTIONS, "--", host, shlex.join(["env", *settings, *command])]
        words = command if host in ("localhost", socket.gethostname()) else remote
        try:
            return subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=seconds)
        except (subprocess.TimeoutExpired, FileNotFoundError) as error:
            problem = "ssh is not installed" if isinstance(error, OSError) else f"no answer in {seconds} s"
            return subprocess.CompletedProcess(words, 255, "", problem)

    distinct = list(dict.fromkeys(hosts))
    with ThreadPoolExecutor(64) as pool:
        return dict(zip(distinct, pool.map(run, distinct), strict=True))
