"""A testbed of the tests' own. KEEP_TESTBED=1 reuses it and leaves it running, for work on the tests."""

import os
import shutil

import pytest

from deploy.testbed import use_own_project
from tests.integration.cluster import WORKER, Cluster, make
from tests.support import CHECKOUT, PROGRAMS


@pytest.fixture(scope="session")
def cluster():
    use_own_project(f"test{WORKER}")
    work = os.environ["WORK_DIR"]
    keep = os.environ.get("KEEP_TESTBED") == "1"
    if not keep:
        make("clean")
    shutil.rmtree(work + "/programs", ignore_errors=True)
    shutil.copytree(PROGRAMS, work + "/programs")
    try:
        make("up", timeout=900)
        yield Cluster()
    finally:
        (CHECKOUT / f"build/testbed{WORKER}.log").write_text(make("logs").stdout, errors="replace")
        if not keep:
            make("clean")
            shutil.rmtree(work)
