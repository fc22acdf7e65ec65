"""Faults at a chosen point of a program."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from deploy import faults
from deploy.testbed import execute
from tests.integration.cluster import new_name
from tests.support import wait_until

TEXT = b" ".join(b"w%d" % (number * 7919 % 200_003) for number in range(1_200_000))
COUNTS = Counter(TEXT.split())


@contextmanager
def struck(cluster, program, fault, node, *, status):
    """Strike when every rank has reached `{gate}`. Give the finished program, while the fault still lasts."""
    gate = new_name()
    with ThreadPoolExecutor() as pool, ExitStack() as lasting:
        job = pool.submit(
            cluster.sh, f"mpiexec python programs/{program.format(gate=gate)}", status=status, timeout=200
        )
        wait_until(lambda: job.done() or len(list(cluster.work.glob(f"{gate}.reached-*"))) == 4, 60)
        lasting.enter_context(fault(cluster.testbed, node))
        (cluster.work / f"{gate}.go").touch()
        done = job.result(None if status == 0 else 30)
        await_no_ranks(cluster)
        yield done


def await_no_ranks(cluster):
    wait_until(lambda: not faults.stray_ranks(cluster.testbed), 30)


def reads_through_a_datanode(cluster, node):
    return "python" in execute(cluster.testbed.container(node), "ss", "-tnpH", "dport = 9866", user="mpi")
