import shlex

from tests.histories import check_histories
from tests.integration.cluster import make, new_name

MODES = """
import sys
from mpi4py import MPI
import mpiloc
from mpiloc.apps.copy import copy_in_parallel
from mpiloc.storage import Location
from mpiloc.storage.listing import walk
top = sys.argv[1]
mpiloc.Job().run(mpiloc.Result.of(["row"]), mpiloc.tsv(f"{top}/new/out"))
mpiloc.open(f"{top}/opened", "wb").close()
mpiloc.File.Open(MPI.COMM_WORLD, f"{top}/file", MPI.MODE_WRONLY | MPI.MODE_CREATE).Close()
copy_in_parallel(f"{top}/new", f"{top}/copy")
print(sorted((entry.is_directory, oct(entry.permission)) for entry in walk(Location.parse(top))))
"""


def test_random_histories(cluster):
    address = cluster.on("namenode", "hostname -i").strip()
    origins = ["hdfs://", "hdfs://NameNode:8020", f"hdfs://{address}:8020", "hdfs:///.reserved/raw"]
    with cluster.serving("env MPILOC_LOCK_TIMEOUT=1 python programs/writers.py") as ask:
        wanted = {"done", "killed", "some days stay", "an ACL stays"}
        check_histories(ask, [f"{origin}/histories" for origin in origins], 3, 12, wanted)


def test_the_sites_umask_applies(cluster):
    name, umask = new_name(), "<property><name>fs.permissions.umask-mode</name><value>077</value></property>"
    cluster.sh(f"cp -r /etc/hadoop {name} && sed -i 's|<configuration>|&{umask}|' {name}/core-site.xml")
    done = cluster.sh(f"HADOOP_CONF_DIR=/work/{name} python -c {shlex.quote(MODES)} hdfs:///{name}")
    assert done.stdout == f"{[(False, '0o600')] * 6 + [(True, '0o700')] * 4}\n"


def test_get_mixes_no_outputs(cluster, tmp_path):
    cluster.sh(f"mpiloc teragen 1 -n 1 -o hdfs:///{(name := new_name())}")
    for part in ("part-00000", "part-00001"):
        (tmp_path / part).write_text("old")
    assert "another job's output (part-00001)" in make("get", f"SRC=/{name}", f"DEST={tmp_path}", status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old", "old"]
    (tmp_path / "part-00001").rename(tmp_path / "notes")
    make("get", f"SRC=/{name}", f"DEST={tmp_path}")
    assert {at.name: at.stat().st_size for at in tmp_path.iterdir()} == {"_SUCCESS": 0, "part-00000": 100, "notes": 3}


def test_stage_refuses_a_latin_1_name_in_one_line(cluster, tmp_path):
    (tmp_path / "caf\udce9").touch()
    message, _ = make("stage", f"SRC={tmp_path}", "DEST=/latin", status=2).stderr.splitlines()
    assert message.startswith("HDFS takes only names in UTF-8")
