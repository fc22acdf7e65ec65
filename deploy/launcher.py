"""The ssh connection to the launcher, and the commands that go over it."""

import io
import os
import select
import shlex
import shutil
import sys
import threading
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import BinaryIO, Self

import paramiko
from fabric import Config, Connection

from deploy.testbed import Testbed, execute

INTERRUPTED = 130


class Launcher:
    """The host from which jobs start. `prelude` runs before each command, and all the nodes see `shared`."""

    def __init__(self, connection: Connection, prelude: str, shared: str) -> None:
        self.connection = connection
        self.shared = shared
        self._prelude = prelude

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def run(self, command: str, *, stdout: BinaryIO | None = None, stderr: BinaryIO | None = None) -> int:
        """Run a command line in the work directory, pass its output on byte for byte, and give its exit status."""
        on_terminal = stderr is None and sys.stderr.isatty() and (stdout is not None or sys.stdout.isatty())
        terminal = f"TTY_COMPATIBLE=1 TERM=xterm-256color COLUMNS={shutil.get_terminal_size().columns}"
        # sshd makes the shell the head of a process group, which is how Ctrl-C finds all that it has started.
        marker = f"/tmp/run-{uuid.uuid4().hex}"
        # With no terminal, sshd sends no signal when the connection is lost; its session's process just ends.
        watch = f"kill -0 $PPID || exit; while kill -0 $PPID; do sleep 1; done; rm -f {marker}; kill -TERM 0"
        script = (
            f"echo $$ >{marker}; ({watch}) </dev/null >/dev/null 2>&1 & "
            f'trap "kill $! 2>/dev/null; rm -f {marker}" EXIT; {self._prelude}; '
            f"{terminal if on_terminal else ''} bash -c -- {shlex.quote(command)}"
        )
        with self._sharing_work(), self.connection.create_session() as channel:
            channel.exec_command(os.fsencode(script))
            if stdout is None:
                threading.Thread(target=_forward_input, args=[channel], daemon=True).start()
            else:
                channel.shutdown_write()
            signals = iter(("INT", "TERM"))
            interrupted = False
            while True:
                try:
                    status = _relay(channel, stdout or sys.stdout.buffer, stderr or sys.stderr.buffer)
                    return INTERRUPTED if interrupted else status
                except (KeyboardInterrupt, BrokenPipeError) as error:
                    interrupted = True
                    kill = f"kill -{next(signals, 'KILL')} -- -$(cat {marker})"
                    self.connection.run(kill, hide=True, warn=True, in_stream=False)
                    if isinstance(error, BrokenPipeError):
                        return INTERRUPTED

    def check(self, *words: object) -> str:
        """Run a command of these very words, and give its output. Its messages are shown, and its failure exits."""
        output = io.BytesIO()
        if status := self.run(shlex.join(map(str, words)), stdout=output):
            sys.exit(status)
        return output.getvalue().decode(errors="replace")

    @contextmanager
    def scratch(self) -> Iterator[str]:
        """A new directory that all the nodes see."""
        path = f"{self.shared}/.scratch-{uuid.uuid4().hex}"
        self.connection.sftp().mkdir(path)
        try:
            yield path
        finally:
            self.connection.run(shlex.join(["rm", "-rf", path]), hide=True, warn=True, in_stream=False)

    def _sharing_work(self) -> AbstractContextManager[None]:
        return nullcontext()


class TestbedLauncher(Launcher):
    __test__ = False

    def __init__(self, testbed: Testbed) -> None:
        self._container = testbed.container("launcher")
        # The keys stay in their volume and in this process; nothing is written on the host.
        host_key, _, user_key = execute(self._container, "cat", "/keys/host.pub", "/keys/user").partition("\n")
        self._host_key = host_key
        self._user_key = paramiko.Ed25519Key.from_private_key(io.StringIO(user_key))
        connection = self._connect("127.0.0.1", testbed.published_port("launcher", 22))
        super().__init__(connection, "write-hostfile; cd /work", "/shared")

    def log_in(self, node: str) -> int:
        with self._sharing_work(), self._connect(node, 22, gateway=self.connection) as connection:
            if sys.stdin.isatty():
                return int(connection.shell().exited)
            # A shell on a terminal would never see the end of piped input.
            return int(connection.run("bash --login", warn=True, echo_stdin=False).exited)

    @contextmanager
    def _sharing_work(self) -> Iterator[None]:
        execute(self._container, "share-work")
        try:
            yield
        finally:
            execute(self._container, "share-work")

    def _connect(self, host: str, port: int, gateway: Connection | None = None) -> Connection:
        connection = Connection(
            host,
            "mpi",
            port,
            # The user's own ssh settings and keys are for other hosts.
            Config(lazy=True),
            gateway=gateway,
            connect_timeout=15,
            connect_kwargs={"pkey": self._user_key, "allow_agent": False, "look_for_keys": False},
        )
        name = host if port == 22 else f"[{host}]:{port}"
        known = paramiko.hostkeys.HostKeyEntry.from_line(f"{name} {self._host_key}")
        assert known is not None
        connection.client.get_host_keys().add(name, known.key.get_name(), known.key)
        connection.client.set_missing_host_key_policy(paramiko.RejectPolicy())
        open_or_exit(connection, host if gateway else "the launcher", "run `make up`")
        return connection


def open_or_exit(connection: Connection, name: str, fix: str) -> None:
    try:
        connection.open()
    except (OSError, paramiko.SSHException) as error:
        sys.exit(f"ssh does not reach {name} ({error}): {fix}.")


def _forward_input(channel: paramiko.Channel) -> None:
    with suppress(OSError, EOFError):
        while data := os.read(sys.stdin.fileno(), 1 << 16):
            channel.sendall(data)
    with suppress(OSError, EOFError):
        channel.shutdown_write()


def _relay(channel: paramiko.Channel, stdout: BinaryIO, stderr: BinaryIO) -> int:
    """Fabric's own runner decodes the output, and keeps all of it in memory."""
    streams = ((channel.recv_ready, channel.recv, stdout), (channel.recv_stderr_ready, channel.recv_stderr, stderr))
    while True:
        ended = channel.eof_received or channel.closed
        for ready, receive, sink in streams:
            while ready():
                sink.write(receive(1 << 20))
                sink.flush()
        if ended:
            return channel.recv_exit_status()
        select.select([channel], [], [], 1)
