"""`mpiloc doctor`."""

import json
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from mpiloc.cli.hosts import default_hostfile, read_hostfile, run_on_each
from mpiloc.cli.launch import mpiexec
from mpiloc.errors import MpilocError, describe
from mpiloc.sizes import MIB, format_size
from mpiloc.storage import HostNames
from mpiloc.storage.hdfs.config import HadoopConfig
from mpiloc.storage.hdfs.filesystem import Hdfs

LEAST_SHM = 128 * MIB
SECONDS = 25
SILENT_SECONDS = 15

Facts = Mapping[str, Mapping[str, Any]]


class Check(NamedTuple):
    """`faults` has what is wrong on each host."""

    name: str
    faults: Mapping[str, object]
    fix: str


def examine(hostfile: str | None) -> bool:
    """Print each check, and tell whether all have passed."""
    passed = True
    for name, faults, fix in _checks(hostfile or default_hostfile()):
        hosts_with: dict[str, list[str]] = {}
        for host, fault in faults.items():
            if fault:
                hosts_with.setdefault(str(fault), []).append(host)
        print(f"{'FAIL' if hosts_with else 'ok':5}{name}", flush=True)
        for fault, hosts in hosts_with.items():
            print(f"       {', '.join(hosts)}: {fault}")
        if hosts_with:
            print(f"       fix: {fix}", flush=True)
            passed = False
    return passed


def _checks(hostfile: str | None) -> Iterator[Check]:
    here = socket.gethostname()
    hosts = list(dict.fromkeys(host for host, _ in read_hostfile(hostfile))) if hostfile else [here]
    answers = run_on_each([here, *hosts], [sys.executable, "-P", "-m", "mpiloc.cli.probe", *hosts], SECONDS)
    errors = {host: _last_line(answer) for host, answer in answers.items() if answer.returncode}
    yield Check(
        f"ssh reaches {len(hosts)} hosts",
        {host: error for host, error in errors.items() if answers[host].returncode == 255},
        "start sshd there, and set up a key and known_hosts so that `ssh HOST true` asks nothing",
    )
    yield Check(
        "mpiloc and an MPI library load",
        {host: error for host, error in errors.items() if answers[host].returncode != 255},
        f"install mpiloc[mpich], or mpiloc and the site's MPI, so that {sys.executable} has them on every host",
    )
    facts = {host: json.loads(answer.stdout.splitlines()[-1]) for host, answer in answers.items() if host not in errors}
    if here not in facts:
        return
    own = facts[here]["versions"]
    yield Check(
        f"versions agree: {', '.join(f'{name} {number}' for name, number in own.items())}",
        {host: ", ".join(map(" ".join, found["versions"].items() - own.items())) for host, found in facts.items()},
        "install the same versions on every host, or one environment on a shared file system",
    )
    yield Check(
        "host names resolve",
        {
            host: found["unresolved"] and f"cannot resolve {', '.join(found['unresolved'])}"
            for host, found in facts.items()
        },
        "correct the hostfile, or add the names to DNS or to /etc/hosts",
    )
    nodes = {host: found for host, found in facts.items() if host in hosts}
    yield Check(
        "/dev/shm has room",
        {
            host: found["shm_free"] < LEAST_SHM and f"{format_size(found['shm_free'])} free"
            for host, found in nodes.items()
        },
        f"MPI needs {format_size(LEAST_SHM)} there: free or enlarge it (shm_size in Docker)",
    )
    yield Check(
        "libmpiloc can start Python",
        {host: found["libmpiloc"] for host, found in nodes.items()},
        "do what that line says; until then C and Fortran programs cannot open HDFS files",
    )
    yield Check(
        "mpicc builds for the MPI library",
        {here: facts[here]["mpicc"]},
        "put that library's mpicc first on PATH, or build mpi4py with this one: "
        "pip install --force-reinstall --no-binary mpi4py mpi4py",
    )
    if not errors:
        yield Check(
            "the launcher matches the MPI library",
            {here: _launch_problem(hostfile, max(2, len(hosts)))},
            "put the mpiexec of the library that mpi4py loads first on PATH, and open the firewall between the hosts; "
            "in containers set MPIR_CVAR_CH4_NETMOD=ofi and FI_PROVIDER=tcp",
        )
    if origin := HadoopConfig().some_origin():
        yield from _hdfs_checks(origin, here, facts, nodes)
    else:
        print("     HDFS was not checked: HADOOP_CONF_DIR has no core-site.xml with an hdfs:// in fs.defaultFS")


