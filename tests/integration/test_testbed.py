import os
import signal
import subprocess
from random import Random

import pytest
import testinfra

from deploy import links
from deploy.testbed import execute
from tests.integration.cluster import NODES, make, new_name
from tests.support import CHECKOUT, run, started


def host(cluster, service):
    return testinfra.get_host(f"docker://{cluster.testbed.container(service).id}")


def test_each_node_runs_a_datanode_and_sshd_under_one_name(cluster):
    assert sorted(cluster.sh("mpiexec hostname").stdout.split()) == NODES
    for name in NODES[::7]:
        node = host(cluster, name)
        assert [process.user for process in node.process.filter(comm="java")] == ["hdfs"]
        assert node.socket("tcp://22").is_listening
    assert "Hadoop 3.5.0" in cluster.sh("hdfs version").stdout
    assert "Live datanodes (8)" in cluster.sh("hdfs dfsadmin -report").stdout
    assert cluster.sh("hdfs getconf -confKey dfs.blocksize").stdout == f"{64 << 20}\n"


def test_nothing_is_privileged_and_ports_are_on_loopback(cluster):
    published = {}
    for service, container in cluster.testbed.containers().items():
        assert not container.attrs["HostConfig"]["Privileged"]
        published |= {
            (service, port): [at["HostIp"] for at in bound] for port, bound in container.ports.items() if bound
        }
    assert published == {("launcher", "22/tcp"): ["127.0.0.1"], ("namenode", "9870/tcp"): ["127.0.0.1"]}
    assert "0" not in cluster.sh("mpiexec id -u; id -u").stdout.split()


def test_keys_are_private_and_not_in_the_image(cluster):
    node = host(cluster, "node1")
    for path, owner in (("/keys/host", "root"), ("/keys/user", "root"), ("/home/mpi/.ssh/id_ed25519", "mpi")):
        assert (node.file(path).user, node.file(path).mode) == (owner, 0o600)
    search = ["--entrypoint=find", "mpiloc-testbed", "/keys", "/home", "/root", "/etc/ssh", "-type", "f"]
    files = run("docker", "run", "--rm", "--network=none", *search).stdout.split()
    assert files
    assert not [name for name in files if "key" in name or "id_" in name]


def test_a_command_line_arrives_byte_for_byte(cluster):
    text = 'R&D run $5 $(shell touch injected) `id` "it\'s" \\ # größe %s'
    assert make("run", f"CMD=cat <<'END'\n{text}\nEND").stdout == text + "\n"
    assert not (CHECKOUT / "injected").exists()
    assert make("run", "CMD=wc -c", input=bytes(1_000_000)).stdout == "1000000\n"


def test_large_output_and_the_exit_status_come_back(cluster):
    command = "head -c 3145728 /dev/zero | tr '\\0' '\\377' | tee /dev/stderr; exit 7"
    done = run(CHECKOUT / ".venv/bin/python", "-m", "deploy", "run", f"--cmd={command}", cwd=CHECKOUT, status=7)
    assert done.stdout == done.stderr == "\udcff" * (3 << 20)
    assert "Error 7" in make("run", "CMD=exit 7", status=2).stderr


