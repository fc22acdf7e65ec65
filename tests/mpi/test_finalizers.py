"""The program's finalizers never run on mpiloc's threads, where they could wait for a lock of the caller's."""

import sys

import pytest

from tests.support import PROGRAMS, mpiexec, run


def test_a_call_under_h5pys_lock_outlives_h5pys_garbage(tmp_path):
    program = """
import gc, h5py
from mpiloc.storage.hdfs.stalls import StallGuard
file = h5py.File("f.h5", "w")
gc.collect()
cycle = [file.create_group("group")]
cycle.append(cycle)
del cycle
with h5py._objects.phil:
    print(StallGuard([]).run("", lambda: len([[] for _ in range(50_000)])))
"""
    assert run(sys.executable, "-c", program, cwd=tmp_path, timeout=20).stdout == "50000\n"


def test_only_the_programs_thread_collects_garbage(tmp_path):
    program = """
import gc, sys, threading, time
from handles import COMM, MPI, RANK, UPDATE, opened
from mpiloc.storage import Location
opened(Location.parse(sys.argv[1]), UPDATE).Close()
threads = []
gc.callbacks.append(lambda *_: threads.append(threading.current_thread().name))
gc.set_threshold(5)
fh = opened(Location.parse(sys.argv[1]), UPDATE)
fh.Set_view(RANK, MPI.BYTE, MPI.BYTE.Create_resized(0, 2).Commit())
for _ in range(10):
    reads = [fh.Iread_at_all(0, bytearray(2000)), fh.Iread_shared(bytearray(1))]
    MPI.Request.Waitall([*reads, fh.Iwrite(bytes(5000))])
COMM.Barrier()
before = len(threads)
for _ in range(100):
    garbage = [[] for _ in range(200)]
    time.sleep(0.001)
assert len(threads) > before, "an open file keeps the collector from running"
fh.Close()
time.sleep(0.1)
# Nobody waits for a thread that is ending, which has no name any more.
waited_for = {name for name in threads if not name.startswith("Dummy")}
assert (waited_for, gc.get_threshold()[0], gc.isenabled()) == ({"MainThread"}, 5, True), waited_for
"""
    run(*mpiexec(2), "-c", program, tmp_path / "f", env={"PYTHONPATH": str(PROGRAMS)}, timeout=60)


def test_garbage_is_collected_beside_a_call_that_never_returns():
    program = """
import threading, weakref
from mpiloc.runtime.threads import MOST_UNCOLLECTED, in_thread
class Cycle:
    def __init__(self):
        self.itself = self
in_thread(threading.Event().wait)
first = weakref.ref(Cycle())
for _ in range(MOST_UNCOLLECTED + 1000):
    Cycle()
in_thread(int).result()
assert first() is None
"""
    run(sys.executable, "-c", program, timeout=20)


@pytest.mark.parametrize("threads", [1, 2], ids=["kept for the next job", "closed"])
def test_a_thread_that_collects_a_querys_garbage_at_exit_does_not_abort_the_program(tmp_path, threads):
    program = """
import atexit, gc, sys, threading, time
from pathlib import Path
is_ending = threading.Event()
# These run last. In the sleep the other thread takes the GIL, and it keeps it until a finalizer lets go.
atexit.register(time.sleep, 0.02)
atexit.register(is_ending.set)
from mpiloc.sql.instances import Limits, borrowed
threading.Thread(target=lambda: is_ending.wait() and gc.collect(), daemon=True).start()
with borrowed(Limits(int(sys.argv[1]), 1 << 27, Path.cwd())) as instance:
    gc.disable()
    cycle = [instance]
    cycle.append(cycle)
ballast = [[] for _ in range(1_000_000)]
del cycle, instance
"""
    assert run(sys.executable, "-c", program, threads, cwd=tmp_path, timeout=60).stderr == ""