def _hdfs_checks(origin: str, here: str, facts: Facts, nodes: Facts) -> Iterator[Check]:
    yield Check(
        "the NameNode answers",
        {host: found["namenode"] for host, found in facts.items()},
        "start it, and give every host the cluster's core-site.xml and hdfs-site.xml in HADOOP_CONF_DIR; "
        "under Kerberos each also needs a ticket",
    )
    if facts[here]["namenode"]:
        return
    try:
        state = Hdfs(origin).state()
        problem = None
    except (OSError, MpilocError) as error:
        state = {}
        problem = describe(error)
    yield Check(
        "WebHDFS answers",
        {here: problem},
        "set dfs.namenode.http-address and dfs.http.policy as the cluster has them, and SSL_CERT_FILE for HTTPS; "
        "without WebHDFS jobs run, but read nothing locally",
    )
    if problem:
        return
    yield Check(
        "the NameNode takes writes",
        {"NameNode": state["Safemode"]},
        "wait for the DataNodes to report, or run `hdfs dfsadmin -safemode leave`",
    )
    names = HostNames(found["name"] for found in nodes.values())
    datanodes = {
        names.spell(name.rpartition(":")[0], node["xferaddr"].rpartition(":")[0].strip("[]")): node["lastContact"]
        for name, node in (json.loads(state["DeadNodes"]) | json.loads(state["LiveNodes"])).items()
    }
    yield Check(
        f"{len(datanodes)} DataNodes are alive",
        {host: seconds > SILENT_SECONDS and "silent" for host, seconds in datanodes.items()},
        "start the DataNode there (`make up` on the testbed)",
    )
    yield Check(
        "the ranks' hosts are DataNodes' hosts",
        {
            host: found["name"] not in datanodes and "no DataNode has its name or address"
            for host, found in nodes.items()
        },
        f"list DataNodes in the hostfile ({', '.join(sorted(datanodes)[:3])}, ...), or set dfs.datanode.hostname",
    )
    holders = {host: found for host, found in nodes.items() if found["name"] in datanodes}
    ways = {
        "through DataNodes"
        if found["direct"] and found["short circuit"]
        else "by short circuit"
        if found["direct"]
        else "directly"
        for found in holders.values()
    }
    yield Check(
        f"local replicas are read {' or '.join(sorted(ways)) or 'nowhere'}",
        {
            host: found["direct"] and found["short circuit"] and f"{found['direct']}; {found['short circuit']}"
            for host, found in holders.items()
        },
        "turn on Hadoop's short-circuit reads (dfs.client.read.shortcircuit and dfs.domain.socket.path); or set "
        "mpiloc.read.direct=true and dfs.datanode.data.dir.perm=750, and add this user to the DataNode's group",
    )


def _launch_problem(hostfile: str | None, ranks: int) -> str | None:
    program = "import os; from mpi4py import MPI; os.write(1, b'%d ' % MPI.COMM_WORLD.allreduce(1))"
    try:
        command = [*mpiexec(ranks, hostfile), sys.executable, "-c", program]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=SECONDS)
    except MpilocError as error:
        return str(error)
    except subprocess.TimeoutExpired:
        return f"{ranks} ranks did not find each other in {SECONDS} s"
    if done.returncode:
        return _last_line(done)
    return None if done.stdout.split() == [str(ranks)] * ranks else f"{command[0]} starts {ranks} jobs of one rank"


def _last_line(done: subprocess.CompletedProcess[str]) -> str:
    return done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