def test_ctrl_c_through_make_ends_every_rank(cluster):
    command = "CMD=mpiexec sh -c 'echo started; exec sleep 987'"
    with started(["make", "run", command], cwd=CHECKOUT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        while b"started" not in process.stdout.readline():
            assert process.poll() is None
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(20) != 0
    assert cluster.sh("mpiexec sh -c '! pgrep -x sleep'").stdout == ""


def test_ssh_logs_in_on_a_node(cluster):
    assert make("ssh", "NODE=3", input=b"echo $(hostname) $PWD ${SSH_CONNECTION##* }").stdout == "node3 /work 22\n"
    assert "There is no node9" in make("ssh", "NODE=9", status=2).stderr


def test_stage_and_get_keep_names_and_bytes(cluster, tmp_path):
    files = {"it's here $5": Random(1).randbytes(2_500_000), "sub/empty": b"", "_SUCCESS": b""}
    for name, data in files.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(data)
    dest = f"/{new_name()}/R&D run"
    make("stage", f"SRC={tmp_path}/in", f"DEST={dest}", "REPLICATION=2", "BLOCK=1MiB")
    assert [len(block["hosts"]) for block in cluster.blocks(f"hdfs://{dest}/it's here $5")] == [2, 2, 2]
    make("get", f"SRC={dest}", f"DEST={tmp_path}/out")
    assert {
        str(at.relative_to(tmp_path / "out")): at.read_bytes() for at in (tmp_path / "out").rglob("*") if at.is_file()
    } == files
    assert "No such file" in make("get", "SRC=/nothing", f"DEST={tmp_path}/x", status=2).stderr
    assert "multiple of 512" in make("stage", f"SRC={tmp_path}/in", "DEST=/x", "BLOCK=1000", status=2).stderr
    assert cluster.sh("find /shared -name '.scratch-*'").stdout == ""


def test_work_is_shared_and_belongs_to_the_hosts_user(cluster):
    folder = cluster.work / new_name()
    folder.mkdir()
    for version in ("first", "second"):
        (folder / "job.py").write_text(
            f"import pathlib; pathlib.Path(__file__).with_name('out').write_text('{version}')"
        )
        cluster.sh(f"mpiexec -n 1 python {folder.name}/job.py")
        assert ((folder / "out").read_text(), (folder / "out").stat().st_uid) == (version, os.getuid())
    assert cluster.sh(
        "python -c 'import mpiloc, _mpiloc_native as n; print(mpiloc.__file__, n.__file__[:9])'"
    ).stdout == ("/opt/mpiloc/app/mpiloc/__init__.py /opt/venv\n")


def test_up_sets_and_lifts_the_links_rate(cluster):
    make("up", "LINK=100mbit")
    assert {links.rate_of(node) for node in cluster.testbed.nodes().values()} == {"100mbit"}
    assert make("status").stdout.count("100mbit") == 8
    assert "Building" not in make("up").stderr
    assert {links.rate_of(node) for node in cluster.testbed.nodes().values()} == {""}
    assert "not a rate" in make("up", "LINK=fast; reboot", status=2).stderr


def test_the_packages_of_requirements_txt_are_on_every_node(cluster):
    requirements, program = cluster.work / "requirements.txt", "mpiexec python -c 'import tabulate'"
    try:
        requirements.write_bytes(b"\xef\xbb\xbf# ours\r\ntabulate\r\nnumpy\r\n")
        assert "Installing the packages" in make("up").stderr
        assert "Installing" not in make("up").stderr
        requirements.write_text("numpy<2")
        assert "conflict" in make("up", status=2).stderr
        assert cluster.sh(f"{program} && echo a b | tabulate -f plain").stdout == "a  b\n"
    finally:
        requirements.unlink()
        make("up")
    assert "No module named" in cluster.sh(program, status=None).stderr


def test_the_demo_spreads_a_small_file(cluster, tmp_path):
    (tmp_path / "my book.txt").write_bytes(b"the quick fox and the dog\r\n" * 10_000)
    done = make("demo", f"FILE={tmp_path}/my book.txt")
    assert "60,000 words, 5 of them distinct" in done.stdout
    assert "100mbit" in done.stdout
    assert all(node in done.stdout for node in NODES)


def test_sshd_outlives_its_datanode_and_the_hostfile_follows_the_nodes(cluster):
    execute(cluster.testbed.container("node2"), "pkill", "-KILL", "-u", "hdfs", "java")
    cluster.testbed.container("node5").stop()
    try:
        assert sorted(cluster.sh("mpiexec hostname").stdout.split()) == [node for node in NODES if node != "node5"]
        assert "DataNode down" in make("status").stdout
    finally:
        make("up")
    assert all(len(block["hosts"]) == 8 for block in cluster.blocks(cluster.stage(b"x", replication=8)))


@pytest.mark.timeout(600, func_only=True)
def test_data_survives_down_and_a_killed_namenode(cluster):
    url = cluster.stage(b"still here")
    identity = cluster.on("namenode", "grep clusterID /data/name/current/VERSION")
    cluster.testbed.container("namenode").kill()
    make("down")
    assert cluster.testbed.containers() == {}
    assert "run `make up`" in make("run", "CMD=true", status=2).stderr
    make("up", timeout=400)
    cluster.reconnect()
    assert len(cluster.blocks(cluster.stage(b"at once"))[0]["hosts"]) == 3
    assert cluster.cat(url) == b"still here"
    assert cluster.on("namenode", "grep clusterID /data/name/current/VERSION") == identity
