"""Faults on the testbed's containers. Each lasts for a `with` block, and is undone after it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from deploy.testbed import Testbed, execute

Fault = Callable[[Testbed, str], AbstractContextManager[None]]

_RANKS = "python3?"
_JOB_PROCESSES = f"{_RANKS}|hydra_pmi_proxy"


@contextmanager
def _during(testbed: Testbed, service: str, begin: str, end: str, user: str = "root") -> Iterator[None]:
    container = testbed.container(service)
    execute(container, "sh", "-c", begin, user=user)
    try:
        yield
    finally:
        execute(container, "sh", "-c", end, user=user)


def datanode_killed(testbed: Testbed, node: str) -> AbstractContextManager[None]:
    return _during(testbed, node, "pkill -KILL -u hdfs java", "start-datanode")


def datanode_frozen(testbed: Testbed, node: str) -> AbstractContextManager[None]:
    return _during(testbed, node, "pkill -STOP -u hdfs java", "pkill -CONT -u hdfs java")


def rank_killed(testbed: Testbed, node: str) -> AbstractContextManager[None]:
    return _during(testbed, node, f"pkill -KILL -u mpi -x '{_RANKS}' || true", "true")


def node_cut_off(testbed: Testbed, node: str) -> AbstractContextManager[None]:
    routes = "/run/routes"
    begin = f"ip route save >{routes} && ip link set eth0 down"
    end = f"ip link set eth0 up && ip route restore <{routes}"
    return _during(testbed, node, begin, end)


@contextmanager
def safe_mode(testbed: Testbed, node: str) -> Iterator[None]:
    """Java takes as long to start as a small job takes to end, so the node's ranks are held until it is done."""
    hold, go_on = (f"pkill -{name} -u mpi -x '{_RANKS}' || true" for name in ("STOP", "CONT"))
    enter, leave = (f"hdfs dfsadmin -safemode {action}" for action in ("enter", "leave"))
    with ExitStack() as lasting:
        with _during(testbed, node, hold, go_on):
            lasting.enter_context(_during(testbed, "namenode", enter, leave, "hdfs"))
        yield


@contextmanager
def container_killed(testbed: Testbed, service: str) -> Iterator[None]:
    container = testbed.container(service)
    container.kill()
    try:
        yield
    finally:
        container.wait()
        container.start()


def namenode_down(testbed: Testbed, _: str = "") -> AbstractContextManager[None]:
    return container_killed(testbed, "namenode")


@contextmanager
def namenode_restarted(testbed: Testbed, _: str = "") -> Iterator[None]:
    testbed.container("namenode").restart(timeout=0)
    yield


def await_health(testbed: Testbed) -> None:
    execute(testbed.container("launcher"), "await-cluster", user="mpi")


def stray_ranks(testbed: Testbed) -> list[str]:
    """The nodes on which a process of a job still runs."""
    search = ["pgrep", "-u", "mpi", "-x", _JOB_PROCESSES]
    return [name for name, node in testbed.nodes().items() if node.exec_run(search).exit_code == 0]


def has_rank(testbed: Testbed, node: str) -> bool:
    return testbed.container(node).exec_run(["pgrep", "-u", "mpi", "-x", _RANKS]).exit_code == 0
