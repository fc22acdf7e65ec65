"""Runs tests/ranks on HDFS."""

import pytest

RANKS = {
    "test_attributes.py": 1,
    "test_commit.py": 1,
    "test_file.py": 4,
    "test_kills.py": 1,
    "test_lakes.py": 2,
    "test_loads.py": 3,
    "test_partitions.py": 1,
    "test_queries.py": 3,
    "test_scan.py": 3,
    "test_storage.py": 1,
    "test_syncs.py": 3,
    "test_versions.py": 1,
    "test_writes.py": 4,
}


@pytest.mark.parametrize(("name", "ranks"), RANKS.items())
def test_on_hdfs(cluster, name, ranks):
    cluster.run_rank_tests(ranks, name)


def test_jobs_on_hdfs(cluster):
    selection = "map_only_with_counters or json_lines_and_parquet or a_format_of_ones_own or all_shuffles_agree"
    cluster.run_rank_tests(3, "test_jobs.py", selection)
