"""Connections to a rank's ports that never say a word, as from a port scanner, cost a write nothing."""

import resource
import socket
import subprocess
from contextlib import ExitStack, closing

import pytest

from mpiloc.comm.gate import Gate, connect_to_gate
from mpiloc.kernels.store import LocalStore, RemoteStore
from tests.support import mpiexec, started

CONNECTIONS = 1100
# Rank 0 names the port of one of its listeners, and waits for a line before it goes on. So does a rank that is slow.
PROGRAM = """
import resource, socket, sys, warnings
from mpi4py import MPI
from mpiloc import File
from mpiloc.comm.group import Group
from mpiloc.storage import Location

warnings.simplefilter("error")
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
create_server, allgather_ints, ports = socket.create_server, Group.allgather_ints, []

def noting_port(*arguments, **options):
    listener = create_server(*arguments, **options)
    ports.append(listener.getsockname()[1])
    return listener

def after_a_pause(group, *numbers):
    if group.rank == 0 and len(ports) == int(sys.argv[1]):
        print(ports[-1], flush=True)
        ports.append(input())
    return allgather_ints(group, *numbers)

socket.create_server, Group.allgather_ints = noting_port, after_a_pause
Group.allgather = lambda group, value: after_a_pause(group, 0) and group.broadcast(group.gather(value))
fh = File._open_with_connector(MPI.COMM_WORLD, Location.parse("f"), MPI.MODE_WRONLY | MPI.MODE_CREATE, MPI.INFO_NULL)
fh.Write_ordered(b"rank %d;" % fh.group_rank)
fh.Close()
"""


@pytest.fixture
def many_descriptors():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * CONNECTIONS), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.parametrize("listener", [1, 2], ids=["store", "liveness"])
def test_a_write_finishes_beside_idle_connections(tmp_path, many_descriptors, listener):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = ["timeout", 40, *mpiexec(3), "-c", PROGRAM, listener]
    with started(command, cwd=tmp_path, **pipes) as job, ExitStack() as held:
        port = int(job.stdout.readline())
        for _ in range(CONNECTIONS):
            held.enter_context(socket.create_connection(("127.0.0.1", port), 10))
        _, messages = job.communicate(b"go on\n", 30)
    assert (job.returncode, messages) == (0, b"")
    assert (tmp_path / "f").read_bytes() == b"rank 0;rank 1;rank 2;"


@pytest.fixture
def crowded_out(monkeypatch):
    """The first connection is followed by idle ones before it can send its token, until the listener drops it."""
    create_connection = socket.create_connection
    with ExitStack() as held:

        def connect_before_a_crowd(address, timeout):
            monkeypatch.undo()
            line = create_connection(address, timeout)
            for _ in range(100):
                held.enter_context(create_connection(address, timeout))
            assert line.recv(1) == b""
            return line

        monkeypatch.setattr(socket, "create_connection", connect_before_a_crowd)
        yield


def test_a_writer_that_is_crowded_out_connects_again(crowded_out):
    with closing(LocalStore()) as local:
        with closing(RemoteStore("127.0.0.1", local.serve("127.0.0.1", "token"), "token", "the store")) as remote:
            remote.put(0, memoryview(b"data"))
        assert local.get(0, 4).data == b"data"


def test_a_watcher_that_is_crowded_out_connects_again(crowded_out):
    with (
        closing(Gate("127.0.0.1")) as gate,
        connect_to_gate("127.0.0.1", gate.port, gate.token) as line,
        gate.admitted() as far_end,
    ):
        far_end.sendall(b"!")
        assert line.recv(1) == b"!"


def test_a_wrong_token_is_not_admitted():
    with closing(Gate("127.0.0.1")) as gate, pytest.raises(ConnectionError, match="does not admit"):
        connect_to_gate("127.0.0.1", gate.port, gate.token ^ 1)
