import lzma

import pytest

from deploy import engine, faults
from tests.integration.cluster import own_testbed
from tests.integration.four_nodes.strikes import TEXT
from tests.released import RELEASES, VOLUMES, tar_on_volumes

# The defaults are left to `make chaos`.
SHORT_TIMEOUTS = "export MPILOC_WRITE_TIMEOUT=12 MPILOC_HOST_TIMEOUT=3 MPILOC_NAMENODE_TIMEOUT=3"


def restore_volumes(project):
    for name in VOLUMES:
        labels = {"com.docker.compose.project": project, "com.docker.compose.volume": name}
        engine.connect().volumes.create(f"{project}_{name}", labels=labels)
    tar_on_volumes(project, "--extract", input=lzma.decompress((RELEASES[0] / "volumes.tar.xz").read_bytes()))


@pytest.fixture(scope="package")
def cluster():
    with own_testbed("test-four", "NODES=4", prepare=restore_volumes) as cluster:
        cluster.prelude = SHORT_TIMEOUTS
        yield cluster


@pytest.fixture(scope="package")
def text(cluster):
    return cluster.stage(TEXT, block="512KiB")


@pytest.fixture(autouse=True)
def healthy_afterwards(cluster):
    yield
    faults.await_health(cluster.testbed)
