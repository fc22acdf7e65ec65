"""Tests that every rank runs at once: `mpiexec -n 3 python -m pytest tests/ranks/test_scan.py --folder=URL`."""

import pytest

pytest.register_assert_rewrite("handles", "outputs", "resident")

from resident import WORLD  # noqa: E402

from mpiloc.comm.aborting import abort  # noqa: E402
from mpiloc.storage import Location  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--folder", required=True, help="where the tests make their directories: a path, or hdfs:///path")


def pytest_collection_modifyitems(config, items):
    other_storage = "hdfs" if Location.parse(config.getoption("folder")).is_mounted else "local"
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(other_storage)])
    items[:] = [item for item in items if not item.get_closest_marker(other_storage)]


def pytest_runtest_logreport(report):
    """The other ranks may be waiting for this one in a collective call."""
    if not report.passed:
        abort(f"rank {WORLD.rank}: {report.nodeid} has {report.outcome}\n{report.longreprtext}", 1)


@pytest.fixture
def folder(request):
    """An empty directory, the same on all the ranks."""
    location = Location.parse(request.config.getoption("folder")) / request.node.name

    def make_empty():
        location.fs.remove(location.path)
        location.fs.makedirs(location.path)

    WORLD.from_root(make_empty)
    yield location
    WORLD.barrier()
