"""What `mpiloc doctor` runs on each host. It prints that host's facts as JSON, and does not start MPI."""

import json
import os
import platform
import shutil
import socket
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mpiloc.errors import MpilocError, describe
from mpiloc.file.pmpi.library import python_problem
from mpiloc.storage import Location
from mpiloc.storage.hdfs.config import HadoopConfig
from mpiloc.storage.hdfs.short_circuit import ShortCircuit

PACKAGES = ("mpiloc", "mpi4py", "pyarrow", "numpy", "hdfs-native")


def facts(peers: list[str]) -> dict[str, Any]:
    import mpi4py

    mpi4py.rc.initialize = False
    from mpi4py import MPI

    name, numbers = MPI.get_vendor()
    versions = {"Python": platform.python_version(), name: ".".join(map(str, numbers))}
    return {
        "name": socket.gethostname(),
        "versions": versions | {package: version(package) for package in PACKAGES},
        "unresolved": [peer for peer in peers if not _resolves(peer)],
        "shm_free": shutil.disk_usage("/dev/shm").free if os.access("/dev/shm", os.W_OK) else 0,
        "libmpiloc": _library_problem(),
        "mpicc": _compiler_problem(name),
        "namenode": _namenode_problem(),
        "direct": _replica_problem(),
        "short circuit": _short_circuit_problem(),
    }


def _resolves(host: str) -> bool:
    try:
        return bool(socket.getaddrinfo(host, None))
    except (OSError, UnicodeError):
        return False


def _library_problem() -> str:
    try:
        return python_problem()
    except (OSError, MpilocError) as error:
        return describe(error)


def _compiler_problem(vendor: str) -> str | None:
    """Most other libraries share MPICH's ABI, so only Open MPI is told apart."""
    if not (compiler := shutil.which("mpicc")):
        return None
    answer = subprocess.run([compiler, "--showme:version"], capture_output=True, text=True)
    is_open_mpi = answer.returncode == 0 and "Open MPI" in answer.stdout + answer.stderr
    if is_open_mpi == (vendor == "Open MPI"):
        return None
    return f"{compiler} is {'' if is_open_mpi else 'not '}Open MPI's, but mpi4py loads {vendor}"


def _namenode_problem() -> str | None:
    try:
        Location.parse(f"{HadoopConfig().some_origin()}/").fs.stat("/")
    except (OSError, MpilocError) as error:
        return describe(error)
    return None


def _replica_problem() -> str | None:
    folders = HadoopConfig().replica_folders()
    if not folders:
        return "mpiloc.read.direct is not true"
    try:
        for folder in folders:
            pools = [pool for pool in (folder / "current").iterdir() if pool.name.startswith("BP-")]
            replica = next((at for pool in pools for at in (pool / "current/finalized").rglob("blk_*")), None)
            if replica:
                Path(replica).open("rb").close()
    except OSError as error:
        return describe(error)
    return None


def _short_circuit_problem() -> str | None:
    if not (path := HadoopConfig().datanode_socket()):
        return "dfs.client.read.shortcircuit is not true"
    try:
        ShortCircuit(path).check()
    except OSError as error:
        return describe(error)
    return None


if __name__ == "__main__":
    print(json.dumps(facts(sys.argv[1:])))
