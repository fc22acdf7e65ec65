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
from typing import TYPE_CHECKING, Any, Self

from mpiloc.errors import MpilocWarning, describe
from mpiloc.runtime import attempts
from mpiloc.runtime.forks import PerProcess
from mpiloc.storage.hdfs import attributes, blocks, segments
from mpiloc.storage.hdfs.client import Client
from mpiloc.storage.hdfs.config import HadoopConfig
from mpiloc.storage.hdfs.failures import NameNodeUnreachable, translated
from mpiloc.storage.hdfs.reader import HdfsReader, LocalReadPath
from mpiloc.storage.hdfs.relay import Relay
from mpiloc.storage.hdfs.remote import DataNodeStream
from mpiloc.storage.hdfs.replica import open_in_folders
from mpiloc.storage.hdfs.resuming import COPY_BYTES, ResumingWriter
from mpiloc.storage.hdfs.short_circuit import Refused, ShortCircuit
from mpiloc.storage.hdfs.web import WebHdfs, concat_batches
from mpiloc.storage.hosts import HostNames
from mpiloc.storage.protocol import Attributes, Entry, FileSystem, Reader, Reread, StoredFile, Striping, Token, Writer
from mpiloc.storage.versions import Version, changed, sample

if TYPE_CHECKING:
    from hdfs_native._internal import RawFileReader

LOCATIONS_SECONDS = 5
# The client never renews its block tokens, and a site may let them last as little as a minute.
TOKEN_SECONDS = 30
# Second names for files: /.reserved/raw/PATH and /.reserved/.inodes/ID.
_RESERVED = "/.reserved/"


