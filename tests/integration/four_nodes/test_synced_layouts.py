"""Syncs where HDFS has no concat, or no hsync."""

import pytest

from tests.integration.cluster import new_name

STEPS = "programs/synced_steps.py"


@pytest.mark.parametrize("layout", ["encrypted", "erasure-coded"])
def test_a_killed_writers_file_goes_on_and_is_recovered(cluster, layout):
    name = new_name()
    cluster.sh(f"mpiloc mkdir hdfs:///{name}")
    if layout == "encrypted":
        cluster.on("namenode", "start-kms")
        cluster.sh(f"hdfs key create {name} && hdfs crypto -createZone -keyName {name} -path /{name}")
    else:
        policy = "-policy XOR-2-1-1024k"
        cluster.sh(f"hdfs ec -enablePolicy {policy} && hdfs ec -setPolicy {policy} -path /{name}")
    url = f"hdfs:///{name}/f"
    cluster.sh(f"python {STEPS} {url} 2 SIGKILL; python {STEPS} {url} 1 close && python {STEPS} {url} 1 SIGKILL; true")
    assert "together" in cluster.sh(f"mpiloc recover {url}").stderr
    expected = b"\4" + b"".join(bytes([step]) * 5000 for step in range(4))
    assert cluster.sh(f"hdfs dfs -cat {url}").stdout.encode() == expected
