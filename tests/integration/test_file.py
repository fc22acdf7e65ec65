import hashlib
import shlex
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings

from tests.integration.cluster import new_name
from tests.strategies import FILE_PROGRAMS

EXAMPLES = "/opt/mpiloc/examples"
DIGEST = """
import hashlib, sys, mpiloc
from mpi4py import MPI
fh = mpiloc.File.Open(MPI.COMM_WORLD, sys.argv[1])
buffer = bytearray(fh.Get_size())
fh.Read_all(buffer)
print(hashlib.sha256(buffer).hexdigest(), fh.Get_locality(0, 1)[0] is not None)
fh.Close()
"""


@pytest.mark.parametrize(("ranks", "examples"), [(1, 12), (2, 12), (5, 6), (8, 4)])
def test_random_programs_match_mpi_file_on_a_local_file(cluster, ranks, examples):
    name = new_name()
    paths = f"hdfs:///differential/{name}/f /shared/{name}"
    with cluster.serving(f"mpiloc exec -n {ranks} programs/file_differential.py {paths}") as ask:

        @settings(max_examples=examples)
        @given(FILE_PROGRAMS)
        def check(program):
            assert (ask(program), ask(program | {"through_c": True, "seed": program["seed"] + 1})) == ([], [])

        check()
    cluster.sh(f"hdfs dfs -cat /differential/{name}/f | cmp - /shared/{name}")


def test_java_reads_the_tiled_array_and_fsck_finds_it_healthy(cluster):
    for _ in range(2):
        assert "8 tiles" in cluster.sh(f"mpiexec python {EXAMPLES}/tiled_array.py hdfs:///arrays/grid").stdout
    expected = pa.array(range(960 * 720)).cast(pa.float64()).buffers()[1]
    assert cluster.sh("hdfs dfs -cat /arrays/grid | sha256sum").stdout[:64] == hashlib.sha256(expected).hexdigest()
    assert "is HEALTHY" in cluster.sh("hdfs fsck /arrays").stdout


def test_listing_1_prints_what_the_namenode_knows(cluster):
    url = cluster.stage(bytes(3_500_000), replication=2)
    lines = cluster.sh(f"mpiexec -n 2 python {EXAMPLES}/listing1.py {url}").stdout.splitlines()
    blocks = cluster.blocks(url)
    assert len(blocks) == 4
    assert lines == ["block size 1048576, replication 2"] + [
        f"BLOCK:{index} stored in the node :: {host}" for index, block in enumerate(blocks) for host in block["hosts"]
    ]


def test_the_parquet_scan_takes_each_row_group_once(cluster):
    file = pa.BufferOutputStream()
    pq.write_table(pa.table({"fare": range(400_000)}), file, row_group_size=10_000)
    url = cluster.stage(file.getvalue(), block="128KiB")
    done = cluster.sh(f"mpiexec python {EXAMPLES}/parquet_scan.py {url} fare")
    assert done.stdout == f"sum of fare over 40 row groups: {sum(range(400_000))}\n"


def test_erasure_coded_files_read_rightly_with_no_locality(cluster):
    data = Random(1).randbytes(7_000_000)
    (cluster.work / "striped").write_bytes(data)
    cluster.sh(
        "hdfs ec -enablePolicy -policy RS-3-2-1024k && hdfs dfs -mkdir -p /striped && "
        "hdfs ec -setPolicy -path /striped -policy RS-3-2-1024k && hdfs dfs -put -f striped /striped/f"
    )
    done = cluster.sh(f"mpiexec -n 1 python -c {shlex.quote(DIGEST)} hdfs:///striped/f")
    assert done.stdout == f"{hashlib.sha256(data).hexdigest()} False\n"
    # Parts that end inside a stripe, read back by both clients.
    cluster.sh("mpiloc copy striped hdfs:///striped/joined --block-size 1536KiB")
    assert cluster.sh(f"mpiexec -n 1 python -c {shlex.quote(DIGEST)} hdfs:///striped/joined").stdout == done.stdout
    cluster.sh("hdfs dfs -cat /striped/joined | cmp - striped")
    assert "8 tiles" in cluster.sh(f"mpiexec python {EXAMPLES}/tiled_array.py hdfs:///striped/grid").stdout


def test_a_missing_block_is_an_error_that_names_it(cluster):
    url = cluster.stage(bytes(3_000_000), replication=1)
    cluster.on(cluster.blocks(url)[1]["hosts"][0], f"rm {cluster.replica_file(url, 1)}")
    done = cluster.sh(f"mpiexec -n 3 python -c {shlex.quote(DIGEST)} {url}", status=None, timeout=30)
    assert f"{url}: Cannot read block 1 (bytes 1048576 to 2097152" in done.stderr
    cluster.sh(f"hdfs dfs -rm {url}")


def test_hdfs_permissions_hold_for_direct_reads_and_for_replacing(cluster):
    url = cluster.stage(b"secret")
    cluster.sh(f"hdfs dfs -chmod 600 {url} && hdfs dfs -chmod 777 /in")
    for command in (f"python -c {shlex.quote(DIGEST)} {url}", f"python {EXAMPLES}/tiled_array.py {url}"):
        assert "Permission denied" in cluster.sh(f"HADOOP_USER_NAME=eve mpiexec {command}", status=None).stderr
    cluster.sh(f"mpiexec -n 2 python {EXAMPLES}/tiled_array.py {url}")
    assert cluster.sh(f"hdfs dfs -stat %a {url}").stdout == "600\n"
