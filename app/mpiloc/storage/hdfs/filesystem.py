"""HDFS as a FileSystem."""

import errno
import os
import posixpath
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

import hdfs_native

from mpiloc.errors import MpilocWarning
from mpiloc.storage.hdfs.config import HadoopConfig
from mpiloc.storage.hdfs.failures import translated
from mpiloc.storage.hdfs.reader import HdfsReader
from mpiloc.storage.hdfs.remote import DataNodeStream
from mpiloc.storage.hdfs.stalls import calling
from mpiloc.storage.hdfs.web import WebHdfs
from mpiloc.storage.hdfs.writer import HdfsWriter
from mpiloc.storage.hosts import HostNames
from mpiloc.storage.protocol import Block, BlockId, Entry, Reader, StoredFile, Writer

if TYPE_CHECKING:
    from hdfs_native._internal import RawFileWriter

LOCATIONS_SECONDS = 5


class Hdfs:
    def __init__(self, origin: str) -> None:
        config = HadoopConfig()
        self._origin = origin
        self._authority = origin.removeprefix("hdfs://") or config.default_authority()
        self._namenodes = config.namenodes(self._authority)
        self._settings = config.client_settings()
        self._folders = config.replica_folders()
        self._web = WebHdfs(config.web_urls(self._authority), origin)
        # An encryption zone is a directory, so one answer serves all its files.
        self._is_encrypted = cache(self._web.is_encrypted)
        self._web_answers = True
        self._last_opened: tuple[StoredFile | None, float, hdfs_native.FileReader | None] = None, 0, None

    @cached_property
    def _client(self) -> hdfs_native.Client:
        # One thread a core in every rank would oversubscribe a node many times.
        os.environ.setdefault("TOKIO_WORKER_THREADS", "1")
        return hdfs_native.Client(f"hdfs://{self._authority}", self._settings)

    @contextmanager
    def _asking(self, path: str, peer: str = "") -> Iterator[None]:
        with calling(self._namenodes), translated(self._origin + path, peer or f"the NameNode at {self._authority}"):
            yield

    def _writer(self, path: str, file: "RawFileWriter") -> HdfsWriter:
        return HdfsWriter(file, partial(self._asking, path, "the DataNodes"))

    def state(self) -> dict[str, Any]:
        """The active NameNode's own account of itself and of its DataNodes."""
        self.stat("/")
        return self._web.namenode_info()

    def stat(self, path: str) -> Entry:
        with self._asking(path):
            return _entry(self._client.get_file_info(path))

    def listdir(self, path: str) -> list[Entry]:
        with self._asking(path):
            return [_entry(status) for status in self._client.list_status(path)]

    def locate(self, entry: Entry, hosts: HostNames | None) -> StoredFile:
        file = StoredFile(self._origin + entry.path, entry.size, entry.block_size, entry.replication)
        if entry.is_directory:
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), file.url)
        if hosts is not None and self._web_answers:
            try:
                return self._with_blocks(file, entry.path, hosts)
            except ConnectionError as error:
                self._web_answers = False
                warnings.warn(f"{error.strerror}. Block locations are unknown, so no read is local", MpilocWarning, 2)
        return file

    def _with_blocks(self, file: StoredFile, path: str, hosts: HostNames) -> StoredFile:
        located = self._web.located_blocks(path)
        entries = located["locatedBlocks"]
        # Erasure coding's block groups have negative ids, and no host holds a whole one.
        if any(entry["block"]["blockId"] < 0 for entry in entries):
            return file
        blocks = [Block(entry["startOffset"], entry["block"]["numBytes"], _hosts(entry, hosts)) for entry in entries]
        ids = [_block_id(entry["block"]) for entry in entries]
        size, unfinished = located["fileLength"], 0
        if located["isUnderConstruction"] and not located["isLastBlockComplete"] and located["lastLocatedBlock"]:
            last = located["lastLocatedBlock"]
            unfinished = self._web.bytes_after(path, last["startOffset"])
            size = last["startOffset"] + unfinished
            blocks = [block for block in blocks if block.offset < last["startOffset"]]
            if unfinished:
                blocks.append(Block(last["startOffset"], unfinished, _hosts(last, hosts)))
        in_clear = bool(self._folders) and not self._is_encrypted(posixpath.dirname(path))
        return replace(file, size=size, blocks=blocks, block_ids=ids if in_clear else None, unfinished=unfinished)

    def open(self, file: StoredFile, *, host: str, direct: bool = True) -> Reader:
        path = file.url.removeprefix(self._origin)

        def connect() -> hdfs_native.FileReader:
            # The answer lists all the file's blocks, so one serves many splits. Renewing it lets dead nodes drop out.
            known, expiry, reader = self._last_opened
            if reader is None or known is not file or time.monotonic() > expiry:
                with self._asking(path):
                    reader = self._client.read(path)
                self._last_opened = file, time.monotonic() + LOCATIONS_SECONDS, reader
            return reader

        stream = DataNodeStream(file, connect)
        return HdfsReader(file, host, self._folders if direct else (), stream, partial(self._web.read, path))

    @contextmanager
    def create(
        self, path: str, *, replication: int | None = None, block_size: int | None = None, permission: int | None = None
    ) -> Iterator[Writer]:
        options = hdfs_native.WriteOptions(block_size, replication, permission, create_parent=False)
        with self._asking(path):
            # The bare writer, since its wrapper would commit a half-written file when it is collected.
            writer = self._writer(path, self._client.inner.create(path, options))
        try:
            yield writer
            writer.close()
        except BaseException:
            with suppress(OSError):
                self.remove(path)
            raise

    @contextmanager
    def append(self, path: str) -> Iterator[Writer]:
        with self._asking(path):
            writer = self._writer(path, self._client.inner.append(path))
        # Closed after an error too, or the file would stay locked until its lease ran out.
        with closing(writer):
            yield writer

    def check_access(self, path: str, *, write: bool) -> None:
        if write:
            with suppress(ConnectionError):
                self._web.check_writable(path)
        else:
            with self._asking(path):
                self._client.read(path)

    def concat(self, target: str, sources: Sequence[str]) -> None:
        if not sources:
            return
        if self._can_concat(posixpath.dirname(target)):
            self._web.concat(target, sources)
            return
        with self.append(target) as writer:
            for source in sources:
                with self._asking(source):
                    for packet in self._client.read(source):
                        writer.write(packet)
                self.remove(source)

    def _can_concat(self, directory: str) -> bool:
        """The request separates its paths by commas, and each encrypted file has a key of its own."""
        try:
            return "," not in directory and self._web_answers and not self._is_encrypted(directory)
        except ConnectionError:
            return False

    def makedirs(self, path: str) -> None:
        with self._asking(path):
            self._client.mkdirs(path, create_parent=True)

    def rename(self, source: str, target: str, *, replace: bool = False) -> None:
        with self._asking(target):
            self._client.rename(source, target, overwrite=replace)

    def remove(self, path: str) -> None:
        with self._asking(path):
            self._client.delete(path, recursive=True)


def _entry(status: hdfs_native.FileStatus) -> Entry:
    layout = status.blocksize or -1, status.replication or 0
    return Entry(status.path, status.isdir, status.length, *layout, status.permission)


def _hosts(located: dict[str, Any], hosts: HostNames) -> tuple[str, ...]:
    # Sorted, since the NameNode shuffles them, and a plan should not change from run to run.
    return tuple(sorted({hosts.spell(node["hostName"], node["ipAddr"]) for node in located["locations"]}))


def _block_id(block: dict[str, Any]) -> BlockId:
    return BlockId(block["blockPoolId"], block["blockId"], block["generationStamp"])
