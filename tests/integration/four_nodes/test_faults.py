"""Each fault ends in the exact answer, or within 30 s in one message. `make chaos` draws more of them at random."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from deploy import faults, links
from tests.integration.cluster import new_name
from tests.integration.four_nodes.strikes import COUNTS, TEXT, await_no_ranks, struck
from tests.support import wait_until

HOLD_RANK_3 = """
import os, pathlib, time
gate = pathlib.Path(__file__).parent
while os.environ.get("PMI_RANK") == "3" and not (gate / "go").exists():
    (gate / "reached").touch()
    time.sleep(0.05)
"""

HOLD_AT_END_OF_MAP = """
import os, pathlib, time
gate = pathlib.Path(__file__).parent

def hold(recorder, _):
    recorder.await_writes()
    (gate / f"reached-{os.environ['PMI_RANK']}").touch()
    while not (gate / "go").exists():
        time.sleep(0.05)

if "PMI_RANK" in os.environ and not (gate / "go").exists():
    from mpiloc.engine.checkpoint.recorder import Recorder
    Recorder.end_map = hold
"""


@pytest.fixture
def folder():
    return f"hdfs:///faults/{new_name()}"


def job_held_in(phase, text, folder):
    return f"gated_job.py {phase} {{gate}} {text} {folder}/{phase}"


# Each time that a frozen DataNode is offered, Hadoop's own client and servers wait over a minute for it.
@pytest.mark.timeout(600)
@pytest.mark.parametrize("fault", [faults.datanode_killed, faults.datanode_frozen])
def test_jobs_and_every_kind_of_write_outlast_a_datanode(cluster, text, folder, fault):
    jobs = [job_held_in("map", text, folder), job_held_in("output", text, folder) + " --flood"]
    with struck(cluster, [*jobs, f"gated_writes.py all {{gate}} {folder}/files"], fault, "node3", status=0) as done:
        assert done[-1].stdout == "11 files are whole\n"
    assert cluster.counts(f"{folder}/map") == cluster.counts(f"{folder}/output") == COUNTS


def test_a_small_job_begins_and_ends_beside_a_datanode_that_was_just_killed(cluster, text, folder):
    with faults.datanode_killed(cluster.testbed, "node1"):
        for _ in ("new", "replaced"):
            done = cluster.sh(f"mpiloc wordcount {text} -o {folder}/out --overwrite --no-progress", timeout=90)
            assert (done.stderr, cluster.counts(f"{folder}/out")) == ("", COUNTS)
        assert "Live datanodes (4)" in cluster.sh("hdfs dfsadmin -report -live").stdout


@pytest.mark.parametrize(
    ("fault", "node", "phase", "phrase"),
    [
        (faults.rank_killed, "node4", "map", "node4"),
        (faults.node_cut_off, "node3", "map", "rank 2 on node3 no longer answers"),
        (faults.node_cut_off, "node1", "output", "node1 no longer answers"),
        (faults.safe_mode, "node1", "map", "safe mode"),
        (faults.namenode_down, "", "output", "NameNode"),
    ],
)
def test_a_job_and_a_file_fail_soon_and_name_the_cause(cluster, text, folder, fault, node, phase, phrase):
    programs = [job_held_in(phase, text, folder), f"gated_writes.py shared {{gate}} {folder}"]
    with struck(cluster, programs, fault, node, status=None) as (job, file):
        assert phrase in job.stdout + job.stderr
        assert phrase in file.stdout + file.stderr
        assert job.stderr.count("mpiloc: ") <= 1
    faults.await_health(cluster.testbed)
    assert [name for name in cluster.names_in(folder) if not name.startswith(".")] == []


def test_a_job_outlasts_a_restart_of_the_namenode(cluster, text, folder):
    @contextmanager
    def restarted_and_back(testbed, _):
        with faults.namenode_restarted(testbed):
            faults.await_health(testbed)
            yield

    with struck(cluster, [job_held_in("output", text, folder)], restarted_and_back, "", status=0):
        assert cluster.counts(f"{folder}/output") == COUNTS


def test_with_every_replica_of_a_block_gone_the_old_output_stays(cluster):
    url, out = cluster.stage(TEXT, replication=2), f"hdfs:///faults/{new_name()}"
    cluster.sh(f"mpiloc wordcount {url} -o {out}")
    for node in cluster.blocks(url)[2]["hosts"]:
        cluster.on(node, f"rm {cluster.replica_file(url, 2)}")
    done = cluster.sh(f"mpiloc wordcount {url} -o {out} --overwrite", status=None, timeout=30)
    assert done.stderr.count(f"{url}: Cannot read block 2") == 1
    assert cluster.counts(out) == COUNTS
    cluster.sh(f"hdfs dfs -rm {url}")


@pytest.mark.parametrize("fault", [faults.container_killed, faults.safe_mode])
def test_a_retry_outlasts_a_node_or_safe_mode_and_keeps_finished_work(cluster, text, folder, fault):
    (gate := cluster.work / new_name()).mkdir()
    (gate / "sitecustomize.py").write_text(HOLD_AT_END_OF_MAP)
    report, messages = gate / "report", gate / "messages"
    flags = f"--retries 2 --report {gate.name}/report 2>{gate.name}/messages"
    command = f"PYTHONPATH=/work/{gate.name} mpiloc wordcount {text} -o {folder}/out {flags}"
    with ThreadPoolExecutor() as pool, ExitStack() as lasting:
        job = pool.submit(cluster.sh, command, timeout=200)
        wait_until(lambda: job.done() or len(list(gate.glob("reached-*"))) == 4, 60)
        lasting.enter_context(fault(cluster.testbed, "node4"))
        (gate / "go").touch()
        if fault is faults.safe_mode:
            wait_until(lambda: job.done() or "waiting for the NameNode to leave safe mode" in messages.read_text(), 90)
            lasting.close()
        job.result()
    assert "starting again (1 of 2)" in messages.read_text()
    assert "(2 of 2)" not in messages.read_text()
    assert ("going on without node4" in messages.read_text()) == (fault is faults.container_killed)
    assert cluster.counts(f"{folder}/out") == COUNTS
    figures = json.loads(report.read_text())
    assert figures["restored_bytes"] > len(TEXT) / 2
    assert figures["restored_bytes"] + figures["input_bytes"] == len(TEXT)
    assert cluster.names_in(folder) == ["out"]


def test_a_saturated_link_is_not_taken_for_a_lost_host(cluster):
    """The shuffle fills the links for four times as long as a host may be silent here."""
    folder, report = f"/shared/{new_name()}", cluster.work / new_name()
    cluster.sh(f"mpiloc teragen 400000 -o {folder}/in")
    links.shape(cluster.testbed, "5mbit")
    try:
        cluster.sh(f"mpiloc terasort {folder}/in -o {folder}/out --report {report.name}")
    finally:
        links.shape(cluster.testbed, "")
    seconds = json.loads(report.read_text())["seconds"]
    assert seconds["map"] + seconds["shuffle"] > 9
    assert "400000 records in order" in cluster.sh(f"mpiloc teravalidate {folder}/out").stdout


def test_a_node_cut_off_while_its_rank_starts_is_named(cluster, text):
    gate = cluster.work / new_name()
    gate.mkdir()
    (gate / "sitecustomize.py").write_text(HOLD_RANK_3)
    command = f"PYTHONPATH=/work/{gate.name} mpiloc wordcount {text} -o hdfs:///faults/{gate.name}"
    with ThreadPoolExecutor() as pool:
        job = pool.submit(cluster.sh, command, status=None, timeout=90)
        wait_until(lambda: job.done() or (gate / "reached").exists(), 60)
        with faults.node_cut_off(cluster.testbed, "node4"):
            (gate / "go").touch()
            messages = job.result(30).stderr
    assert "ssh has lost node4" in messages
    assert messages.count("mpiloc: ") == 1
    await_no_ranks(cluster)


def test_a_node_whose_sshd_is_down_is_named(cluster, text):
    cluster.on("node3", "pkill -STOP -x sshd")
    try:
        assert "node3" in cluster.sh(f"mpiloc wordcount {text} -o hdfs:///no", status=None, timeout=30).stderr
        assert "node3" in cluster.sh("mpiloc doctor", status=1).stdout
    finally:
        cluster.on("node3", "pkill -CONT -x sshd")
    await_no_ranks(cluster)


def test_full_disks(cluster, text):
    (cluster.work / "one-node").write_text("node1\n")
    job = f"mpiloc wordcount {text} --hostfile one-node"
    cluster.on("node1", "fallocate -l $(($(df -B1 --output=avail /dev/shm | tail -1) - 1900000)) /dev/shm/full")
    try:
        spill = cluster.sh(f"{job} -o hdfs:///full/out --memory 1MiB --spill-dir /dev/shm", status=None, timeout=30)
        output = cluster.sh(f"{job} -o /dev/shm/out", status=None, timeout=30)
        assert cluster.on("node1", "ls -A /dev/shm | grep -v mpich_shm") == "full\n"
    finally:
        cluster.on("node1", "rm /dev/shm/full")
    cluster.sh("hdfs dfsadmin -setSpaceQuota 1m /full")
    quota = cluster.sh(f"mpiloc wordcount {text} -o hdfs:///full/out", status=None, timeout=30)
    for done, phrase in ((spill, "Cannot spill: No space left"), (output, "No space left"), (quota, "quota")):
        (message,) = done.stderr.splitlines()
        assert phrase in message
    assert cluster.sh("hdfs dfs -ls /full && hdfs dfs -rmdir /full").stdout == ""


def test_of_two_jobs_that_race_for_an_output_one_wins_whole(cluster, text):
    out = f"hdfs:///faults/{new_name()}"
    job = f"mpiloc wordcount {text} -o {out} --no-progress"
    done = cluster.sh(f"{job} -n 2 & {job} -n 3; second=$?; wait $!; echo $? $second")
    assert sorted(done.stdout.split()) == ["0", "1"]
    assert "The output exists" in done.stderr
    assert cluster.counts(out) == COUNTS


def test_doctor_passes_a_healthy_cluster_and_names_each_fix(cluster):
    assert cluster.sh("mpiloc doctor").stdout.count("ok   ") == 14
    (cluster.work / "mixed").write_text("node1\nnode2\nlauncher\n")
    cluster.on("node2", "chmod 700 /data/blocks")
    try:
        report = cluster.sh("mpiloc doctor --hostfile mixed", status=1).stdout
    finally:
        cluster.on("node2", "chmod 750 /data/blocks")
    assert "launcher: no DataNode has its name" in report
    assert "node2: /data/blocks/current: Permission denied" in report
    assert report.count("FAIL") == report.count("fix: ") == 2
