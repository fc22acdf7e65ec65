"""HDFS as a FileSystem: the native client, and WebHDFS for what that lacks."""

import errno
import math
import os
import posixpath
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import PurePosixPath
from typing import Any

import hdfs_native

from mpiloc import attempts
from mpiloc.errors import MpilocWarning, describe
from mpiloc.storage.hdfs import blocks
from mpiloc.storage.hdfs.client import Client
from mpiloc.storage.hdfs.config import HadoopConfig
from mpiloc.storage.hdfs.failures import NameNodeUnreachable, translated
from mpiloc.storage.hdfs.reader import HdfsReader, LocalWay
from mpiloc.storage.hdfs.remote import DataNodeStream
from mpiloc.storage.hdfs.replica import open_in_folders
from mpiloc.storage.hdfs.resuming import ResumingWriter
from mpiloc.storage.hdfs.short_circuit import Refused, ShortCircuit
from mpiloc.storage.hdfs.web import WebHdfs, concat_batches
from mpiloc.storage.hosts import HostNames
from mpiloc.storage.protocol import Entry, Reader, Reread, StoredFile, Token, Writer
from mpiloc.storage.versions import Version, changed, sample

LOCATIONS_SECONDS = 5
# The client never renews its block tokens, and a site may let them last as little as a minute.
TOKEN_SECONDS = 30


