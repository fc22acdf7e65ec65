"""Runs tests/ranks on local files."""

import pytest

from tests.support import RANK_TESTS, run_rank_tests

RANKS = {
    "test_attributes.py": [1],
    "test_cache.py": [3],
    "test_commit.py": [1],
    "test_exactness.py": [2],
    "test_file.py": [3],
    "test_jobs.py": [1, 2, 5],
    "test_kills.py": [1],
    "test_lakes.py": [2],
    "test_loads.py": [1, 3],
    "test_partitions.py": [1],
    "test_queries.py": [1, 3],
    "test_scan.py": [3],
    "test_storage.py": [1],
    "test_syncs.py": [3],
    "test_tables.py": [1, 3],
    "test_types.py": [1, 2],
    "test_versions.py": [1],
    "test_views.py": [1],
    "test_writes.py": [3],
}


@pytest.mark.parametrize(("name", "ranks"), [(name, ranks) for name, counts in RANKS.items() for ranks in counts])
def test_on_local_files(name, ranks, tmp_path):
    # Each rank gets a hash seed of its own.
    run_rank_tests(ranks, name, tmp_path, {"PYTHONHASHSEED": "random"})


def test_every_file_is_run():
    assert {path.name for path in RANK_TESTS.glob("test_*.py")} == set(RANKS)
