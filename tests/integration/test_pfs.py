"""The parallel file system, and the cache over it and over HDFS, on three nodes."""

import json
import shlex
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest

from deploy import links, pfs
from tests.integration.cluster import make, new_name, own_testbed
from tests.support import CHECKOUT

SLAB_READER = CHECKOUT / "deploy/bench/programs/slab_reader.c"
MIB = 1 << 20
NODES = ["node1", "node2", "node3"]
TEXT = b"to be or not to be\n" * 1_000_000
COUNTS = Counter(TEXT.split())

# Rank 1 writes, and rank 0 reads at once, on another node.
REWRITES = """
import os, sys, mpiloc
from mpi4py import MPI
world, (path, cache) = MPI.COMM_WORLD, sys.argv[1:]
for turn in range(4):
    if world.rank == 1:
        with open(path, "r+b" if turn else "wb") as file:
            file.write(b"%d" % turn)
        os.utime(path, (1000, 1000))
    world.Barrier()
    if world.rank == 0:
        for _ in range(2):
            with mpiloc.open(path, cache=cache) as file:
                print(file.read().decode(), file.raw.cache_bytes, end=" ")
    world.Barrier()
"""

# The writes pass from one second into the next, of which the server hears only after the close.
JUST_WRITTEN = """
import sys, time, mpiloc
from mpi4py import MPI
world = MPI.COMM_WORLD
for turn in range(3):
    path = f"{sys.argv[1]}-{turn}"
    if world.rank == 1:
        time.sleep((0.55 - time.time()) % 1)
        with open(path, "wb", buffering=0) as file:
            for _ in range(5):
                time.sleep(0.1)
                file.write(b"x" * 500_000)
    world.Barrier()
    if world.rank == 0:
        with mpiloc.open(path) as file:
            time.sleep(1.1)
            print(len(file.read()))
    world.Barrier()
"""


@pytest.fixture(scope="module")
def cluster():
    with own_testbed("test-pfs", "NODES=3", "PFS=1") as cluster:
        yield cluster


@pytest.fixture
def cache():
    return f"--cache=/scratch/{new_name()}"


def on_pfs(cluster, data):
    name = new_name()
    (cluster.work / name).write_bytes(data)
    cluster.sh(f"mv {name} /pfs")
    return f"/pfs/{name}"


@pytest.fixture(scope="module")
def text(cluster):
    return on_pfs(cluster, TEXT)


def hostfile(cluster, *hosts):
    name = new_name()
    (cluster.work / name).write_text("\n".join(hosts))
    return f"--hostfile={name}"


def read_by_job(cluster, url, *flags, counts=COUNTS):
    """Give the local, remote and cached bytes, and the job's messages."""
    name = new_name()
    done = cluster.sh(f"mpiloc wordcount {url} -o {name} --report {name}.json {' '.join(flags)}")
    rows = (line.split() for part in (cluster.work / name).glob("part-*") for line in part.read_bytes().splitlines())
    assert {word: int(count) for word, count in rows} == counts
    report = json.loads((cluster.work / f"{name}.json").read_text())
    return [report[f"{kind}_bytes"] for kind in ("local", "remote", "cache")], done.stderr


@contextmanager
def receiving_at_most(cluster, path, size):
    pfs.drop_client_pages(cluster.testbed, path)
    before = links.bytes_received(cluster.testbed)
    yield
    assert links.bytes_received(cluster.testbed) - before < size


def test_the_demo_shows_a_cold_and_a_warm_run(cluster, tmp_path):
    (tmp_path / "book").write_bytes(TEXT)
    shown = make("demo", "PFS=1", f"FILE={tmp_path}/book").stdout
    rows = {row[1]: row[3] for row in map(str.split, shown.splitlines()) if row[1:2] in (["cold"], ["warm"])}
    assert rows == {"cold": "0.0%", "warm": "100.0%"}
    assert [links.rate_of(server) for server in cluster.testbed.storage_servers()] == ["500mbit"] * 2


