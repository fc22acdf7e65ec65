"""The hints of Rivadeneira et al. (HiPC 2020), and the access modes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from mpi4py import MPI

from mpiloc.file.errors import FileError
from mpiloc.sizes import GIB, MIB, parse_size
from mpiloc.storage.protocol import BLOCK_SIZE_UNIT

WRITE_ON_CLOSE = "WRITE_ON_CLOSE"
HFLUSH = "HFLUSH"

# For each hint: its field, how to read it, what it must satisfy, and that in words.
_RULES: dict[str, tuple[str, Callable[[str], Any], Callable[[Any], bool], str]] = {
    "hdfs_blocksize": (
        "block_size",
        parse_size,
        lambda size: 0 < size < 1 << 62 and size % BLOCK_SIZE_UNIT == 0,
        f"a positive multiple of {BLOCK_SIZE_UNIT} bytes",
    ),
    "hdfs_replication": ("replication", int, lambda count: 0 < count < 1 << 15, "a whole number from 1 to 32767"),
    "hdfs_buffersize": ("buffer_size", parse_size, lambda size: 0 < size <= GIB, "a size from 1 byte to 1GiB"),
    "write_mode": ("write_mode", str.upper, {WRITE_ON_CLOSE, HFLUSH}.__contains__, f"{WRITE_ON_CLOSE} or {HFLUSH}"),
    "hdfs_set_locality": ("locality", {"0": 0, "1": 1, "false": 0, "true": 1}.get, (0, 1).__contains__, "0 or 1"),
}


@dataclass(frozen=True)
class Hints:
    block_size: int | None = None
    replication: int | None = None
    buffer_size: int = 4 * MIB
    write_mode: str = WRITE_ON_CLOSE
    locality: int = 1

    def updated(self, info: MPI.Info | None) -> Self:
        """Take the values of an Info. As MPI asks, hints that are not ours are ignored."""
        given: Mapping[str, str] = dict(info.items()) if info else {}
        fields = {}
        for name in given.keys() & _RULES.keys():
            field, parse, is_valid, wanted = _RULES[name]
            try:
                fields[field] = parse(given[name].strip())
                if not is_valid(fields[field]):
                    raise ValueError
            except ValueError:
                raise FileError(MPI.ERR_INFO_VALUE, f"the hint {name} must be {wanted}, not {given[name]!r}") from None
        return replace(self, **fields)

    def to_info(self) -> MPI.Info:
        """Give the hints that another open would accept: a file without replicas has no replication."""
        values = {name: str(getattr(self, field)) for name, (field, *_) in _RULES.items()}
        if not self.replication:
            del values["hdfs_replication"]
        if not self.block_size:
            del values["hdfs_blocksize"]
        return MPI.Info.Create(values)


def check_amode(amode: int) -> None:
    access = amode & (MPI.MODE_RDONLY | MPI.MODE_WRONLY | MPI.MODE_RDWR)
    if access not in (MPI.MODE_RDONLY, MPI.MODE_WRONLY, MPI.MODE_RDWR):
        raise FileError(MPI.ERR_AMODE, "the mode needs exactly one of MODE_RDONLY, MODE_WRONLY and MODE_RDWR")
    if access == MPI.MODE_RDONLY and amode & (MPI.MODE_CREATE | MPI.MODE_EXCL):
        raise FileError(MPI.ERR_AMODE, "MODE_RDONLY goes with neither MODE_CREATE nor MODE_EXCL")
    if access == MPI.MODE_RDWR and amode & MPI.MODE_SEQUENTIAL:
        raise FileError(MPI.ERR_AMODE, "MODE_RDWR does not go with MODE_SEQUENTIAL")
