"""Reads each block by the best read path that works: its replica's files on this host, or else a DataNode."""

import errno
import warnings
from bisect import bisect_right
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import BinaryIO, Literal, NamedTuple

from mpiloc.errors import MpilocWarning, describe
from mpiloc.storage.hdfs.failures import NameNodeUnreachable
from mpiloc.storage.hdfs.remote import DataNodeStream
from mpiloc.storage.hdfs.replica import LocalReplica
from mpiloc.storage.protocol import Block, BlockId, ReadCount, StoredFile
from mpiloc.storage.versions import changed


class LocalReadPath(NamedTuple):
    """`open` takes a block's id and offset. If it raises PermissionError, the replica may still be intact."""

    name: Literal["direct", "short_circuit"]
    open: Callable[[BlockId, int], Sequence[BinaryIO]]


class HdfsReader:
    """`check_version` raises if the path no longer names this file. A replica's file is found by the block's id, and
    the stream checks when it connects, so it is needed only after a read by path, and to explain a failure."""

    def __init__(
        self,
        file: StoredFile,
        host: str,
        local_read_paths: Sequence[LocalReadPath],
        stream: DataNodeStream,
        read_unfinished: Callable[[int, int], bytes],
        check_version: Callable[[], None],
    ) -> None:
        self._file = file
        self._blocks = file.blocks or [Block(0, file.size, ())]
        self._host = host
        self._read_paths = list(local_read_paths)
        self._stream = stream
        self._read_unfinished = read_unfinished
        self._check_version = check_version
        self._replica: tuple[int, LocalReplica] | None = None
        self._lost_replicas: set[int] = set()

    def read_into(self, offset: int, buffer: memoryview, read_ahead_end: int = 0) -> ReadCount:
        end = min(offset + len(buffer), self._file.size)
        position = offset
        counts = dict.fromkeys(ReadCount._fields, 0)
        while position < end:
            index = bisect_right(self._blocks, position, key=attrgetter("offset")) - 1
            block = self._blocks[index]
            block_end = block.offset + block.length
            piece = buffer[position - offset : min(end, block_end) - offset]
            if position >= self._file.size - self._file.unfinished:
                self._read_by_path(position, piece)
            elif self._read_replica(index, position - block.offset, piece):
                counts[self._read_paths[0].name] += len(piece)
            else:
                self._read_through_datanode(index, position, piece, min(max(end, read_ahead_end), block_end))
            counts["local" if self._is_local(index) else "remote"] += len(piece)
            position += len(piece)
        return ReadCount(*counts.values())

    def close(self) -> None:
        self._close_replica()
        self._stream.close()

    def _is_local(self, index: int) -> bool:
        return self._host in self._blocks[index].hosts and index not in self._lost_replicas

    def _read_by_path(self, offset: int, piece: memoryview) -> None:
        try:
            data = self._read_unfinished(offset, len(piece))
        finally:
            self._check_version()
        if len(data) != len(piece):
            raise changed(self._file.url)
        piece[:] = data

    def _read_replica(self, index: int, offset: int, piece: memoryview) -> bool:
        if not (self._read_paths and self._file.block_ids and self._is_local(index)):
            return False
        try:
            if self._replica is None or self._replica[0] != index:
                self._close_replica()
                files = self._open_replica(self._file.block_ids[index], self._blocks[index].offset)
                self._replica = index, LocalReplica(files, self._blocks[index].length)
            self._replica[1].read_into(offset, piece)
        except PermissionError as error:
            if self._read_paths.pop(0).name == "short_circuit":
                warnings.warn(
                    f"{self._host} has no short-circuit reads ({describe(error)}), and asks its DataNode",
                    MpilocWarning,
                    2,
                )
            elif not self._read_paths:
                warnings.warn(f"{self._host} may not read replica files, and asks its DataNode", MpilocWarning, 2)
            return self._read_replica(index, offset, piece)
        except OSError as error:
            self._check_version()
            self._lost_replicas.add(index)
            number = self._file.number_of(index)
            problem = f"{self._file.url}: {self._host} has no intact replica of block {number} ({describe(error)})"
            warnings.warn(problem, MpilocWarning, 2)
            return False
        return True

    def _open_replica(self, block: BlockId, offset: int) -> Sequence[BinaryIO]:
        if len(self._read_paths) > 1:
            try:
                return self._read_paths[0].open(block, offset)
            except FileNotFoundError:
                # This DataNode's directories need not be those of the client's settings.
                self._read_paths.pop(0)
        return self._read_paths[0].open(block, offset)

    def _read_through_datanode(self, index: int, offset: int, piece: memoryview, read_ahead_end: int) -> None:
        try:
            self._stream.read_into(offset, piece, read_ahead_end)
        except OSError as error:
            if error.errno not in (errno.EIO, errno.EHOSTUNREACH) or isinstance(error, NameNodeUnreachable):
                raise
            self._check_version()
            if not self._file.blocks or (number := self._file.number_of(index)) is None:
                raise
            block = self._blocks[index]
            holders = f"held by {', '.join(block.hosts)}" if block.hosts else "with no live replica"
            place = f"block {number} (bytes {block.offset} to {block.offset + block.length}, {holders})"
            raise OSError(errno.EIO, f"Cannot read {place}: {error.strerror}", self._file.url) from None

    def _close_replica(self) -> None:
        if self._replica:
            self._replica[1].close()
            self._replica = None
