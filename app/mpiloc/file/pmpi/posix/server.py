"""A rank's file server. src/posix/server.c starts it at the first `hdfs:` name, with its socket as standard input.

It takes one request at a time, and ends when the program has ended and all its files are published.
"""

import os
import resource
import select
import socket
import struct
import sys
import time
import warnings
from contextlib import closing, suppress

from mpiloc.file.pmpi.posix.calls import Calls, Reply, Request
from mpiloc.file.pmpi.posix.errors import Caller, error_number, needs_no_cause
from mpiloc.file.pmpi.posix.open_files import OpenFiles

# So often it looks for files that were closed without a request, as by a kill.
POLL_SECONDS = 0.05
# With no file open it ends after so long, and the next request starts another.
IDLE_SECONDS = 60
# The same, once the program's first process has ended.
ORPHANED_SECONDS = 0.5

_REQUEST_BYTES = 20_000
_NUMBERS = struct.Struct("2q")
_REPLY = struct.Struct("9q")
_CREDENTIALS = struct.Struct("3i")
# These are frequent, and tell nothing of other files.
_LOCAL_CALLS = ("read", "flags")


class Server:
    def __init__(self, listener: socket.socket, name: str, program: int) -> None:
        self._listener = listener
        self._program = program
        self._files = OpenFiles(name)
        self._calls = Calls(self._files)
        # Those whose requests have yet to come.
        self._connections: dict[int, socket.socket] = {}

    def run(self) -> None:
        waiting = select.poll()
        waiting.register(self._listener, select.POLLIN)
        last_busy = time.monotonic()
        while True:
            events = waiting.poll(1000 * (POLL_SECONDS if self._files else ORPHANED_SECONDS))
            for descriptor, _ in events:
                if descriptor in self._connections:
                    waiting.unregister(descriptor)
                    with closing(self._connections.pop(descriptor)) as connection:
                        self._serve(connection)
                else:
                    connection = self._listener.accept()[0]
                    self._connections[connection.fileno()] = connection
                    waiting.register(connection, select.POLLIN)
            if not events:
                self._files.publish_closed()
            if events or self._files or self._connections:
                last_busy = time.monotonic()
            elif time.monotonic() - last_busy > (IDLE_SECONDS if _lives(self._program) else ORPHANED_SECONDS):
                return

    def _serve(self, connection: socket.socket) -> None:
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        process, user, _ = _CREDENTIALS.unpack(peer)
        if user != os.geteuid():
            return
        # The caller may have been killed.
        with suppress(ConnectionError):
            message, received, _, _ = socket.recv_fds(connection, _REQUEST_BYTES, 1)
            if not message:
                return
            with closing(Caller(process, received[0] if received else None)) as caller:
                error, reply = self._answer(message, caller)
            descriptors = [] if reply.descriptor is None else [reply.descriptor]
            try:
                numbers = struct.pack(f"{1 + len(reply.numbers)}q", error, *reply.numbers)
                socket.send_fds(connection, [numbers.ljust(_REPLY.size, b"\0")], descriptors)
            finally:
                for descriptor in descriptors:
                    os.close(descriptor)

    def _answer(self, message: bytes, caller: Caller) -> tuple[int, Reply]:
        call, *texts, _ = map(os.fsdecode, message[_NUMBERS.size :].split(b"\0"))
        request = Request(caller, _NUMBERS.unpack_from(message), *texts)
        with warnings.catch_warnings():
            warnings.showwarning = lambda warning, *_, **__: caller.say(f"warning: {warning}")
            if call not in _LOCAL_CALLS:
                self._files.publish_closed()
            try:
                return 0, getattr(self._calls, call)(request) or Reply()
            except Exception as error:
                is_plain = needs_no_cause(error)
                return error_number(error) if is_plain else caller.report(error), Reply()


def _lives(process: int) -> bool:
    try:
        os.kill(process, 0)
    except OSError:
        return False
    return True


def main(name: str, session: str) -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    # Whoever waits for the end of one of the program's pipes must not wait for this process.
    os.closerange(3, most_files)
    listener = socket.socket(fileno=os.dup(0))
    nothing = os.open(os.devnull, os.O_RDWR)
    for standard in range(3):
        os.dup2(nothing, standard)
    # Each open file takes up to four of them here.
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # The program's umask is read at each call, and must not close the local copies to their own user.
    os.umask(0o022)
    Server(listener, name, int(session.partition("-")[0])).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
