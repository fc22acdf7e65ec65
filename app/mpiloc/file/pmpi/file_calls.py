"""The calls on an open file. Each takes the file, and the words of its other C arguments."""

from collections.abc import Callable
from functools import cache, partial
from inspect import signature

from mpi4py import MPI

from mpiloc.file.api.buffers import Address
from mpiloc.file.api.handle import File
from mpiloc.file.api.hdfs_file import HdfsFile
from mpiloc.file.errors import FileError
from mpiloc.file.pmpi import buffering, memory
from mpiloc.file.pmpi.memory import as_int, as_text, store_handle, store_int, store_word, wrap


@cache
def file_call(c_name: bytes) -> Callable[..., MPI.Request | None]:
    """Give the function for a name such as `File_iread_at_c`. A non-blocking one gives its request."""
    name = c_name.decode().removeprefix("File_")
    is_large = name.endswith("_c")
    name = name.removesuffix("_c")
    if name.endswith("_end"):
        return partial(_end_split_collective, name.capitalize())
    if name.removeprefix("i").startswith(("read", "write")):
        return _data_call(name.capitalize(), is_large)
    call = _OTHER_CALLS[name]
    count = len(signature(call).parameters)
    return lambda *arguments: call(*arguments[:count])


def _data_call(name: str, is_large: bool) -> Callable[..., MPI.Request | None]:
    """The words are: perhaps an offset; a buffer, a count and a datatype; a status or a request, if any.

    All that does not depend on them is worked out once, since a call may move only a few bytes.
    """
    method = getattr(HdfsFile, name)
    first = int("_at" in name)
    is_blocking = not (name.startswith("I") or name.endswith("_begin"))

    def call(file: File, *words: int) -> MPI.Request | None:
        address, count, datatype, result = words[first : first + 4]
        buffer = Address(address, count if is_large else as_int(count), wrap(MPI.Datatype, datatype))
        if is_blocking:
            method(file._hdfs, *words[:first], buffer, status := MPI.Status())
            memory.store_status(result, status)
            return None
        request: MPI.Request | None = method(file._hdfs, *words[:first], buffer)
        if request is not None:
            store_handle(result, request)
        return request

    return call


def _end_split_collective(method: str, file: File, _: int, result: int, *unused: int) -> None:
    getattr(file, method)(None, status := MPI.Status())
    memory.store_status(result, status)


def _get_view(file: File, disp: int, etype: int, filetype: int, datarep: int) -> None:
    view = file.Get_view()
    store_word(disp, view[0])
    store_handle(etype, view[1])
    store_handle(filetype, view[2])
    memory.store_bytes(datarep, view[3].encode() + b"\0")


def _set_view(file: File, disp: int, etype: int, filetype: int, datarep: int, info: int) -> None:
    file.Set_view(disp, wrap(MPI.Datatype, etype), wrap(MPI.Datatype, filetype), as_text(datarep), wrap(MPI.Info, info))


def _get_type_extent(file: File, datatype: int, result: int) -> None:
    if not (wrapped := wrap(MPI.Datatype, datatype)):
        raise FileError(MPI.ERR_TYPE, "the datatype is null")
    store_word(result, file.Get_type_extent(wrapped))


def _get_blocksize(file: File, result: int) -> None:
    if (size := file.Get_blocksize()) != as_int(size):
        raise FileError(MPI.ERR_CONVERSION, f"a block size of {size} exceeds an int: use MPIX_File_get_blocks")
    store_int(result, size)


def _get_locality(file: File, start: int, end: int, nodes: int, replication: int) -> None:
    lists, wanted = file.Get_locality(start, end)
    if lists is not None:
        store_word(nodes, memory.allocate_host_lists([hosts + [""] * (wanted - len(hosts)) for hosts in lists]))
        store_int(replication, wanted)


def _get_blocks(file: File, start: int, end: int, result: int, count: int) -> None:
    if (blocks := file.Get_blocks(start, end)) is not None:
        store_word(result, memory.allocate_ranges(blocks))
        store_int(count, len(blocks))


def _get_splits(file: File, record_size: int, header: int, result: int, count: int) -> None:
    splits = file.Get_splits(record_size=record_size, header=header)
    store_word(result, memory.allocate_ranges([split[1:] for split in splits]))
    store_int(count, len(splits))


_OTHER_CALLS: dict[str, Callable[..., None]] = {
    "fill_buffer": buffering.fill_buffer,
    "flush_buffer": buffering.flush_buffer,
    "get_amode": lambda file, result: store_int(result, file.Get_amode()),
    "get_atomicity": lambda file, result: store_int(result, file.Get_atomicity()),
    "get_blocks": _get_blocks,
    "get_blocksize": _get_blocksize,
    "get_byte_offset": lambda file, offset, result: store_word(result, file.Get_byte_offset(offset)),
    "get_group": lambda file, result: store_handle(result, file.Get_group()),
    "get_info": lambda file, result: store_handle(result, file.Get_info()),
    "get_item_size": buffering.get_item_size,
    "get_locality": _get_locality,
    "get_position": lambda file, result: store_word(result, file.Get_position()),
    "get_position_shared": lambda file, result: store_word(result, file.Get_position_shared()),
    "get_size": lambda file, result: store_word(result, file.Get_size()),
    "get_splits": _get_splits,
    "get_terms": buffering.get_terms,
    "get_type_extent": _get_type_extent,
    "get_view": _get_view,
    "preallocate": lambda file, size: file.Preallocate(size),
    "seek": lambda file, offset, whence: file.Seek(offset, as_int(whence)),
    "seek_shared": lambda file, offset, whence: file.Seek_shared(offset, as_int(whence)),
    "set_atomicity": lambda file, flag: file.Set_atomicity(as_int(flag)),
    "set_info": lambda file, info: file.Set_info(wrap(MPI.Info, info)),
    "set_pointer": buffering.set_pointer,
    "set_size": lambda file, size: file.Set_size(size),
    "set_view": _set_view,
    "sync": lambda file: file.Sync(),
}
