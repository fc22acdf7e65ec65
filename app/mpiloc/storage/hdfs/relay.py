"""Writing past a dead DataNode that the NameNode still offers, which by Hadoop's defaults it does for over ten minutes.

hdfs-native cannot ask for a pipeline without that node. The Java client can, and each DataNode runs one for WebHDFS.
So after a failure the bytes are relayed through a DataNode that answers.
"""

import errno
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mpiloc.runtime.timeouts import Timeout
from mpiloc.sizes import MIB
from mpiloc.storage.hdfs.config import HadoopConfig
from mpiloc.storage.hdfs.failures import NameNodeUnreachable
from mpiloc.storage.hdfs.web import WebHdfs
from mpiloc.storage.hdfs.writer import HdfsWriter

# As long as the Java client avoids a DataNode.
RELAY_SECONDS = 600
UPLOAD_BYTES = 256 * MIB


class Relay:
    """Knows whether this process has lately met a failed DataNode."""

    def __init__(self, web: WebHdfs, config: HadoopConfig) -> None:
        self.web = web
        self._config = config
        self._wanted_until = 0.0
        # Why the last file could not be relayed.
        self.obstacle = ""

    def note_failure(self) -> None:
        self._wanted_until = time.monotonic() + RELAY_SECONDS

    def around(self, writer: HdfsWriter, path: str, scratch: str | None) -> "HdfsWriter | RelayWriter":
        """Give what is to write a file that has just been opened."""
        return RelayWriter(self, writer, path, scratch) if time.monotonic() < self._wanted_until else writer

    def takes(self, path: str) -> bool:
        try:
            status = self.web.status(path)
            # An erasure-coded file is written without a pipeline, and outlasts as many nodes as it has parity.
            if status.get("ecBit"):
                self.obstacle = "the file is erasure-coded"
            elif not self.web.uses_https and (status.get("encBit") or self._protects_transfers()):
                self.obstacle = "WebHDFS has no HTTPS, and would send protected data in the clear"
            else:
                self.web.find_datanode(path)
                self.obstacle = ""
        except NameNodeUnreachable:
            raise
        except ConnectionError as error:
            self.obstacle = str(error.strerror)
        return not self.obstacle

    def _protects_transfers(self) -> bool:
        protection = self._config.get("dfs.data.transfer.protection").lower()
        return "privacy" in protection or "integrity" in protection or self.web.server_defaults()["encryptDataTransfer"]


class RelayWriter:
    """Gathers bytes on local disk, and appends them at each `sync` and `close`. If it cannot relay, `direct` writes."""

    def __init__(self, relay: Relay, direct: HdfsWriter, path: str, scratch: str | None) -> None:
        self._relay = relay
        self._direct = direct
        self._path = path
        self._pending = tempfile.SpooledTemporaryFile(MIB, dir=scratch)  # noqa: SIM115
        self._is_relayed: bool | None = None
        self._size = 0
        self._upload_path = path
        # Known once the file is relayed. Its time then changes with each upload, and no longer tells it from another.
        self.file_id: int | None = None

    def write(self, data: bytes | memoryview) -> None:
        if self._is_relayed is None:
            self._choose()
        if not self._is_relayed:
            self._direct.write(data)
            return
        self._pending.write(data)
        if self._pending.tell() >= UPLOAD_BYTES:
            self._upload()

    def sync(self) -> None:
        if self._is_relayed:
            self._upload()
        else:
            self._direct.sync()

    def close(self) -> None:
        if self._is_relayed:
            self._upload()
        else:
            self._direct.close()
        with suppress(OSError):
            self._pending.close()

    def _choose(self) -> None:
        self._is_relayed = self._relay.takes(self._path)
        if self._is_relayed:
            status = self._relay.web.status(self._path)
            self.file_id = status["fileId"]
            self._size = status["length"]
            self._upload_path = self._path_by_id(status)
            self._direct.close()

    def _path_by_id(self, status: dict[str, Any]) -> str:
        """A DataNode may take up a request long after it was given up, when the path has come to name another file."""
        by_id = f"/.reserved/.inodes/{self.file_id}"
        # A Router has no such paths, or those of another NameNode.
        with suppress(OSError):
            if self._relay.web.status(by_id) == status:
                return by_id
        return self._path

    def _upload(self) -> None:
        length = self._pending.tell()
        if not length:
            return
        self._check_unchanged()
        try:
            # A frozen DataNode in its pipeline holds the Java client for over a minute.
            self._relay.web.append(self._upload_path, self._pieces(), length, Timeout.RECOVERY.seconds)
        except OSError as error:
            if error.filename:
                error.filename = error.filename.removesuffix(self._upload_path) + self._path
            raise
        self._size += length
        self._check_unchanged()
        self._pending.seek(0)
        self._pending.truncate()

    def _pieces(self) -> Iterator[bytes]:
        """No byte goes out before the DataNode holds the lease, so that a request which was given up adds none."""
        deadline = time.monotonic() + Timeout.RECOVERY.seconds
        pause = 0.01
        while not self._relay.web.located_blocks(self._path, length=1)["isUnderConstruction"]:
            if time.monotonic() > deadline:
                raise ConnectionError(
                    errno.EHOSTUNREACH, "The DataNode that was to relay a write does not open the file"
                )
            time.sleep(pause := min(1, 2 * pause))
        self._pending.seek(0)
        while piece := self._pending.read(MIB):
            yield piece

    def _check_unchanged(self) -> None:
        """Between two uploads the file has no lease."""
        status = self._relay.web.status(self._path)
        if (status["fileId"], status["length"]) != (self.file_id, self._size):
            raise OSError(errno.EBUSY, "Another program has changed the file meanwhile", self._path)
