import re
import sys

import pytest

from tests.support import CHECKOUT, mpiexec, run


def test_other_paths_are_the_librarys_own_with_no_locality(tmp_path):
    program = """
import sys, mpiloc
from mpi4py import MPI
fh = mpiloc.File.Open(MPI.COMM_WORLD, sys.argv[1], MPI.MODE_RDWR | MPI.MODE_CREATE)
fh.Write_ordered(b"12345")
fh.Sync(); MPI.COMM_WORLD.Barrier()
assert MPI.File.Get_size(fh) == 10 and fh.Get_blocksize() < 0 and fh.Get_locality(0, 10) == (None, 0)
assert [(split.offset, split.length) for split in fh.Get_splits()] == [(5 * fh.group_rank, 5)]
fh.Close()
"""
    run(*mpiexec(2), "-c", program, f"file://{tmp_path}/f")
    assert (tmp_path / "f").read_bytes() == b"1234512345"


@pytest.mark.parametrize("ending", ["1 / 0", "sys.exit(0)", "MPI.Finalize()"])
def test_a_rank_that_leaves_a_written_file_open_ends_the_job(ending, tmp_path):
    (tmp_path / "f").write_bytes(b"old")
    program = f"""
import sys
from mpi4py import MPI
from mpiloc import File
from mpiloc.storage import Location
info = MPI.Info.Create({{"hdfs_blocksize": "512"}})
fh = File._open_with_connector(MPI.COMM_WORLD, Location.parse(sys.argv[1]), MPI.MODE_WRONLY, info)
fh.Write_ordered(b"x" * 2000)
if fh.group_rank == 1:
    {ending}
fh.Close()
"""
    done = run(*mpiexec(3), "-c", program, tmp_path / "f", status=None, timeout=30)
    assert "rank 1 has ended without closing" in done.stderr
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("f", b"old")]


def test_a_buffer_above_2_gib(tmp_path):
    size = (2 << 30) + 4096
    with (tmp_path / "f").open("wb") as file:
        file.seek(size - 3)
        file.write(b"end")
    program = f"""
import sys, numpy
from mpi4py import MPI
from mpiloc import File
from mpiloc.storage import Location
fh = File._open_with_connector(MPI.COMM_WORLD, Location.parse(sys.argv[1]), MPI.MODE_RDONLY, MPI.INFO_NULL)
buffer, status = numpy.empty({size + 8}, "u1"), MPI.Status()
fh.Iread(buffer).Wait(status)
print(status.Get_count(), buffer[{size - 4}:{size}].tobytes())
fh.Close()
"""
    assert run(*mpiexec(1), "-c", program, tmp_path / "f").stdout == f"{size} b'\\x00end'\n"


def test_every_method_is_ours_and_in_the_manual():
    program = """
from mpi4py import MPI
from mpiloc.file.api.hdfs_file import HdfsFile
for name in dir(MPI.File):
    if name[0].isupper():
        print(name, hasattr(HdfsFile, name))
"""
    owners = dict(line.split(" ") for line in run(sys.executable, "-c", program).stdout.splitlines())
    assert [name for name, is_ours in owners.items() if is_ours != "True"] == ["Create_errhandler", "Delete", "Open"]
    pages = CHECKOUT / "docs/file-api.md", CHECKOUT / "docs/api.md"
    assert set(owners) <= set(re.findall(r"`(\w+)[`(]", "".join(page.read_text() for page in pages)))


def test_the_tiled_array_example_on_a_local_file(tmp_path):
    assert "came back unchanged" in run(*mpiexec(2), CHECKOUT / "examples/tiled_array.py", tmp_path / "f").stdout
