import pytest

from tests.integration.cluster import own_testbed


@pytest.fixture(scope="session")
def cluster():
    with own_testbed("test") as cluster:
        yield cluster
