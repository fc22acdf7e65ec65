"""Unmodified programs on HDFS, built with the testbed's own compilers."""

import re
import shlex

import numpy as np
import pytest

from tests.integration.cluster import new_name
from tests.support import checkpoint_after

WITH_HEADER = "$(mpiloc config --cflags --libs)"


@pytest.fixture(scope="module", autouse=True)
def programs(cluster):
    cluster.sh(
        "mkdir -p bin && cd bin && at=../programs/pmpi && "
        "for name in careless_close checkpoint every_call own_process short_calls; do "
        "mpicc $at/$name.c -o $name -lm || exit; done && "
        f"mpicc $at/splits.c {WITH_HEADER} -o splits && "
        f"mpicc /opt/mpiloc/examples/listing1.c {WITH_HEADER} -o listing1 && "
        "mpif90 $at/checkpoint.F90 -o f90 && mpif90 -DF08 $at/checkpoint.F90 $(mpiloc config --libs) -o f08 && "
        "h5pcc -shlib $at/parallel_hdf5.c -o parallel_hdf5"
    )


@pytest.mark.parametrize("ranks", [1, 2, 5, 8])
def test_every_call_gives_what_the_library_gives_on_a_local_file(cluster, ranks):
    name = new_name()
    ours, theirs = (
        cluster.sh(f"mpiloc exec -n {ranks} bin/every_call {folder}/{name}") for folder in ("hdfs:/calls", "/shared")
    )
    assert (ours.stdout, ours.stderr) == (theirs.stdout, "")
    assert ours.stdout.count("error 1 1") == 6 * ranks
    cluster.sh(f"python programs/cat.py hdfs:///calls/{name} | cmp - /shared/{name}")


@pytest.mark.parametrize(("ranks", "seed"), [(1, 1), (2, 2)])
def test_runs_of_short_calls_see_what_they_see_on_a_local_file(cluster, ranks, seed):
    name = new_name()
    ours, theirs = (
        cluster.sh(f"mpiloc exec -n {ranks} bin/short_calls {folder}/{name} {seed}")
        for folder in ("hdfs:/calls", "/shared")
    )
    assert (ours.stdout, len(ours.stdout.split())) == (theirs.stdout, ranks)
    cluster.sh(f"python programs/cat.py hdfs:///calls/{name} | cmp - /shared/{name}")


def test_checkpoints_restart_on_other_ranks_and_in_other_languages(cluster):
    url = f"hdfs:///checkpoints/{new_name()}"
    launches = ["mpiloc exec bin/checkpoint", "mpiloc exec -n 3 bin/checkpoint", "mpiloc exec -n 4 bin/f90"]
    for step, launch in enumerate([*launches, "mpiexec -n 2 bin/f08"], 1):
        done = cluster.sh(f"{launch} {url} 10")
        assert (done.stdout, done.stderr) == (f"step {10 * step}\n", "")
    assert cluster.cat(url) == checkpoint_after(40)


def test_parallel_hdf5_is_right_by_its_own_tools(cluster):
    name = new_name()
    for path in (f"hdfs:/hdf5/{name}", f"/shared/{name}"):
        cluster.sh(
            f"mpiloc exec -n 4 bin/parallel_hdf5 {path} create && mpiloc exec -n 3 bin/parallel_hdf5 {path} update"
        )
    cluster.sh(f"hdfs dfs -get /hdf5/{name} && h5diff {name} /shared/{name}")
    for dataset in ("contiguous", "compressed"):
        cluster.sh(f"h5dump -d {dataset} -o values -b LE {name}")
        assert np.array_equal(np.fromfile(cluster.work / "values", "<i4"), 3 * np.arange(64 * 240))
    described = cluster.sh(f"h5dump --properties --onlyattr {name}").stdout
    assert "DEFLATE" in described
    assert re.findall(r"\(0\): (\d+)", described) == ["4", "3"] * 2


@pytest.mark.parametrize(("ending", "status"), [("close", 7), ("abort", 5), ("exit", 6), ("unclosed", 1)])
def test_the_process_stays_the_programs_own_and_only_a_close_publishes(cluster, ending, status):
    folder = f"hdfs:///endings/{new_name()}"
    done = cluster.sh(f"mpiloc exec -n 2 bin/own_process {folder}/f {ending}", status=status)
    assert done.stdout.splitlines()[0] == "unchanged, with Python"
    assert ("without closing" in done.stderr) == (ending in ("exit", "unclosed"))
    assert cluster.names_in(folder) == ["f"] * (ending == "close")


@pytest.mark.parametrize(("ending", "status"), [("0", 1), ("_exit", 1), ("7", 7)])
def test_a_close_that_fails_unseen_fails_the_program(cluster, ending, status):
    """No file can hold a byte at that offset."""
    done = cluster.sh(
        f"mpiloc exec -n 2 bin/careless_close hdfs:///endings/{new_name()} {1 << 62} {ending}", status=status
    )
    assert "MPI_File_close" in done.stderr


def test_listing_1_in_c_is_safe_on_blocks_that_lack_a_replica(cluster):
    """There are only eight nodes."""
    url = cluster.stage(bytes(1_500_000), replication=9)
    lines = cluster.sh(f"mpiexec -n 2 bin/listing1 {url}").stdout.splitlines()
    assert lines == ["block size 1048576, replication 9"] + [
        f"BLOCK:{index} {f'stored in the node :: {host}' if host else 'lacks a replica'}"
        for index, block in enumerate(cluster.blocks(url))
        for host in [*block["hosts"], *[""] * (9 - len(block["hosts"]))]
    ]
    cluster.sh(f"hdfs dfs -rm {url}")


def test_splits_from_c_are_local_whole_records(cluster):
    url = cluster.stage(bytes(7 + 1000 * 2000), replication=2, block="256KiB")
    rows = [line.split() for line in cluster.sh(f"mpiexec bin/splits {url} 1000 7").stdout.splitlines()]
    splits, blocks = (sorted(tuple(map(int, row[1:])) for row in rows if row[0] == kind) for kind in ("split", "block"))
    assert [at for offset, length, *_ in splits for at in range(offset, offset + length, 1000)] == [
        *range(7, 2_000_007, 1000)
    ]
    assert all(is_local for *_, is_local in splits)
    assert [block[:3] for block in blocks] == [(block["offset"], block["length"], 2) for block in cluster.blocks(url)]


def test_native_code_that_keeps_the_gil_can_wait_for_its_requests(cluster):
    url = f"hdfs:///gil/{new_name()}"
    program = f"""
import ctypes
from mpi4py import MPI
fh = MPI.File.Open(MPI.COMM_WORLD, {url!r}, MPI.MODE_WRONLY | MPI.MODE_CREATE)
request, ignored, data = ctypes.c_int(), ctypes.c_void_p(1), bytes(5_000_000)
ctypes.PyDLL(None).MPI_File_iwrite(ctypes.c_void_p(fh.handle), data, len(data), MPI.BYTE.handle, ctypes.byref(request))
ctypes.PyDLL(MPI.__file__).MPI_Wait(ctypes.byref(request), ignored)
print(fh.Get_size())
fh.Close()
"""
    assert cluster.sh(f"mpiloc exec -n 1 python -c {shlex.quote(program)}", timeout=30).stdout == "5000000\n"
