"""Runs a shell command over a stream of text. One thread serves all three pipes, so that a full one blocks no other."""

import fcntl
import os
import re
import selectors
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from itertools import chain

from mpi4py import MPI

import mpiloc
from mpiloc.errors import CommandError, MpilocError
from mpiloc.formats.delimited import CHUNK_BYTES, Delimiter, RecordTooLong, whole_records
from mpiloc.sizes import KIB, format_size

PIPE_BYTES = 256 * KIB
LAST_LINES = 5

_COUNTER = re.compile(r"reporter:counter:([^,]*),([^,]*),\s*([-+]?\d{1,18})\s*")
# With these, a command that uses MPI would try to join this job.
_OF_THE_LAUNCHER = ("PMI_", "PMIX_", "OMPI_COMM_", "HYDI_")


def piped(
    command: str, pieces: Iterator[bytes | memoryview], role: str, longest: int, variables: Mapping[str, str]
) -> Iterator[memoryview]:
    """Give runs of the whole lines that the command makes of the pieces. With no piece, it is not started.

    Raise CommandError if it fails, and MpilocError for a line that is too long.
    """
    if (first := next(pieces, None)) is None:
        return
    with closing(_Process(command, chain([first], pieces), variables)) as process:
        try:
            for _, lines in whole_records(process.read_into, 0, sys.maxsize, Delimiter.of(b"\n"), longest, CHUNK_BYTES):
                yield lines
        except RecordTooLong:
            raise MpilocError(
                f"{role} wrote a line of more than {format_size(longest)}; raise the limit with --max-record"
            ) from None
        if status := process.wait():
            ending = f"ended with status {status}" if status > 0 else f"was killed ({signal.strsignal(-status)})"
            words = f", after it wrote: {' | '.join(process.last_words)}" if process.last_words else ""
            raise CommandError(f"{role}, `{command}`, {ending}{words}", status if status > 0 else 128 - status)


class _Process:
    def __init__(self, command: str, pieces: Iterator[bytes | memoryview], variables: Mapping[str, str]) -> None:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_OF_THE_LAUNCHER)}
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        # A launcher ends a rank's whole process group. A lone rank must end a pipeline by itself.
        self._has_own_group = MPI.COMM_WORLD.size == 1
        self._child = child = subprocess.Popen(  # type: ignore[call-overload]
            command,
            0,
            shell=True,
            env=inherited | dict(variables),
            process_group=0 if self._has_own_group else None,
            **pipes,
        )
        assert child.stdin and child.stdout and child.stderr
        self._input = child.stdin
        self._output = child.stdout
        self._errors = child.stderr
        self._pieces = pieces
        self._unsent = memoryview(b"")
        self._unfinished_line = b""
        self.last_words = deque[str](maxlen=LAST_LINES)
        self._selector = selectors.DefaultSelector()
        for end in (self._input, self._output, self._errors):
            os.set_blocking(end.fileno(), False)
            self._selector.register(end, selectors.EVENT_WRITE if end is self._input else selectors.EVENT_READ)
        # Only Linux has it, and only up to a user's quota.
        with suppress(AttributeError, PermissionError):
            for end in (self._input, self._output):
                fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, PIPE_BYTES)

    def read_into(self, buffer: memoryview) -> int:
        """Give 0 when all three pipes are closed, or the command has failed and left them to a child."""
        count = 0
        while not count and self._selector.get_map():
            if not (events := self._selector.select(1)) and self._child.poll():
                break
            for key, _ in events:
                if key.fileobj is self._output:
                    is_open = bool(count := os.readv(key.fd, [buffer]))
                else:
                    is_open = self._feed() if key.fileobj is self._input else self._listen()
                if not is_open:
                    self._selector.unregister(key.fileobj)
                    key.fileobj.close()  # type: ignore[union-attr]
        return count

    def wait(self) -> int:
        return int(self._child.wait())

    def close(self) -> None:
        self._selector.close()
        with self._child, suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL) if self._has_own_group else self._child.kill()

    def _feed(self) -> bool:
        if not self._unsent:
            if (piece := next(self._pieces, None)) is None:
                return False
            self._unsent = memoryview(piece)
        try:
            self._unsent = self._unsent[os.write(self._input.fileno(), self._unsent) :]
        except BrokenPipeError:
            # Like `head`, it wants no more. Its status will tell whether that is a failure.
            return False
        return True

    def _listen(self) -> bool:
        data = os.read(self._errors.fileno(), 64 * KIB)
        *lines, self._unfinished_line = (self._unfinished_line + data).split(b"\n")
        if self._unfinished_line and (not data or len(self._unfinished_line) > 64 * KIB):
            lines = [*lines, self._unfinished_line]
            self._unfinished_line = b""
        for line in (line.decode(errors="replace") for line in lines):
            if counter := _COUNTER.fullmatch(line):
                mpiloc.count(f"{counter[1].strip()}.{counter[2].strip()}", int(counter[3]))
            elif not line.startswith("reporter:status:"):
                sys.stderr.write(line + "\n")
                self.last_words.extend([line.strip()[-300:]] if line.strip() else [])
        return bool(data)
