"""Every way of writing, under faults."""

import pytest

from deploy import faults
from tests.integration.cluster import new_name
from tests.integration.four_nodes.strikes import struck


@pytest.mark.parametrize("fault", [faults.datanode_killed, faults.datanode_frozen])
def test_every_write_outlasts_a_datanode(cluster, fault):
    with struck(cluster, f"gated_writes.py all {{gate}} hdfs:///writes/{new_name()}", fault, "node2", status=0) as done:
        assert done.stdout == "9 files are whole\n"


@pytest.mark.parametrize(
    ("fault", "node", "phrase"),
    [(faults.node_cut_off, "node3", "rank 2 on node3 no longer answers"), (faults.namenode_down, "", "NameNode")],
)
def test_an_open_file_does_not_wait_for_ever(cluster, fault, node, phrase):
    folder = f"hdfs:///writes/{new_name()}"
    with struck(cluster, f"gated_writes.py shared {{gate}} {folder}", fault, node, status=None) as done:
        assert phrase in done.stderr
    faults.await_health(cluster.testbed)
    assert "shared" not in cluster.names_in(folder)