def test_a_later_job_on_other_ranks_reads_where_the_first_did(cluster, text, cache):
    url = text.replace("/pfs", "lustre://")
    assert read_by_job(cluster, url, cache)[0] == [0, len(TEXT), 0]
    with receiving_at_most(cluster, text, len(TEXT) / 10):
        read, _ = read_by_job(cluster, text, cache, hostfile(cluster, "node3", "node3", "node1", "node2"))
    assert read == [0, 0, len(TEXT)]
    # As after the loss of a node.
    _, remote, cached = read_by_job(cluster, text, cache, hostfile(cluster, "node3", "node1"))[0]
    assert (remote + cached, cached > 0.6 * len(TEXT)) == (len(TEXT), True)


def test_load_locate_near_list_and_drop(cluster, cache):
    path = on_pfs(cluster, np.arange(9 * MIB // 8).tobytes())
    assert "3 hosts hold 18.0 MiB" in cluster.sh(f"mpiloc cache load {path} --replication 2 {cache}").stdout
    (file,) = json.loads(cluster.sh(f"mpiloc locate --json {path} {cache}").stdout)["files"]
    assert [block["hosts"] for block in file["blocks"]] == [NODES[:2], NODES[1:], NODES[::2]]
    name = new_name()
    (cluster.work / f"{name}.c").write_text(SLAB_READER.read_text())
    cluster.sh(f"mpicc {name}.c -o {name}")
    flags = f"{cache} {hostfile(cluster, 'node3', 'node1', 'node2')} --near {path} --report {name}.json"
    with receiving_at_most(cluster, path, MIB):
        cluster.sh(f"mpiloc exec {flags} ./{name} {path.replace('/pfs', 'lustre://')}")
    assert json.loads((cluster.work / f"{name}.json").read_text())["cache_bytes"] == 9 * MIB
    shown = cluster.sh(f"mpiloc cache list {cache} && mpiloc cache drop {path} {cache}").stdout.splitlines()
    assert (shown[0].strip(), shown[-1]) == (f"18.0 MiB on 3 of 3 hosts  {path}", "dropped 18.0 MiB from 3 hosts")


def test_a_rewrite_within_the_second_on_another_node_is_seen(cluster):
    name = new_name()
    done = cluster.sh(f"mpiexec -n 2 python -c {shlex.quote(REWRITES)} /pfs/{name} /scratch/{name}")
    assert done.stdout == "0 0 0 1 1 0 1 1 2 0 2 1 3 0 3 1 "


def test_a_file_that_another_node_has_just_closed_is_one_version(cluster):
    assert cluster.sh(f"mpiexec -n 2 python -c {shlex.quote(JUST_WRITTEN)} /pfs/{new_name()}").stdout == "2500000\n" * 3


def test_terasort_under_each_shuffle_that_goes_through_it(cluster):
    top = f"lustre:///{new_name()}"
    sorts = (
        f"mpiloc terasort {top}/in -o {top}/out --overwrite --shuffle {name}" for name in ("files", "indexed", "served")
    )
    steps = [step for sort in sorts for step in (sort, f"mpiloc teravalidate {top}/out -n 1")]
    done = cluster.sh(" && ".join([f"mpiloc teragen 100000 -o {top}/in", *steps]))
    assert done.stdout.count("100000 records in order") == 3


def test_a_user_who_has_lost_the_right_to_read_is_refused(cluster, cache):
    """By a directory's mode, which changes nothing of the files."""
    name = new_name()
    cluster.on("launcher", f"mkdir /pfs/{name} && echo word >/pfs/{name}/f")
    cluster.sh(f"mpiloc mkdir hdfs:///{name} && mpiloc copy -n 1 /pfs/{name}/f hdfs:///{name}/f")
    reading = (
        "HADOOP_USER_NAME=guest python -c 'import mpiloc, sys; mpiloc.open(sys.argv[1], cache=\"/scratch\").read()'"
    )
    urls = f"/pfs/{name}/f", f"hdfs:///{name}/f"
    for url in urls:
        cluster.sh(f"{reading} {url}")
    cluster.sh(f"hdfs dfs -chmod 700 /{name}")
    cluster.on("launcher", f"chmod 700 /pfs/{name}")
    for url in urls:
        assert "PermissionError" in cluster.sh(f"{reading} {url}", status=1).stderr


def test_a_full_disk_a_missing_one_and_a_shared_one_cost_only_misses(cluster, text):
    cluster.on("node1", "mkdir -p /mnt/disk && mount -t tmpfs -o size=2500k,mode=1777 none /mnt/disk")
    cluster.on("node2", "mkdir -p /mnt && ln -sfn /pfs /mnt/disk")
    try:
        for _ in range(2):
            (_, remote, cached), said = read_by_job(cluster, text, "--cache=/mnt/disk/cache --cache-size=1GiB")
    finally:
        cluster.on("node1", "umount /mnt/disk")
    assert (remote, cached) == (len(TEXT) - 2 * MIB, 2 * MIB)
    assert all(cause in said for cause in ("No space left", "on a network file system", "Permission denied"))


def test_many_small_files_are_opened_once_each_and_not_at_all_when_warm(cluster, cache):
    name = new_name()
    cluster.sh(f"mkdir /pfs/{name} && for n in $(seq 50); do echo word >/pfs/{name}/$n; done")

    opens = []
    for _ in range(2):
        with pfs.counting_operations(cluster.testbed) as made:
            read_by_job(cluster, f"/pfs/{name}", cache, counts={b"word": 50})
        opens.append(made["open"])
    with pfs.counting_operations(cluster.testbed) as made:
        cluster.sh(f"mpiloc copy /pfs/{name} /pfs/{name}-copy && diff -r /pfs/{name}{{,-copy}}")
    # Two of the files are shared by two ranks. The copy syncs its new directory, and makes its files by `create`.
    assert (opens, made["open"], made["create"]) == ([52, 0], 50, 50)


def test_a_file_on_each_nodes_own_disk_is_read_or_the_message_is_true(cluster, cache):
    name = new_name()
    for node in NODES:
        cluster.on(node, f"yes word | head -n 100000 >/scratch/{name}")
    assert read_by_job(cluster, f"/scratch/{name}", cache, counts={b"word": 100_000})[0] == [500_000, 0, 0]
    cluster.on("node2", f"yes else | head -n 100000 >/scratch/{name}")
    said = cluster.sh(f"mpiloc wordcount /scratch/{name} -o {name} {cache} --placement blind", status=1).stderr
    assert "node2 has another file of this name than node1 has" in said


@pytest.mark.parametrize("layout", ["erasure-coded", "on another host"])
def test_hdfs_without_local_replicas_gets_locality(cluster, text, cache, layout):
    name = new_name()
    url = f"hdfs:///{name}/f"
    if layout == "erasure-coded":
        policy = "-policy XOR-2-1-1024k"
        cluster.sh(f"mpiloc mkdir hdfs:///{name}")
        cluster.sh(f"hdfs ec -enablePolicy {policy} && hdfs ec -setPolicy {policy} -path /{name}")
    cluster.sh(f"mpiloc copy -n 1 --replication 1 {text} {url}")
    hosts = hostfile(cluster, "node2", "node3")
    assert read_by_job(cluster, url, cache, hosts)[0] == [0, len(TEXT), 0]
    assert read_by_job(cluster, url, cache, hostfile(cluster, "node3", "node2"))[0] == [0, 0, len(TEXT)]


def test_an_hdfs_file_that_is_rewritten_with_its_size_and_time_is_read_anew(cluster):
    program = """
import sys, mpiloc
from mpiloc.storage import Location
at = Location.parse(sys.argv[1])
for text in (b"one", b"two"):
    with mpiloc.open(str(at), "wb") as file:
        file.write(text)
    at.fs.touch(at.path, 10**12)
    for _ in range(2):
        with mpiloc.open(str(at), cache="/scratch") as file:
            print(file.read().decode(), file.raw.cache_bytes, end=" ")
"""
    assert cluster.sh(f"python -c {shlex.quote(program)} hdfs:///{new_name()}").stdout == "one 0 one 3 two 0 two 3 "
