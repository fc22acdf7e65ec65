"""A small testbed with Kerberos, block tokens, SASL and short-circuit reads, and with Slurm."""

import base64
import hashlib
import json
import re
import shlex
import time
from array import array
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from deploy import links
from tests.integration.cluster import make, new_name, own_testbed
from tests.integration.test_locality import MIB, few_words
from tests.support import CHECKOUT, IN_A_TERMINAL, checkpoint_after, wait_until

TEXT = few_words(48 * MIB)
AS_GUEST = "KRB5CCNAME=/shared/guest.ticket"
# Like an interactive shell, it ends at once on the tasks that have no terminal.
SRUN_SHELL = f"python {shlex.join(IN_A_TERMINAL)} srun -N 3 -n 3 {{}} --pty bash -c 'test -t 0 || exit 0; {{}}'"


@pytest.fixture(scope="module")
def secure():
    with own_testbed("test-secure", "NODES=3", "SECURE=1", "SLURM=1") as cluster:
        cluster.sh(f"{AS_GUEST} kinit -kt ~/guest.keytab guest && mpicc programs/pmpi/checkpoint.c -o checkpoint")
        yield cluster


@pytest.fixture(scope="module")
def text(secure):
    return secure.stage(TEXT, block="4MiB", replication=1)


@pytest.fixture(scope="module", autouse=True)
def late_reader(secure, text):
    """It opens the file now, and reads it when the tokens have expired, which is after a minute."""
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(secure.sh, f"mpiexec -n 1 python programs/late_reader.py {text} gate", timeout=900)
        wait_until(lambda: reading.done() or (secure.work / "gate.reached").exists(), 60)
        yield reading, time.monotonic() + 65
        (secure.work / "gate.go").touch()


def on_the_network(secure, action):
    before = links.bytes_received(secure.testbed)
    return action(), links.bytes_received(secure.testbed) - before


def test_the_job_user_has_no_privilege(secure):
    assert "Permission denied" in secure.sh("ssh node1 ls /data /kerberos /etc/hadoop.keytab", status=None).stderr
    assert "Superuser privilege" in secure.sh("hdfs dfsadmin -safemode enter", status=None).stderr
    assert secure.sh("ssh node1 id -Gn").stdout == "mpi\n"


def test_a_ticket_is_forwarded_to_the_namenode_if_it_may_be(secure):
    for flag, is_forwarded in (("-f", True), ("-F", False)):
        login = f"export KRB5CCNAME=/tmp/{new_name()}; kinit {flag} -kt ~/guest.keytab guest"
        trace = secure.sh(f"{login}; KRB5_TRACE=/dev/stdout mpiloc ls hdfs:///").stdout
        assert ("-> krbtgt/MPILOC.TEST@MPILOC.TEST with session key" in trace) == is_forwarded, trace


def test_doctor_says_how_replicas_are_read(secure):
    assert "ok   local replicas are read by short circuit" in secure.sh("mpiloc doctor").stdout


def test_word_count_is_local_by_short_circuit(secure, text):
    """On a busy machine a rank may fall behind, and stealing its work would use the network."""
    (counts, report, messages), received = on_the_network(secure, lambda: secure.wordcount(text, "--no-steal"))
    assert (counts, "warning" in messages) == (Counter(TEXT.split()), False)
    assert received < 0.01 * len(TEXT)
    assert (report["short_circuit_bytes"], report["direct_bytes"], report["datanode_bytes"]) == (len(TEXT), 0, 0)
    assert "48.0 MiB by short circuit" in messages


def test_remote_blocks_come_through_datanodes(secure, text):
    counts, report, _ = secure.wordcount(text, "--placement blind")
    assert counts == Counter(TEXT.split())
    assert report["datanode_bytes"] == report["remote_bytes"] > 0


COLLECTIVE_WRITE = """
import sys, mpiloc, numpy
from mpi4py import MPI
hints, first = MPI.Info.Create({"hdfs_replication": "1", "hdfs_blocksize": str(4 << 20)}), MPI.COMM_WORLD.rank << 21
file = mpiloc.File.Open(MPI.COMM_WORLD, sys.argv[1], MPI.MODE_WRONLY | MPI.MODE_CREATE, hints)
file.Write_at_all(8 * first, numpy.arange(first, first + (1 << 21)))
file.Close()
"""


