"""The hosts of a hostfile, and ssh to them."""

import atexit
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
# These may hold keys, and so never go into a command line.
FORWARDED_BY_NAME = ("AWS_",)
_SLOTS = re.compile(r"(?::|\s+(?:slots|count|cpu)\s*=\s*)(\d+)")
_MOST_SLOTS = re.compile(r"\s+(?:max[-_]slots|slots[-_]max)\s*=\s*(\d+)")


def default_hostfile() -> str | None:
    return os.environ.get("HYDRA_HOST_FILE") or None


def read_hostfile(path: str) -> list[tuple[str, str]]:
    """Give each line that has a slot, with its host. MPICH writes `host:2` and Open MPI `host slots=2`."""
    lines = [line.partition("#")[0].strip() for line in Path(path).read_text("utf-8-sig", "replace").splitlines()]
    entries = [(re.split(r"[:\s]", line)[0], line) for line in lines if line and _slots_on(line)]
    if not entries:
        raise MpilocError(f"the hostfile {path} names no host")
    return entries


def slots_in(hostfile: str) -> Counter[str]:
    return Counter(slot_list(hostfile))


def slot_list(hostfile: str) -> list[str]:
    """Give each slot's host, in the order in which a launcher fills them."""
    return [host for host, line in read_hostfile(hostfile) for _ in range(_slots_on(line))]


def _slots_on(line: str) -> int:
    """A line without a number is one slot, as MPICH has it."""
    found = _SLOTS.search(line) or _MOST_SLOTS.search(line)
    return int(found[1]) if found else 1


def copy_for_hydra(hostfile: str, order: Sequence[str] = ()) -> str:
    """Give the path of a copy that has none of Open MPI's notation. With `order`, it has a line for each rank."""
    entries = read_hostfile(hostfile)
    if not order:
        return temporary_hostfile(_in_hydras_notation(host, line, _slots_on(line)) for host, line in entries)
    lines = dict(entries)
    return temporary_hostfile(_in_hydras_notation(host, lines[host], 1) for host in order)


def temporary_hostfile(lines: Iterable[str]) -> str:
    """Give the path of a file that lasts until this process ends."""
    import tempfile

    with tempfile.NamedTemporaryFile("w", prefix="mpiloc-hosts-", delete=False) as copy:
        atexit.register(Path(copy.name).unlink, missing_ok=True)
        copy.writelines(f"{line}\n" for line in lines)
    return copy.name


def _in_hydras_notation(host: str, line: str, slots: int) -> str:
    """Other words, such as `user=`, stay for Hydra to judge."""
    rest = _MOST_SLOTS.sub("", _SLOTS.sub("", line.removeprefix(host)))
    return f"{host}:{slots}{rest}"


def forwarded_variables(prefixes: tuple[str, ...] = FORWARDED + FORWARDED_BY_NAME) -> list[str]:
    return [name for name in os.environ if name.startswith(prefixes)]


def silent_hosts(hosts: Iterable[str]) -> list[str]:
    return [host for host, answer in run_on_each(hosts, ["true"], 8).items() if answer.returncode]


def run_on_each(
    hosts: Iterable[str], command: Sequence[str], seconds: int, text: str = ""
) -> dict[str, subprocess.CompletedProcess[str]]:
    """Run a command on all the hosts at once, with `text` as its input. The status 255 is ssh's own, or a time-out."""
    from concurrent.futures import ThreadPoolExecutor

    settings = [f"{name}={os.environ[name]}" for name in forwarded_variables(FORWARDED)]

    def run(host: str) -> subprocess.CompletedProcess[str]:
        remote = ["ssh", *SSH_OPTIONS, "--", host, shlex.join(["env", *settings, *command])]
        words = command if host in ("localhost", socket.gethostname()) else remote
        try:
            return subprocess.run(words, input=text, capture_output=True, text=True, timeout=seconds)
        except (subprocess.TimeoutExpired, FileNotFoundError) as error:
            problem = "ssh is not installed" if isinstance(error, OSError) else f"no answer in {seconds} s"
            return subprocess.CompletedProcess(words, 255, "", problem)

    distinct = list(dict.fromkeys(hosts))
    with ThreadPoolExecutor(64) as pool:
        return dict(zip(distinct, pool.map(run, distinct), strict=True))
