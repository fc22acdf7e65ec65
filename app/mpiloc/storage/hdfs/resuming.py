"""Writing that outlasts a DataNode.

The client mends a pipeline that breaks, but gives up on a block whose pipeline is set up with a dead DataNode, and the
NameNode offers that one until it has missed it. So the latest bytes stay on local disk, to be sent again through
the `relay`. Where that cannot serve, they are sent until the NameNode has missed the DataNode.

A new file is simply written again. An old one, or one that has outgrown the copy, is resumed from the length that the
NameNode's lease recovery arrives at.
"""

import errno
import math
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import suppress

from mpiloc.errors import MpilocWarning
from mpiloc.runtime.timeouts import Timeout
from mpiloc.sizes import MIB
from mpiloc.storage.hdfs.client import Client
from mpiloc.storage.hdfs.failures import NameNodeUnreachable, RemoteError
from mpiloc.storage.hdfs.relay import Relay
from mpiloc.storage.hdfs.writer import HdfsWriter
from mpiloc.storage.protocol import Reread

COPY_BYTES = 256 * MIB
# Hadoop's default.
HEARTBEAT_SECONDS = 3
LONGEST_PAUSE_SECONDS = 10
# A server's own refusal may have nothing to do with a dead DataNode, and is not waited out.
MOST_REFUSALS = 6


class ResumingWriter:
    """With `open_new` it writes a new file, and else at the end of one. `reread` takes offsets in a new file."""

    def __init__(
        self,
        client: Client,
        relay: Relay,
        path: str,
        scratch: str | None = None,
        open_new: Callable[[str], HdfsWriter] | None = None,
        reread: Reread | None = None,
    ) -> None:
        self._path = path
        self._client = client
        self._open_new = open_new
        self._relay = relay
        self._scratch = scratch
        self._use(open_new(path) if open_new else client.open_at_end(path))
        # Where the copy starts in the file, and the file's time, which stays as it is while the file is open.
        self._start = self._modified = 0
        if not open_new:
            entry = client.stat(path)
            self._start = entry.size
            self._modified = entry.modified
        self._size = 0
        self._reread = reread
        self._copy = None if reread else tempfile.SpooledTemporaryFile(MIB, dir=scratch)  # noqa: SIM115
        self._failure: OSError | None = None
        self._is_closed = False
        self._copy_bytes = COPY_BYTES

    def keep_whole(self, length: int) -> None:
        """Keep all of a file of up to this length, so that it can always be written again from its start."""
        self._copy_bytes = length

    def write(self, data: bytes | memoryview) -> None:
        rest = memoryview(data).cast("B") if len(data) else memoryview(b"")
        while rest:
            if self._size == self._copy_bytes:
                self._begin_new_copy()
            # A piece at a time, so that it is still in cache when it is sent.
            piece = rest[: min(4 * MIB, self._copy_bytes - self._size)]
            self._keep(piece)
            self._retrying(lambda: self._writer.write(piece), repeat=False)  # noqa: B023
            rest = rest[len(piece) :]

    def sync(self) -> None:
        self._retrying(lambda: self._writer.sync())

    def finish(self) -> None:
        self._retrying(lambda: self._writer.close())

    def close(self) -> None:
        """Free the local copy. From then on nothing is sent again, by any thread."""
        self._is_closed = True
        self._drop_copy()

    def _drop_copy(self) -> None:
        copy = self._copy
        self._copy = None
        if copy:
            with suppress(OSError):
                copy.close()

    def _use(self, writer: HdfsWriter) -> None:
        self._writer = self._relay.around(writer, self._path, self._scratch)

    def _keep(self, piece: memoryview) -> None:
        self._size += len(piece)
        try:
            if self._copy:
                self._copy.write(piece)
        except OSError:
            # A full local disk costs only the second chance.
            self._drop_copy()

    def _begin_new_copy(self) -> None:
        # An erasure-coded file cannot be synced, and a single replica cannot be recovered.
        if self._client.stat(self._path).replication > 1:
            self.sync()
        self._open_new = None
        self._start += self._size
        self._modified = self._client.stat(self._path).modified
        self._size = 0
        if self._copy:
            self._copy.seek(0)

    def _retrying(self, action: Callable[[], None], *, repeat: bool = True) -> None:
        """If the action fails for a DataNode's sake, send the copy again, and then perhaps repeat the action."""
        if self._failure:
            raise self._failure
        failures: list[OSError] = []
        deadline = math.inf
        while True:
            try:
                if failures:
                    self._send_again()
                return action() if repeat or not failures else None
            except OSError as error:
                failures.append(error)
                deadline = min(deadline, time.monotonic() + Timeout.RESEND.seconds)
                if not self._is_worth_resending(failures) or time.monotonic() > deadline:
                    self._give_up(error)
                    raise
                self._relay.note_failure()
                if len(failures) == MOST_REFUSALS and self._relay.obstacle:
                    problem = f"a write waits until the NameNode misses a dead DataNode ({self._relay.obstacle})"
                    warnings.warn(problem, MpilocWarning, 2)
                time.sleep(min(LONGEST_PAUSE_SECONDS, (len(failures) - 1) / 2))

    def _is_worth_resending(self, failures: list[OSError]) -> bool:
        refusals = sum(isinstance(error, RemoteError) for error in failures)
        has_bytes = bool(self._copy or self._reread) and not self._is_closed
        return _is_from_datanode(failures[-1]) and has_bytes and refusals < MOST_REFUSALS

    def _give_up(self, error: OSError) -> None:
        self._failure = error
        if not self._open_new and _is_from_datanode(error):
            # Or the file would stay locked until its lease ran out.
            with suppress(OSError):
                self._check_file_is_ours()
                self._client.recover_lease(self._path, wait=False)

    def _send_again(self) -> None:
        path = self._path
        sent = 0
        if self._open_new:
            self._client.remove(path)
            self._use(self._open_new(path))
            if self._is_closed:
                # The caller has given the file up during the pause, and may have removed it already.
                self._client.remove(path)
                raise OSError(errno.ECANCELED, "The write was given up", path)
        else:
            sent = self._reopen_at_end(path) - self._start
            if not 0 <= sent <= self._size:
                raise OSError(errno.ESTALE, "After a DataNode's failure the file has a length it should not", path)
        for offset in range(sent, self._size, MIB):
            self._writer.write(self._read_back(offset, min(MIB, self._size - offset)))

    def _read_back(self, offset: int, length: int) -> bytes | memoryview:
        if self._reread:
            return self._reread(self._start + offset, length)
        assert self._copy is not None
        self._copy.seek(offset)
        return self._copy.read(length)

    def _reopen_at_end(self, path: str) -> int:
        # The DataNode with the latest heartbeat leads the recovery, and that must not be the dead one.
        time.sleep(HEARTBEAT_SECONDS)
        self._check_file_is_ours()
        if not self._client.recover_lease(path, wait=True):
            raise OSError(errno.ETIMEDOUT, "After a DataNode's failure the NameNode cannot close the file", path)
        self._use(self._client.open_at_end(path, new_lease=True))
        entry = self._client.stat(path)
        self._modified = entry.modified
        return entry.size

    def _check_file_is_ours(self) -> None:
        path = self._path
        file_id = self._writer.file_id
        is_ours = (
            self._relay.web.file_id(path) == file_id if file_id else self._client.stat(path).modified == self._modified
        )
        if not is_ours:
            raise OSError(errno.EBUSY, "Another program has changed the file meanwhile", path)


def _is_from_datanode(error: OSError) -> bool:
    return error.errno in (errno.EIO, errno.EHOSTUNREACH) and not isinstance(error, NameNodeUnreachable)