def test_a_collective_write_and_its_reading_from_c_stay_on_the_nodes(secure):
    url, numbers = f"hdfs:///{new_name()}", array("q", range(3 << 21))
    secure.sh("mpicc programs/pmpi/own_splits.c $(mpiloc config --cflags --libs) -o own_splits")
    for command, output in ((f"python -c {shlex.quote(COLLECTIVE_WRITE)}", ""), ("./own_splits", f"{sum(numbers)}\n")):
        done, received = on_the_network(secure, partial(secure.sh, f"mpiexec {command} {url}"))
        assert (done.stdout, done.stderr) == (output, "")
        assert received < 0.01 * 8 * len(numbers)
    assert secure.sh(f"python programs/cat.py {url} | md5sum").stdout.split()[0] == hashlib.md5(numbers).hexdigest()


def test_a_c_program_restarts_from_its_checkpoint(secure):
    url = f"hdfs:///{new_name()}"
    assert secure.sh(f"for n in 3 2; do mpiloc exec -n $n ./checkpoint {url} 5; done").stdout == "step 5\nstep 10\n"
    assert secure.cat(url) == checkpoint_after(10)


@pytest.mark.parametrize("fault", ["chmod 700 /run/hdfs", "mv /run/hdfs/dn.9866 /run/hdfs/gone"])
def test_a_refusal_falls_back_to_the_datanode(secure, text, fault):
    secure.on("node2", fault)
    try:
        counts, report, messages = secure.wordcount(text, "--no-steal")
    finally:
        secure.on("node2", "chmod 755 /run/hdfs; mv /run/hdfs/gone /run/hdfs/dn.9866 2>/dev/null || true")
    assert (counts, report["remote_bytes"], report["datanode_bytes"]) == (Counter(TEXT.split()), 0, len(TEXT) // 3)
    assert messages.count("node2 has no short-circuit reads") == 1


def test_a_second_user_is_denied_by_every_way_of_reading(secure):
    url = secure.stage(b"a secret " * 100)
    secure.sh(f"hdfs dfs -chmod 600 {url}")
    python = "mpiexec python -c"
    for command in (
        f"mpiloc wordcount {url} -o guests",
        f"mpiloc wordcount {url} -o guests --no-direct",
        f"mpiloc copy {url} guests",
        f"mpiloc locate {url}",
        f"mpiloc exec ./checkpoint {url} 1",
        f"""{python} 'import mpiloc; print(mpiloc.open("{url}").read())'""",
        f"""{python} 'import mpiloc; from mpi4py import MPI; mpiloc.File.Open(MPI.COMM_WORLD, "{url}")'""",
        f"hdfs dfs -cat {url}",
    ):
        done = secure.sh(f"{AS_GUEST} {command}", status=None)
        assert ("secret" in done.stdout, "Permission denied" in done.stderr) == (False, True), command
    secure.sh(f"mpiexec -n 1 python programs/borrowed_block.py save {url}")
    refusals = secure.sh(f"{AS_GUEST} mpiexec -n 1 python programs/borrowed_block.py try {url}").stdout.splitlines()
    assert refusals == ["direct: denied", "no token: denied", "another file's token: denied", "WebHDFS: denied"]


@pytest.mark.parametrize(
    ("host", "spoil"), [("node3", "kdestroy"), ("node1", "kinit -l 1s -kt ~/mpi.keytab mpi; sleep 2")], ids=str
)
def test_a_missing_or_expired_ticket_gets_one_line(secure, text, host, spoil):
    ticket = f"KRB5CCNAME=/tmp/{new_name()}"
    secure.sh(
        f"export {ticket}; mpiexec kinit -kt ~/mpi.keytab mpi && ssh {host} {shlex.quote(f'export {ticket}; {spoil}')}"
    )
    (line,) = secure.sh(f"{ticket} mpiloc wordcount {text} -o hdfs:///no-ticket", status=1).stderr.splitlines()
    assert re.fullmatch(f"mpiloc: {host} has no valid Kerberos ticket .*: run kinit there", line)
    assert (
        f"{host} has no valid Kerberos" in secure.sh(f"{ticket} mpiloc exec ./checkpoint {text} 1", status=None).stderr
    )
    assert "no-ticket" not in " ".join(secure.names_in("hdfs:///"))


def test_no_token_is_stored_or_logged(secure, text):
    java = "java -Dhadoop.log.level=ERROR -cp '/etc/hadoop:/opt/hadoop/web:/opt/hadoop/lib/*'"
    secure.sh(f"{java} FlushingClient hdfs:///in/open 100 1000")
    done = secure.sh(f"mpiexec -n 1 python programs/logged_job.py {text} hdfs:///in/open", status=None)
    assert "delegation=..." in done.stderr
    assert set(re.findall(r"hadoop\.auth=(.)", done.stderr)) - {";"} == {"."}
    stored = b"".join(path.read_bytes() for path in secure.work.glob("logged/**/*") if path.is_file())
    assert list(secure.work.glob("logged/kept/*/*.state"))
    # Every token ends in its kind, which Base64 spells in one of three ways.
    for kind in (b"HDFS_BLOCK_TOKEN", b"WEBHDFS delegation"):
        for spelling in (kind, *(base64.urlsafe_b64encode(kind[skip:])[:16] for skip in range(3))):
            assert spelling not in stored + done.stderr.encode() + done.stdout.encode()


def test_rm_follows_the_namenodes_trash(secure):
    url = secure.stage(b"kept")
    secure.sh("cp -r /etc/hadoop no-trash && sed -i /fs.trash/d no-trash/security.xml")
    secure.sh(f"sed -i s,/etc/hadoop/,, no-trash/*-site.xml && HADOOP_CONF_DIR=no-trash mpiloc rm {url}")
    assert secure.cat(url.replace("hdfs://", "hdfs:///user/mpi/.Trash/Current")) == b"kept"


def test_without_the_extra_a_job_runs_and_names_it(secure):
    url = secure.stage(b"a b a")
    secure.sh("mkdir -p hidden && echo 'raise ImportError' >hidden/gssapi.py")
    assert "mpiloc[kerberos]" in secure.sh(f"PYTHONPATH=/work/hidden mpiloc wordcount {url} -o {url}.out").stderr
    assert secure.counts(f"{url}.out") == {b"a": 2, b"b": 1}


def submit_script_of(page, ours, secure):
    """`ours` has the testbed's word for each of the script's own."""
    (script,) = re.findall(r"^#!/bin/bash\n#SBATCH.*?(?=^```)", (CHECKOUT / page).read_text(), re.M | re.S)
    for theirs, here in {"~/mpiloc-venv": "/opt/venv", **ours}.items():
        assert theirs in script
        script = script.replace(theirs, here)
    (secure.work / "job.sh").write_text(script)
    secure.sh("sbatch --wait --nodes=3 --ntasks-per-node=2 --output=job.log job.sh || { cat job.log; false; }")


def test_the_recipe_for_training_under_slurm(secure):
    numbers = np.random.default_rng(1).normal(size=60_000)
    pq.write_table(pa.table({"x": numbers, "label": 2 * numbers + 1}), secure.work / "samples", row_group_size=5000)
    ours = {"train.py": "/opt/mpiloc/examples/train.py", "/lustre/samples": "/work/samples"}
    submit_script_of("docs/recipes.md", ours, secure)
    assert np.load(secure.work / "weights.npy") == pytest.approx([2, 1], abs=0.01)
    assert int(secure.on("node1", "du -sk /scratch/mpi | cut -f1")) > 100


def test_the_manuals_script_under_slurm(secure, text):
    submit_script_of("docs/clusters.md", {"/etc/hadoop/conf": "/etc/hadoop", "hdfs:///corpus": text}, secure)
    assert secure.counts("hdfs:///counts") == Counter(TEXT.split())
    assert re.search(r"\(100.0%\).*of 6 ranks", (secure.work / "job.log").read_text(), re.S)


@pytest.mark.parametrize(
    "launch",
    [
        "srun -N 1 -n 1 bash -c 'mpiloc wordcount {} -n 3'",
        SRUN_SHELL.format("--mpi=none", "mpiloc wordcount {} -n 3"),
        SRUN_SHELL.format("", "srun --overlap -n 3 mpiloc wordcount {} -n 3"),
        "salloc -N 3 -n 3 mpiloc wordcount {} -n 3",
        "srun -N 3 -n 3 mpiloc wordcount {}",
    ],
)
def test_other_ways_to_start_under_slurm(secure, launch):
    url = secure.stage(b"a b a")
    secure.sh("unset HYDRA_HOST_FILE; " + launch.format(f"{url} -o {url}.out --report slurm.json"))
    assert secure.counts(f"{url}.out") == {b"a": 2, b"b": 1}
    assert len(json.loads((secure.work / "slurm.json").read_text())["ranks"]) == 3


def test_expired_tokens_are_renewed(secure, late_reader):
    reading, expiry = late_reader
    time.sleep(max(0, expiry - time.monotonic()))
    (secure.work / "gate.go").touch()
    done = reading.result()
    assert (json.loads(done.stdout), done.stderr) == (
        {"renewals": 4, "short_circuit": 16 * MIB, "remote": 32 * MIB},
        "",
    )


def test_the_demo_runs_and_security_stays_until_it_is_turned_off(secure, text, tmp_path):
    (tmp_path / "book").write_bytes(few_words(100_000))
    assert "by short circuit" in make("demo", f"FILE={tmp_path}/book").stderr
    assert "NameNode's page" in make("up", "SECURE=0").stderr
    secure.reconnect()
    counts, report, _ = secure.wordcount(text)
    assert (counts, report["direct_bytes"]) == (Counter(TEXT.split()), len(TEXT))
