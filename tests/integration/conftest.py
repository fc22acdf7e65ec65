"""A testbed of the tests' own. KEEP_TESTBED=1 reuses it and leaves it running, for work on the tests."""

import os
import shutil

import pytest

from tests.integration.cluster import Cluster, make
from tests.support import CHECKOUT, PROGRAMS

OWN_TESTBED = {
    "COMPOSE_PROJECT_NAME": "mpiloc-test",
    "SSH_PORT": "0",
    "WEB_PORT": "0",
    "WORK_DIR": str(CHECKOUT / "build/test-work"),
}


@pytest.fixture(scope="session")
def cluster():
    os.environ.update(OWN_TESTBED)
    keep = os.environ.get("KEEP_TESTBED") == "1"
    if not keep:
        make("clean")
    shutil.rmtree(OWN_TESTBED["WORK_DIR"] + "/programs", ignore_errors=True)
    shutil.copytree(PROGRAMS, OWN_TESTBED["WORK_DIR"] + "/programs")
    try:
        make("up", timeout=900)
        yield Cluster()
    finally:
        (CHECKOUT / "build/testbed.log").write_text(make("logs").stdout, errors="replace")
        if not keep:
            make("clean")
            shutil.rmtree(OWN_TESTBED["WORK_DIR"])
