"""Files work without MPI_THREAD_MULTIPLE, which Open MPI 4's one-sided calls may forbid."""

from hypothesis import given, settings

from tests.strategies import FILE_PROGRAMS
from tests.support import PROGRAMS, mpiexec, resident, run

FUNNELED = {"MPI4PY_RC_THREAD_LEVEL": "funneled"}


def test_random_programs_match_the_mpi_library(tmp_path):
    command = [*mpiexec(2), PROGRAMS / "file_differential.py", tmp_path / "ours", tmp_path / "theirs"]
    with resident(command, env=FUNNELED) as ask:

        @settings(max_examples=25)
        @given(FILE_PROGRAMS)
        def check(program):
            assert ask(program) == []

        check()


def test_no_rank_waits_for_one_that_is_in_a_barrier(tmp_path):
    program = """
import sys
from handles import COMM, MPI, RANK, UPDATE, opened
from mpiloc.storage import Location
assert MPI.Query_thread() == MPI.THREAD_FUNNELED
fh = opened(Location.parse(sys.argv[1]), UPDATE)
found = bytearray(6)
if RANK:
    fh.Write_shared(b"shared")
    request = fh.Iread_at_all(12, found)
COMM.Barrier()
if not RANK:
    request = fh.Iread_at_all(12, found)
request.Wait()
assert found == b"stored", found
assert fh.Get_position_shared() == 12
fh.Close()
"""
    # The read lies past the writes, since MPI does not order it against those of another rank.
    (tmp_path / "f").write_bytes(bytes(12) + b"stored")
    run(*mpiexec(3), "-c", program, tmp_path / "f", env=FUNNELED | {"PYTHONPATH": str(PROGRAMS)}, timeout=30)
    assert (tmp_path / "f").read_bytes() == b"sharedsharedstored"


def test_a_job_says_what_it_needs(tmp_path):
    command = [*mpiexec(2), "-m", "mpiloc", "teragen", 1, "-o", tmp_path / "out"]
    assert "a job needs MPI_THREAD_MULTIPLE" in run(*command, env=FUNNELED, status=1, timeout=30).stderr
    assert not list(tmp_path.iterdir())