class Hdfs(Client):
    def __init__(self, origin: str) -> None:
        super().__init__(origin, config := HadoopConfig())
        self._folders = config.replica_folders()
        self._short_circuit = ShortCircuit(path) if (path := config.datanode_socket()) else None
        self._web = WebHdfs(config.web_urls(self._authority), origin, self._guard, uses_kerberos=config.uses_kerberos)
        # An encryption zone is a directory, so one answer serves all its files.
        self._is_encrypted = cache(self._web.is_encrypted)
        self._trash_minutes = cache(self._web.trash_minutes)
        self._has_warned = False
        self._last_opened: tuple[StoredFile | None, float, hdfs_native.FileReader | None] = None, 0, None
        if attempts.earlier():
            self.await_end_of_safe_mode()

    def state(self) -> dict[str, Any]:
        """The active NameNode's own account of itself and of its DataNodes."""
        self.stat("/")
        return self._web.namenode_info()

    def file_id(self, path: str) -> int | None:
        try:
            return self._web.file_id(path)
        except ConnectionError:
            return None

    def holds_home(self, path: str) -> bool:
        homes = PurePosixPath(self._config.get("dfs.user.home.dir.prefix", "/user"))
        directory = PurePosixPath(path.removeprefix("/.reserved/raw") or "/")
        return homes == directory.parent or homes.is_relative_to(directory)

    def locate(self, entry: Entry, hosts: HostNames | None) -> StoredFile:
        path, version = entry.path, Version(entry.stamp)
        file = StoredFile(self._origin + path, entry.size, entry.block_size, entry.replication, version=version)
        if entry.is_directory:
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), file.url)
        if hosts is not None:
            try:
                located = blocks.with_blocks(file, path, self._web, hosts, with_tokens=bool(self._short_circuit))
                directory = posixpath.dirname(path)
                zone = path if directory == "/.reserved/.inodes" else directory
                in_clear = bool(self._folders or self._short_circuit) and not self._is_encrypted(zone)
                self._has_warned = False
                return located if in_clear else replace(located, block_ids=None)
            except NameNodeUnreachable:
                raise
            except ConnectionError as error:
                if not self._has_warned:
                    self._has_warned = True
                    problem = f"{error.strerror}. Block locations are unknown, so no read is local"
                    warnings.warn(problem, MpilocWarning, 2)
        return self._sampled(file, entry)

    def _sampled(self, file: StoredFile, entry: Entry) -> StoredFile:
        """A sample counts only if the file is the same before and after it. Without one, any change is an error."""
        fingerprint = None
        for _ in range(3):
            found, before, entry = self._sample(entry.path, entry.size), entry, self.stat(entry.path)
            if entry.stamp == before.stamp:
                fingerprint = found
                break
        return replace(file, size=entry.size, version=Version(entry.stamp, fingerprint))

    def open(self, file: StoredFile, *, host: str, direct: bool = True) -> Reader:
        path = file.url.removeprefix(self._origin)
        check = partial(self._check_version, file, path)

        def connect() -> hdfs_native.FileReader:
            # The answer lists all the file's blocks, so one serves many splits. Renewing it lets dead nodes drop out.
            known, expiry, reader = self._last_opened
            if reader is None or known is not file or time.monotonic() > expiry:
                try:
                    reader = self.open_reader(path)
                except FileNotFoundError:
                    raise changed(file.url) from None
                check()
                self._last_opened = file, time.monotonic() + LOCATIONS_SECONDS, reader
            return reader

        stream = DataNodeStream(file, connect, TOKEN_SECONDS if self._config.uses_kerberos else math.inf)
        return HdfsReader(
            file, host, self._local_ways(path) if direct else (), stream, partial(self._web.read, path), check
        )

    def _local_ways(self, path: str) -> list[LocalWay]:
        def renew(offset: int) -> Token:
            try:
                return blocks.new_token(path, self._web, offset)
            except OSError as error:
                raise Refused(errno.EACCES, f"no new token: {describe(error)}") from None

        ways = [LocalWay("direct", lambda block, _: open_in_folders(self._folders, block))] if self._folders else []
        if datanode := self._short_circuit:
            ways.append(LocalWay("short_circuit", lambda block, offset: datanode.open(block, partial(renew, offset))))
        return ways

    def _check_version(self, file: StoredFile, path: str) -> None:
        """Raise ESTALE unless the path still names the file that was located, which may have grown."""
        version = file.version
        with suppress(FileNotFoundError):
            if self.stat(path).stamp == version.stamp:
                return
            if version.of_blocks:
                found: int | None = blocks.fingerprint(self._web.located_blocks(path), file.size)
            else:
                found = self._sample(path, file.size) if self.stat(path).size > file.size else None
            if found is not None and found == version.fingerprint:
                return
        raise changed(file.url)

    def _sample(self, path: str, size: int) -> int | None:
        reader = self.open_reader(path)
        # A block that cannot be read is for its reader to report.
        with suppress(OSError), translated(self._origin + path):
            # Reading past the end would be a Rust panic.
            return sample(reader.read_range, size) if len(reader) >= size else None
        return None

    @contextmanager
    def create(
        self,
        path: str,
        *,
        replication: int | None = None,
        block_size: int | None = None,
        scratch: str | None = None,
        reread: Reread | None = None,
    ) -> Iterator[Writer]:
        open_new = partial(self.open_new, replication=replication, block_size=block_size)
        can_concat = partial(self._can_concat, posixpath.dirname(path))
        with closing(ResumingWriter(self, path, scratch, open_new, can_concat, reread)) as writer:
            try:
                yield writer
                writer.finish()
                self.concat(path, writer.paths[1:])
            except BaseException:
                with suppress(OSError):
                    for segment in writer.paths:
                        self.remove(segment)
                raise

    @contextmanager
    def append(self, path: str) -> Iterator[Writer]:
        with closing(ResumingWriter(self, path)) as writer:
            try:
                yield writer
            finally:
                # After an error too, or the file would stay locked until its lease ran out.
                writer.finish()

    def can_sync(self, path: str) -> bool:
        try:
            return not self._web.is_erasure_coded(path)
        except ConnectionError:
            return True

    def check_access(self, path: str, *, write: bool) -> None:
        if write:
            with suppress(ConnectionError):
                self._web.check_writable(path)
        else:
            self.open_reader(path)

    def concat(self, target: str, sources: Sequence[str]) -> None:
        for batch in concat_batches(sources):
            if not self.try_concat(target, batch):
                self._join_by_copying(target, batch)

    def _can_concat(self, directory: str) -> bool:
        """The request separates its paths by commas, and each encrypted file has a key of its own."""
        try:
            return "," not in directory and not self._is_encrypted(directory)
        except ConnectionError:
            return False

    def try_concat(self, target: str, sources: Sequence[str]) -> bool:
        """The NameNode refuses files that are in a snapshot, for one."""
        if not self._can_concat(posixpath.dirname(target)):
            return False
        size = self.stat(target).size
        try:
            self._web.concat(target, sources)
        except OSError:
            # It may only be the answer that was lost.
            return self.stat(target).size > size and not self._exists(sources[0])
        return True

    def _exists(self, path: str) -> bool:
        with suppress(FileNotFoundError):
            return bool(self.stat(path))
        return False

    def _join_by_copying(self, target: str, sources: Sequence[str]) -> None:
        with self.append(target) as writer:
            for source in sources:
                for packet in self.stream(source):
                    writer.write(packet)
        for source in sources:
            self.remove(source)

    def exchange(self, one: str, other: str) -> bool:
        return False

    def trash_root(self, path: str) -> str | None:
        """As in Hadoop, the client's setting counts unless the NameNode has one. An encryption zone has its own."""
        is_on = self._config.get("fs.trash.interval", "0").strip("0.") or self._trash_minutes()
        return self._web.trash_root(path) if is_on else None
