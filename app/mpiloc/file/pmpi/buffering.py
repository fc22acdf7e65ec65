"""What src/buffering.c asks, so that it can serve short reads and writes by itself. Positions are bytes of the view."""

import ctypes
from contextlib import suppress

from mpi4py import MPI

from mpiloc.file.api.buffers import Address, is_contiguous
from mpiloc.file.api.handle import File
from mpiloc.file.api.transfers import Direction, Transfers
from mpiloc.file.hints import HFLUSH
from mpiloc.file.pmpi.memory import HANDLE_MASK, store_word, wrap


class Terms(ctypes.Structure):
    """As src/buffering.c declares it. They hold until the next call that it passes on."""

    _fields_ = (
        ("etype_size", ctypes.c_int64),
        ("pointer", ctypes.c_int64),
        ("byte_type", ctypes.c_size_t),
        ("handle_mask", ctypes.c_size_t),
        ("may_read", ctypes.c_bool),
        ("may_write", ctypes.c_bool),
        ("is_shared", ctypes.c_bool),
    )


def get_terms(file: File, result: int) -> None:
    transfers = _transfers(file)
    opened = transfers.file
    is_plain = bool(transfers.view.tile_size) and not opened.is_atomic and not opened.amode & MPI.MODE_SEQUENTIAL
    terms = Terms.from_address(result)
    terms.etype_size = transfers.view.etype_size
    terms.pointer = transfers.position
    terms.byte_type = MPI.BYTE.handle
    terms.handle_mask = HANDLE_MASK
    terms.may_read = is_plain and opened.is_readable
    terms.may_write = is_plain and opened.is_writable and opened.hints.write_mode != HFLUSH
    terms.is_shared = (opened.is_writable and opened.group.size > 1) or opened.location.is_mounted


def get_item_size(file: File, handle: int, result: int) -> None:
    with suppress(MPI.Exception):
        if (datatype := wrap(MPI.Datatype, handle)) and is_contiguous(datatype):
            store_word(result, datatype.size)


def set_pointer(file: File, position: int) -> None:
    _transfers(file).position = position


def fill_buffer(file: File, position: int, address: int, size: int, result: int) -> None:
    """The program has not asked for all of these bytes. If its own fail, it learns so from a read of just those."""
    _move(file, Direction.READ, position, Address(address, size, MPI.BYTE), result)


def flush_buffer(file: File, position: int, address: int, size: int, result: int) -> None:
    """The file keeps an error for the program's next write, and for Sync and Close."""
    _move(file, Direction.WRITE, position, Address(address, size, MPI.BYTE), result)


def _move(file: File, direction: Direction, position: int, buffer: Address, result: int) -> None:
    with suppress(MPI.Exception):
        store_word(result, _transfers(file).run_at_position(direction, buffer, position))


def _transfers(file: File) -> Transfers:
    assert file._hdfs is not None
    return file._hdfs._io
