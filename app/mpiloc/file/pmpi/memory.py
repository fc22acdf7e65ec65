"""C's arguments as Python's values, and results in C's memory."""

import ctypes
import os
import struct
from collections.abc import Sequence
from typing import Protocol, Self, TypeVar

from mpi4py import MPI

# MPICH's handles are ints, but for a file's; Open MPI's are pointers.
_Handle = ctypes.c_uint32 if MPI._sizeof(MPI.Datatype) == 4 else ctypes.c_size_t
HANDLE_MASK = _Handle(-1).value
# MPIX_File_range
_RANGE = struct.Struct("qqiP")
_POINTER = struct.Struct("P")

_malloc = ctypes.CDLL(None).malloc
_malloc.argtypes = [ctypes.c_size_t]
_malloc.restype = ctypes.c_void_p


class _Wrapper(Protocol):
    @classmethod
    def fromhandle(cls, handle: int) -> Self: ...


W = TypeVar("W", bound=_Wrapper)


def as_int(word: int) -> int:
    return (word + (1 << 31) & 0xFFFFFFFF) - (1 << 31)


def as_text(address: int) -> str:
    return os.fsdecode(ctypes.string_at(_checked(address)))


def wrap(kind: type[W], word: int) -> W:
    return kind.fromhandle(word & HANDLE_MASK)


def load_pointer(address: int) -> int:
    return ctypes.c_size_t.from_address(_checked(address)).value


def store_int(address: int, value: int) -> None:
    ctypes.c_int.from_address(_checked(address)).value = value


def store_word(address: int, value: int) -> None:
    """For an offset, an extent or a pointer."""
    ctypes.c_int64.from_address(_checked(address)).value = value


def store_handle(address: int, value: MPI.Datatype | MPI.Group | MPI.Info | MPI.Request) -> None:
    _Handle.from_address(_checked(address)).value = value.handle


def store_bytes(address: int, data: bytes) -> None:
    ctypes.memmove(_checked(address), data, len(data))


def store_status(address: int, status: MPI.Status) -> None:
    # MPI_STATUS_IGNORE is 0 in Open MPI, and 1 in MPICH.
    if address > 1:
        fields = status.tomemory()
        MPI.buffer.fromaddress(address, fields.nbytes)[:] = fields


def allocate_host_lists(lists: Sequence[Sequence[str]]) -> int:
    """Give a `char ***` that one `free` frees."""
    address, starts = _allocate(_POINTER.size * (len(lists) + 1), lists)
    store_bytes(address, b"".join(map(_POINTER.pack, [*starts, 0])))
    return address


def allocate_ranges(ranges: Sequence[tuple[int, int, Sequence[str]]]) -> int:
    """Give an `MPIX_File_range *` that one `free` frees."""
    address, starts = _allocate(_RANGE.size * len(ranges), [hosts for *_, hosts in ranges])
    fields = zip(ranges, starts, strict=True)
    store_bytes(address, b"".join(_RANGE.pack(at, length, len(hosts), start) for (at, length, hosts), start in fields))
    return address


def _allocate(head: int, lists: Sequence[Sequence[str]]) -> tuple[int, list[int]]:
    """Leave `head` bytes free, and put lists of strings behind them. Give the block's address, and each list's."""
    names = {name: os.fsencode(name) + b"\0" for names in lists for name in names}
    pointer_bytes = _POINTER.size * sum(len(names) + 1 for names in lists)
    address = _malloc(1 + head + pointer_bytes + sum(map(len, names.values())))
    if not address:
        raise MemoryError
    places = {}
    end = address + head + pointer_bytes
    for name, text in names.items():
        store_bytes(end, text)
        places[name] = end
        end = end + len(text)
    starts = []
    end = address + head
    for hosts in lists:
        store_bytes(end, b"".join(map(_POINTER.pack, [*(places[name] for name in hosts), 0])))
        starts.append(end)
        end += _POINTER.size * (len(hosts) + 1)
    return address, starts


def _checked(address: int) -> int:
    if not address:
        raise ValueError("a pointer is NULL")
    return address
