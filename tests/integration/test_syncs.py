"""Synced files on HDFS, after their writers have been killed."""

import shlex

import numpy as np
import pytest

from tests.integration.cluster import new_name

STEPS = "programs/synced_steps.py"


def after(steps):
    return bytes([steps]) + b"".join(bytes([step]) * 10_000 for step in range(steps))


def test_an_hdf5_time_series_is_killed_and_goes_on(cluster):
    name = new_name()
    cluster.sh(f"h5pcc -shlib programs/pmpi/time_series.c -o {name}")
    launch = f"mpiloc exec -n 4 ./{name} hdfs:/series/{name}/f"
    assert cluster.sh(f"{launch} 20 kill", status=None).stdout.startswith("found 0 steps\n")
    assert cluster.sh(f"{launch} 3").stdout == "found 20 steps\n"
    cluster.sh(f"hdfs dfs -get /series/{name}/f {name}.h5 && h5dump -d series -o {name}.bin -b LE {name}.h5")
    expected = np.add.outer(1_000_000 * np.arange(23), np.arange(80_000))
    assert np.array_equal(np.fromfile(cluster.work / f"{name}.bin", "<i4"), expected.ravel())
    assert cluster.names_in(f"hdfs:///series/{name}") == ["f"]


@pytest.mark.parametrize("ending", ["SIGTERM", "abort"])
def test_commands_and_jobs_read_what_was_synced(cluster, ending):
    folder = f"hdfs:///killed/{new_name()}"
    cluster.sh(f"mpiexec -n 2 python {STEPS} {folder}/f 3 {ending}", status=None)
    assert cluster.sh(f"mpiloc cat '{folder}/*'").stdout.encode() == after(3)
    assert cluster.sh(f"mpiloc ls {folder}/f").stdout.split()[4] == str(len(after(3)))
    if ending == "abort":
        assert cluster.wordcount(folder, "-n 2")[0] == {after(3): 1}
        cluster.sh(f"mpiloc copy {folder} {folder}-copy -n 2")
        assert cluster.cat(f"{folder}-copy/f") == after(3)


def test_only_a_files_readers_read_its_journal_and_ordinary_users_recover_it(cluster):
    top = f"/users/{new_name()}"
    url = f"hdfs://{top}/f"
    cluster.sh(f"hdfs dfs -mkdir -p {top} && hdfs dfs -setfacl -m user:ann:rwx,default:user:bob:r-x,other::r-x {top}")
    prepare = f"""
import mpiloc
from mpiloc.storage import Location
mpiloc.open({url!r}, "wb").close()
Location.parse({url!r}).fs.set_permission("{top}/f", 0o640)
"""
    cluster.sh(f"HADOOP_USER_NAME=ann python -c {shlex.quote(prepare)}")
    # On this host, so that it is known to be dead at once.
    cluster.sh(f"HADOOP_USER_NAME=ann python {STEPS} {url} 2 SIGKILL; true")
    synced = bytes([2]) + bytes(5000) + b"\1" * 5000
    assert cluster.sh(f"HADOOP_USER_NAME=bob mpiloc cat {url}").stdout.encode() == synced
    for path in (url, f"'hdfs://{top}/.f.synced-*/*'"):
        assert "ermission denied" in cluster.sh(f"HADOOP_USER_NAME=eve hdfs dfs -cat {path}", status=1).stderr
    cluster.sh(f"HADOOP_USER_NAME=ann mpiloc recover hdfs://{top}")
    assert cluster.sh(f"HADOOP_USER_NAME=bob hdfs dfs -cat {url}").stdout.encode() == synced
    assert cluster.names_in(f"hdfs://{top}") == ["f"]
