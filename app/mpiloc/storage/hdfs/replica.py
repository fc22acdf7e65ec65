"""A block's replica in the folder of this host's DataNode."""

import struct
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from mpiloc.kernels.replica import read_verified
from mpiloc.storage.protocol import BlockId

# The head of a checksum file: version, kind of checksum, bytes to each checksum.
_HEADER = struct.Struct(">HBI")
_CRC32, _CRC32C = 1, 2


class LocalReplica:
    """Raises OSError, here or in a read, if the replica is missing, closed to us, truncated or corrupt."""

    def __init__(self, folders: Sequence[Path], block: BlockId, length: int) -> None:
        data = _find(folders, block)
        with ExitStack() as files:
            self._data = files.enter_context(data.open("rb", buffering=0))
            self._sums = files.enter_context(data.with_name(f"{data.name}_{block.stamp}.meta").open("rb", buffering=0))
            version, kind, self._chunk = _HEADER.unpack(self._sums.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
            if version != 1 or kind not in (_CRC32, _CRC32C) or not 0 < self._chunk <= 1 << 24:
                raise OSError(f"the checksum file of {data.name} is damaged, or of an unknown kind")
            self._files = files.pop_all()
        self._castagnoli = kind == _CRC32C
        self._length = length

    def read_into(self, offset: int, buffer: memoryview) -> None:
        data, sums = self._data.fileno(), self._sums.fileno()
        read_verified(data, sums, offset, buffer, length=self._length, chunk=self._chunk, castagnoli=self._castagnoli)

    def close(self) -> None:
        self._files.close()


def replica_path(folder: Path, block: BlockId) -> Path:
    subfolders = f"subdir{block.number >> 16 & 31}/subdir{block.number >> 8 & 31}"
    return folder / "current" / block.pool / "current/finalized" / subfolders / f"blk_{block.number}"


def _find(folders: Sequence[Path], block: BlockId) -> Path:
    for folder in folders:
        if (path := replica_path(folder, block)).exists():
            return path
    raise FileNotFoundError(f"blk_{block.number} is not in the DataNode's folders")
