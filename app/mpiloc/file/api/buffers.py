"""mpi4py's buffer specifications and C's, as plain runs of bytes."""

import threading
import weakref
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from mpi4py import MPI

from mpiloc.file.errors import FileError
from mpiloc.file.views.datatypes import flatten
from mpiloc.runtime.threads import collector_paused

if TYPE_CHECKING:
    from mpi4py.typing import BufSpec
    from numpy.typing import NDArray

_copying = threading.Lock()


class Address(NamedTuple):
    """A buffer as C gives it. MPI_BOTTOM is the address 0."""

    address: int
    items: int
    datatype: MPI.Datatype


# What mpi4py takes, as in `data` or `[data, count, MPI.INT]`, or what C gives.
BufferSpec: TypeAlias = "BufSpec | NDArray[Any] | Address"


class UserBuffer:
    """`data` is the user's own memory where the datatype is contiguous, and otherwise a packed copy."""

    def __init__(self, spec: BufferSpec, *, writable: bool) -> None:
        address, count, datatype = spec if isinstance(spec, Address) else self._locate(spec, writable)
        self._unpack_into: list[Any] | None = None
        if not datatype:
            raise FileError(MPI.ERR_TYPE, "a buffer's datatype cannot be null")
        if count < 0:
            raise FileError(MPI.ERR_COUNT, f"a count cannot be {count}")
        if not count or is_contiguous(datatype):
            self.data = MPI.buffer.fromaddress(address, count * datatype.size).cast("B")
            return
        self.data = MPI.buffer.allocate(count * datatype.size).cast("B")
        typed = [MPI.buffer.fromaddress(address, 0), count]
        if writable:
            # The caller may free its datatype while a request is pending.
            self._unpack_into = [*typed, own := datatype.Dup()]
            weakref.finalize(self, own.free).atexit = False
        else:
            _copy([*typed, datatype], [self.data, MPI.PACKED])

    def _locate(self, spec: Any, writable: bool) -> Address:
        memory, count, displacement, datatype = _parse(spec)
        has_bytes = memory is not None and memory is not MPI.BOTTOM
        # It keeps the memory in place.
        whole = self._pinned = MPI.buffer.frombuffer(memory, not writable) if has_bytes else MPI.buffer()
        if datatype is None:
            item = _item_size(memory) if count is not None or displacement else 1
            count = None if count is None else count * item
            displacement = displacement * item
            datatype = MPI.BYTE
        start = displacement * datatype.extent
        count = _count(count, len(whole) - start, datatype)
        if memory is not MPI.BOTTOM and count and datatype.size:
            reach = start + (count - 1) * datatype.extent + datatype.true_ub
            if start < 0 or start + datatype.true_lb < 0 or reach > len(whole):
                raise ValueError(f"message: {count} items reach byte {reach} of a buffer of {len(whole)} bytes")
        return Address(whole.address + start, count, datatype)

    def deliver(self, size: int) -> None:
        """Say that the first `size` bytes of `data` have been read."""
        if self._unpack_into:
            _copy([self.data[:size], MPI.PACKED], self._unpack_into)


def _parse(spec: Any) -> tuple[Any, int | None, int, MPI.Datatype | None]:
    if spec is None:
        raise TypeError("message: expecting buffer or list/tuple")
    if not isinstance(spec, list | tuple):
        return spec, None, 0, None
    if not 2 <= len(spec) <= 4:
        raise ValueError("message: expecting 2 to 4 items")
    memory, *amounts, datatype = spec
    if not amounts and not isinstance(datatype, MPI.Datatype | str):
        amounts = [datatype]
        datatype = None
    if len(amounts) == 1 and isinstance(amounts[0], list | tuple):
        amounts = list(amounts[0])
    count, displacement = [*amounts, None, None][:2]
    return memory, count, displacement or 0, MPI.Datatype.fromcode(datatype) if isinstance(datatype, str) else datatype


def _item_size(memory: Any) -> int:
    return int(np.from_dlpack(memory).itemsize if hasattr(memory, "__dlpack__") else memoryview(memory).itemsize)


def _count(count: int | None, size: int, datatype: MPI.Datatype) -> int:
    if count is None:
        if size and (datatype.extent <= 0 or size % datatype.extent):
            raise ValueError(f"message: cannot infer count, {size} bytes are no multiple of the datatype's extent")
        count = size // datatype.extent if size else 0
    if count < 0:
        raise ValueError(f"message: negative count {count}")
    return int(count)


def is_contiguous(datatype: MPI.Datatype) -> bool:
    if datatype.true_lb or not datatype.size == datatype.extent == datatype.true_extent:
        return False
    # A type may fill its extent and still take the bytes in another order.
    return datatype.is_predefined or len(flatten(datatype).offsets) == 1


@cache
def _own_comm() -> MPI.Intracomm:
    return MPI.COMM_SELF.Dup()


def _copy(source: list[Any], target: list[Any]) -> None:
    """A message to oneself packs and unpacks any datatype, and may be shorter than its target."""
    with collector_paused, _copying:
        _own_comm().Sendrecv(source, 0, 0, target, 0, 0)