class Hdfs(Client, FileSystem):
    # A path that names a file by its id does not tell where that lies.
    opaque_keys = (".inodes",)
    concats_blocks = True

    def __init__(self, origin: str) -> None:
        super().__init__(origin, config := HadoopConfig())
        self._folders = config.replica_folders()
        self._short_circuit = ShortCircuit(path) if (path := config.datanode_socket()) else None
        self._web = WebHdfs(config.web_urls(self._authority), origin, self._guard, uses_kerberos=config.uses_kerberos)
        self._relay = Relay(self._web, config)
        self._server_defaults = cache(self._web.server_defaults)
        self._has_warned = False
        # The file that was opened last, and until when its reader serves.
        self._last_opened = PerProcess(dict[StoredFile, tuple["RawFileReader", float]])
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

    def for_object_store(self) -> tuple[str, dict[str, str]]:
        return self._config.for_native_client(self._authority)

    def place_key(self, path: str) -> str:
        return posixpath.basename(path)

    def is_same_place(self, path: str, other: Self, other_path: str) -> bool:
        if other is self and not (path.startswith(_RESERVED) or other_path.startswith(_RESERVED)):
            return path == other_path
        # Two clusters give out the same ids, so the times must agree too. Asking twice allows for a busy directory.
        try:
            times = [self.stat(path).modified, other.stat(other_path).modified, self.stat(path).modified]
        except (FileNotFoundError, NotADirectoryError):
            return False
        if times != sorted(times):
            return False
        ids = self.file_id(path), other.file_id(other_path)
        return self.place_key(path) == other.place_key(other_path) if None in ids else ids[0] == ids[1]

    def capacity(self, path: str) -> tuple[int, int]:
        state = self.state()
        return int(state["Total"]), int(state["Free"])

    def set_striping(self, path: str, wanted: Striping) -> None:
        """A job's flags for Lustre may be meant for its shuffle."""

    def holds_home(self, path: str) -> bool:
        homes = PurePosixPath(self._config.get("dfs.user.home.dir.prefix", "/user"))
        directory = PurePosixPath(path.removeprefix("/.reserved/raw") or "/")
        return homes == directory.parent or homes.is_relative_to(directory)

    def locate(self, entry: Entry, hosts: HostNames | None, *, briefly: bool = False) -> StoredFile:
        if entry.is_directory:
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), self._origin + entry.path)
        if hosts is not None:
            try:
                located = self._with_blocks(entry, hosts)
                self._has_warned = False
                return located
            except NameNodeUnreachable:
                raise
            except ConnectionError as error:
                if not self._has_warned:
                    self._has_warned = True
                    problem = f"{error.strerror}. Block locations are unknown, so no read is local"
                    warnings.warn(problem, MpilocWarning, 2)
        return self._sampled(self._described(entry), entry)

    def _described(self, entry: Entry) -> StoredFile:
        url = self._origin + entry.path
        layout = entry.block_size, entry.replication
        return StoredFile(url, entry.size, *layout, version=Version(entry.stamp), is_remote=True, has_datanodes=True)

    def _with_blocks(self, entry: Entry, hosts: HostNames) -> StoredFile:
        """The list counts only if WebHDFS then has the file that the NameNode had before.

        It has not if the file was replaced meanwhile, or if that port is of another file system.
        """
        path = entry.path
        for _ in range(3):
            with suppress(FileNotFoundError, PermissionError):
                with_tokens = bool(self._short_circuit)
                file = blocks.with_blocks(self._described(entry), path, self._web, hosts, with_tokens=with_tokens)
                status = self._web.status(path)
                if status["modificationTime"] * 1_000_000 == entry.modified:
                    if status.get("encBit"):
                        # Its replicas cannot be read as they are, and its plain bytes must not reach a cache's disk.
                        return replace(file, block_ids=None, version=file.version._replace(content_id=""))
                    return file if self._folders or self._short_circuit else replace(file, block_ids=None)
            # It raises for a file that is gone, or closed to this user.
            self.open_reader(path)
            entry = self.stat(path)
        raise ConnectionError(errno.ESTALE, f"WebHDFS does not have the {path} of the NameNode at {self._authority}")

    def _sampled(self, file: StoredFile, entry: Entry) -> StoredFile:
        """A sample counts only if the file is the same before and after it. Without one, any change is an error."""
        fingerprint = None
        for _ in range(3):
            found = self._sample(entry.path, entry.size)
            before = entry
            entry = self.stat(entry.path)
            if entry.stamp == before.stamp:
                fingerprint = found
                break
        return replace(file, size=entry.size, version=Version(entry.stamp, fingerprint))

    def open(self, file: StoredFile, *, host: str, direct: bool = True) -> Reader:
        path = file.url.removeprefix(self._origin)
        check = partial(self._check_version, file, path)

        def connect() -> "RawFileReader":
            # The answer lists all the file's blocks, so one serves many splits. Renewing it lets dead nodes drop out.
            last_opened = self._last_opened.get()
            reader, expiry = last_opened.get(file, (None, 0.0))
            if reader is None or time.monotonic() > expiry:
                try:
                    reader = self.open_reader(path)
                except FileNotFoundError:
                    raise changed(file.url) from None
                check()
                last_opened.clear()
                last_opened[file] = reader, time.monotonic() + LOCATIONS_SECONDS
            return reader

        stream = DataNodeStream(file, connect, TOKEN_SECONDS if self._config.uses_kerberos else math.inf)
        return HdfsReader(
            file, host, self._local_read_paths(path) if direct else (), stream, partial(self._web.read, path), check
        )

    def _local_read_paths(self, path: str) -> list[LocalReadPath]:
        def renew(offset: int) -> Token:
            try:
                return blocks.new_token(path, self._web, offset)
            except OSError as error:
                raise Refused(errno.EACCES, f"no new token: {describe(error)}") from None

        read_paths = (
            [LocalReadPath("direct", lambda block, _: open_in_folders(self._folders, block))] if self._folders else []
        )
        if datanode := self._short_circuit:
            read_paths.append(
                LocalReadPath("short_circuit", lambda block, offset: datanode.open(block, partial(renew, offset)))
            )
        return read_paths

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
            return sample(reader.read_range, size) if reader.file_length() >= size else None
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
        like: str | None = None,
        durable: bool = False,
    ) -> Iterator[Writer]:
        open_new = partial(self.open_new, replication=replication, block_size=block_size)

        def open_segment(segment: str, start: int) -> ResumingWriter:
            own = (lambda offset, length: reread(start + offset, length)) if reread else None
            return ResumingWriter(self, self._relay, segment, scratch, open_new, own)

        with closing(segments.SegmentedWriter(path, open_segment, partial(self._segment_bytes, path))) as writer:
            try:
                yield writer
                writer.finish()
                self.concat(path, writer.paths[1:])
            except BaseException:
                writer.close()
                with suppress(OSError):
                    for segment in writer.paths:
                        self.remove(segment)
                raise

    @contextmanager
    def append(self, path: str) -> Iterator[Writer]:
        with closing(ResumingWriter(self, self._relay, path)) as writer:
            try:
                yield writer
            finally:
                # After an error too, or the file would stay locked until its lease ran out.
                writer.finish()

    def can_sync(self, path: str) -> bool:
        try:
            return not self._web.status(path).get("ecBit")
        except ConnectionError:
            # Parity takes room that the replication does not explain.
            entry = self.stat(path)
            return entry.replication != 1 or self.usage(path)[1] <= entry.size

    def attributes(self, path: str) -> Attributes:
        return attributes.read(self, self._web, path)

    def set_attributes(self, path: str, wanted: Attributes) -> None:
        attributes.write(self, self._web, path, wanted)

    def is_pinned(self, path: str) -> bool:
        return attributes.is_pinned(self._web, path)

    def await_stable_stamp(self, entry: Entry) -> Entry:
        """The NameNode's times are in milliseconds."""
        return entry

    def flush(self, path: str) -> None:
        """The NameNode has logged a change when it answers, and a closed file's blocks have left this host."""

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
            return "," not in directory and not self._web.status(directory).get("encBit")
        except ConnectionError:
            return False

    def _segment_bytes(self, path: str) -> int | None:
        """Whole blocks, or the file would have short ones in its middle."""
        if not self._can_concat(posixpath.dirname(path)):
            return None
        # Each segment of an erasure-coded file ends a whole group of blocks.
        least = segments.LEAST_SEGMENT_BYTES if self.can_sync(path) else COPY_BYTES
        return least + -least % self.stat(path).block_size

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
        is_on = self._config.get("fs.trash.interval", "0").strip("0.") or self._server_defaults()["trashInterval"]
        return self._web.trash_root(path) if is_on else None

    def move_to_trash(self, source: str, target: str) -> None:
        self._web.move_to_trash(source, target)
