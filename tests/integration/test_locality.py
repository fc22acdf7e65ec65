import json
from collections import Counter
from random import Random

import pytest

from deploy import links
from tests.integration.cluster import NODES
from tests.mpi.test_wordcount import check_counts_match_python

MIB = 1 << 20


def few_words(size):
    random = Random(size)
    line = b" ".join(random.choices([b"ox", b"elk", b"yak", b"r\xe9", b"wildebeest-herd"], k=9973)) + b"\n"
    return (line * (size // len(line) + 1))[:size]


@pytest.fixture(scope="module")
def corpus(cluster):
    text = few_words(70 * MIB + 12345)
    return cluster.stage(text, block="4MiB"), Counter(text.split()), len(text)


def test_staging_spreads_blocks_at_the_replication_and_size_asked_for(cluster, corpus):
    blocks = cluster.blocks(corpus[0])
    assert [block["length"] for block in blocks[:-1]] == [4 * MIB] * 17
    assert all(len(block["hosts"]) == 3 and NODES[index % 8] in block["hosts"] for index, block in enumerate(blocks))
    drawing = cluster.sh(f"mpiloc locate {corpus[0]}").stdout.splitlines()
    assert [line.split()[:2] for line in drawing[1:]] == [
        [node, "".join("█" if node in block["hosts"] else "·" for block in blocks)] for node in NODES
    ]


@pytest.mark.parametrize("flags", ["", "--no-direct", "-n 20 --no-steal"])
def test_optimal_reads_locally_and_the_network_counters_agree(cluster, corpus, flags):
    url, expected, size = corpus
    before = links.bytes_received(cluster.testbed)
    counts, report, _ = cluster.wordcount(url, flags)
    assert links.bytes_received(cluster.testbed) - before < (0.03 if "-n 20" in flags else 0.01) * size
    assert counts == expected
    assert report["local_bytes"] >= 0.99 * size
    assert {rank["host"] for rank in report["ranks"]} == set(NODES)
    assert max(rank["input_bytes"] for rank in report["ranks"]) <= 1.02 * size / len(report["ranks"])


def test_blind_reads_remotely_as_much_as_it_says(cluster, corpus):
    url, expected, size = corpus
    before = links.bytes_received(cluster.testbed)
    counts, report, _ = cluster.wordcount(url, "--placement blind")
    assert counts == expected
    assert 0.25 * size < report["remote_bytes"] == size - report["local_bytes"]
    assert links.bytes_received(cluster.testbed) - before == pytest.approx(report["remote_bytes"], rel=0.05)


def test_paper_reads_locally(cluster, corpus):
    counts, report, _ = cluster.wordcount(corpus[0], "--placement paper -n 16")
    assert (counts, report["remote_bytes"]) == (corpus[1], 0)


def test_a_direct_read_needs_no_datanode(cluster):
    url = cluster.stage(b"one block of text", replication=1)
    (node,) = cluster.blocks(url)[0]["hosts"]
    cluster.on(node, "pkill -STOP -u hdfs java")
    try:
        cluster.sh(f"mpiloc wordcount {url} -o direct --overwrite", timeout=15)
    finally:
        cluster.on(node, "pkill -CONT -u hdfs java")
    assert len(cluster.sh("cat direct/part-*").stdout.splitlines()) == 4


def test_blocks_on_one_node_are_shared_with_the_others(cluster, corpus):
    cluster.sh(f"mpiloc copy -n 1 {corpus[0]} hdfs:///in/lumped --replication 1 --block-size 16MiB")
    counts, report, _ = cluster.wordcount("hdfs:///in/lumped")
    assert counts == corpus[1]
    assert all(rank["input_bytes"] > corpus[2] / 16 for rank in report["ranks"])


def test_ranks_on_a_host_with_no_blocks_get_a_warning(cluster):
    url = cluster.stage(b"a b a")
    (cluster.work / "alone").write_text("launcher\n")
    counts, report, messages = cluster.wordcount(url, "--hostfile alone")
    assert (counts, report["local_bytes"]) == ({b"a": 2, b"b": 1}, 0)
    assert "0% of it is read locally" in messages


@pytest.mark.parametrize(
    "damage",
    [
        "printf XXXX | dd of={} bs=1 seek=700000 conv=notrunc",
        "truncate -s 600000 {}",
        "rm {}",
        "truncate -s 3 {}_*.meta",
    ],
)
def test_a_damaged_local_replica_falls_over_to_another(cluster, damage):
    text = few_words(MIB)
    url = cluster.stage(text, replication=2)
    assert "node1" in cluster.blocks(url)[0]["hosts"]
    cluster.on("node1", damage.format(cluster.replica_file(url, 0)))
    counts, report, messages = cluster.wordcount(url, "-n 1 --split-size 1MiB")
    assert counts == Counter(text.split())
    assert report["remote_bytes"] >= MIB - 700_000
    assert "node1 has no intact replica of block 0" in messages


def test_with_no_sound_replica_the_job_fails_with_one_message(cluster):
    url = cluster.stage(few_words(8 * MIB), replication=1)
    cluster.on("node4", f"printf XXXX | dd of={cluster.replica_file(url, 3)} bs=1 seek=5000 conv=notrunc")
    done = cluster.sh(f"mpiloc wordcount {url} -o hdfs:///failed/out", status=None, timeout=30)
    (message,) = [line for line in done.stderr.splitlines() if "warning" not in line]
    assert message.startswith(f"mpiloc: rank 3 on node4: {url}: Cannot read block 3")
    assert cluster.sh(f"hdfs dfs -ls /failed; hdfs dfs -rm {url} >/dev/null").stdout == ""


def test_without_webhdfs_a_job_runs_and_says_what_it_lost(cluster):
    url = cluster.stage(b"a b a")
    cluster.sh("rm -rf conf; cp -r /etc/hadoop conf; sed -i s/namenode:9870/namenode:9871/ conf/hdfs-site.xml")
    done = cluster.sh(f"HADOOP_CONF_DIR=/work/conf mpiloc wordcount {url} -o blind --overwrite --report blind.json")
    assert done.stderr.count("Block locations are unknown") == 1
    assert json.loads((cluster.work / "blind.json").read_text())["remote_bytes"] == 5


@pytest.mark.parametrize("ranks", [3, 8])
def test_counts_on_hdfs_match_python(cluster, ranks):
    with cluster.resident(ranks, "count_words.py", "hdfs:///property") as ask:
        check_counts_match_python(ask, 12)
