"""A block's replica on this host, as two open files: its data and its checksums."""

import os
import struct
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from mpiloc.kernels.replica import read_verified
from mpiloc.storage.protocol import BlockId

# The head of a checksum file: version, kind of checksum, bytes to each checksum.
_HEADER = struct.Struct(">HBI")
_CRC32 = 1
_CRC32C = 2


class LocalReplica:
    """It owns the files. Raises OSError, here or in a read, if the replica is truncated or corrupt."""

    def __init__(self, files: Sequence[BinaryIO], length: int) -> None:
        with ExitStack() as stack:
            self._data, self._sums = (stack.enter_context(file).fileno() for file in files)
            # The position of a DataNode's descriptor is not ours to move.
            version, kind, self._chunk = _HEADER.unpack(
                os.pread(self._sums, _HEADER.size, 0).ljust(_HEADER.size, b"\0")
            )
            if version != 1 or kind not in (_CRC32, _CRC32C) or not 0 < self._chunk <= 1 << 24:
                raise OSError("its checksum file is damaged, or of an unknown kind")
            self._files = stack.pop_all()
        self._castagnoli = kind == _CRC32C
        self._length = length

    def read_into(self, offset: int, buffer: memoryview) -> None:
        data = self._data
        sums = self._sums
        read_verified(data, sums, offset, buffer, length=self._length, chunk=self._chunk, castagnoli=self._castagnoli)

    def close(self) -> None:
        self._files.close()


def open_in_folders(folders: Sequence[Path], block: BlockId) -> list[BinaryIO]:
    """For a direct read. Raise PermissionError if the DataNode's folders are closed to us, and else OSError."""
    for data in (replica_path(folder, block) for folder in folders):
        if data.exists():
            with ExitStack() as on_error:
                paths = (data, data.with_name(f"{data.name}_{block.stamp}.meta"))
                files: list[BinaryIO] = [on_error.enter_context(path.open("rb", buffering=0)) for path in paths]
                on_error.pop_all()
            return files
    raise FileNotFoundError(f"blk_{block.number} is not in the DataNode's folders")


def replica_path(folder: Path, block: BlockId) -> Path:
    subfolders = f"subdir{block.number >> 16 & 31}/subdir{block.number >> 8 & 31}"
    return folder / "current" / block.pool / "current/finalized" / subfolders / f"blk_{block.number}"
