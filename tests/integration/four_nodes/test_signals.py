"""However a command is ended, its ranks end with it and leave nothing."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.integration.cluster import new_name
from tests.integration.four_nodes.strikes import await_no_ranks, reads_through_a_datanode
from tests.support import CHECKOUT, started, wait_until


@pytest.fixture
def long_job(cluster, text):
    def shared_memory():
        return [cluster.on(node, "ls -A /dev/shm") for node in cluster.testbed.nodes()]

    folder, before = f"hdfs:///signals/{new_name()}", shared_memory()
    yield f"mpiloc wordcount {' '.join([text] * 400)} -o {folder}/out --no-direct"
    await_no_ranks(cluster)
    assert (cluster.names_in(folder), shared_memory()) == ([], before)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_to_make(cluster, long_job, number):
    with started(["make", "run", f"CMD={long_job}"], cwd=CHECKOUT, stdin=subprocess.DEVNULL) as process:
        wait_until(lambda: reads_through_a_datanode(cluster, "node4"), 60)
        os.killpg(process.pid, number)
        assert process.wait(30) != 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_the_command(cluster, long_job, number):
    with ThreadPoolExecutor() as pool:
        job = pool.submit(cluster.sh, f"{long_job} & echo $! >pid; wait $!; echo $?")
        wait_until(lambda: job.done() or reads_through_a_datanode(cluster, "node4"), 60)
        cluster.sh(f"kill -{number} $(cat pid)")
        assert job.result(30).stdout.split()[-1] == str(128 + number)
