"""Answers libmpiloc's calls with `mpiloc.File`. Each gets the words of its C arguments."""

import _thread
import errno
import stat
import struct
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from inspect import signature

from mpi4py import MPI

from mpiloc import cleanup
from mpiloc.comm.waiting import poll
from mpiloc.errors import MpilocError
from mpiloc.file.api import unclosed
from mpiloc.file.api.buffers import Address
from mpiloc.file.api.handle import File
from mpiloc.file.api.hdfs_file import HdfsFile
from mpiloc.file.errors import FileError, as_mpi_errors, error_code
from mpiloc.file.pmpi import memory
from mpiloc.file.pmpi.memory import as_int, as_text, store_handle, store_int, store_word, wrap
from mpiloc.storage import Location


class Calls:
    """`detach` tells libmpiloc to make no more calls."""

    def __init__(self, detach: Callable[[], None]) -> None:
        self._detach = detach
        # By the handle that the program has, which is that of the first: a stand-in that the MPI library has opened.
        self._files: dict[int, tuple[MPI.File, File]] = {}
        self._without_file: dict[bytes, Callable[..., int | None]] = {
            b"File_open": self._open,
            b"File_close": self._close,
            b"File_delete": lambda path, *_: File.Delete(as_text(path)),
            b"stat": _stat,
            b"Finalize": lambda *_: self.end(0),
            b"exit": lambda status, *_: self.end(status or 1),
            b"Abort": self._abort,
        }

    def answer(self, name: bytes, holds_gil: bool, *words: int) -> int:
        """Give MPI's error code. No exception can pass through C."""
        stand_in = MPI.FILE_NULL
        try:
            if name in self._without_file:
                return self._without_file[name](*words) or MPI.SUCCESS
            stand_in, file = self._files[words[0]]
            request = _file_call(name)(file, *words[1:])
            if request and holds_gil:
                # The caller will wait with the GIL too, which would stop the request's thread.
                with suppress(MPI.Exception):
                    poll(request.Get_status)
        except BaseException as error:
            return _report(error, stand_in)
        return MPI.SUCCESS

    def end(self, status: int) -> None:
        self._detach()
        unclosed.end(status)

    def _abort(self, *_: int) -> None:
        self._detach()
        cleanup.briefly(unclosed.discard)

    def _open(self, comm: int, path: int, amode: int, info: int, result: int, *_: int) -> None:
        store_word(result, MPI.FILE_NULL.handle)
        group = wrap(MPI.Comm, comm)
        if not isinstance(group, MPI.Intracomm):
            raise FileError(MPI.ERR_COMM, "a file is opened on an intracommunicator")
        with as_mpi_errors():
            location, stand_in = Location.parse(as_text(path)), _open_stand_in()
        try:
            file = File._open_with_connector(group, location, as_int(amode), wrap(MPI.Info, info), through_pmpi=True)
        except BaseException:
            stand_in.Close()
            raise
        self._files[stand_in.handle] = stand_in, file
        store_word(result, stand_in.handle)

    def _close(self, pointer: int, *_: int) -> int:
        stand_in, file = self._files.pop(memory.load_pointer(pointer))
        must_tell = file.group_rank == 0 and not file.Get_amode() & MPI.MODE_RDONLY
        try:
            file.Close()
        except MPI.Exception as error:
            # On POSIX this call hardly ever fails, so few programs look. Here all that was written hangs on it.
            if must_tell:
                print(f"mpiloc: MPI_File_close has dropped what was written: {error}", file=sys.stderr, flush=True)
            return _report(error, stand_in)
        finally:
            stand_in.Close()
            store_word(pointer, MPI.FILE_NULL.handle)
        return MPI.SUCCESS


def _stat(path: int, result: int, *_: int) -> int:
    """Give an errno, and not one of MPI's codes."""
    try:
        location = Location.parse(as_text(path))
        entry = location.fs.stat(location.path)
    except (OSError, MpilocError) as error:
        return (error.errno or errno.EIO) if isinstance(error, OSError) else errno.EINVAL
    mode = entry.permission | (stat.S_IFDIR if entry.is_directory else stat.S_IFREG)
    memory.store_bytes(result, struct.pack("4q", mode, entry.size, max(entry.block_size, 512), entry.modified))
    return 0


def _open_stand_in() -> MPI.File:
    with tempfile.NamedTemporaryFile(prefix="mpiloc-") as empty:
        stand_in = MPI.File.Open(MPI.COMM_SELF, empty.name, MPI.MODE_RDONLY)
    # MPICH 5.0 takes no reference to the handler that a file inherits, but drops one at its close.
    stand_in.Get_errhandler()
    return stand_in


def _report(error: BaseException, stand_in: MPI.File) -> int:
    """Call the file's error handler, and give the code."""
    if isinstance(error, MPI.Exception):
        kind = error.Get_error_class()
    elif isinstance(error, ValueError | OverflowError | MemoryError):
        kind = MPI.ERR_NO_MEM if isinstance(error, MemoryError) else MPI.ERR_ARG
    else:
        kind = MPI.ERR_INTERN
        if isinstance(error, Exception):
            traceback.print_exception(error)
    code = error_code(kind, str(error) or type(error).__name__)
    with suppress(MPI.Exception, OSError):
        _call_handler(stand_in, code)
    if isinstance(error, KeyboardInterrupt):
        # Only a Python program has Ctrl-C raise, and it must get that once this call has returned.
        _thread.start_new_thread(_thread.interrupt_main, ())
    return code


def _call_handler(stand_in: MPI.File, code: int) -> None:
    handler = stand_in.Get_errhandler()
    is_fatal, returns = handler == MPI.ERRORS_ARE_FATAL, handler == MPI.ERRORS_RETURN
    handler.free()
    if is_fatal:
        cleanup.briefly(unclosed.discard)
    if returns:
        return
    # Open MPI does not take FILE_NULL here, but a new file has the same handler.
    file = stand_in if stand_in or MPI.get_vendor()[0] != "Open MPI" else _open_stand_in()
    file.Call_errhandler(code)
    if file is not stand_in:
        file.Close()


@cache
def _file_call(c_name: bytes) -> Callable[..., MPI.Request | None]:
    name = c_name.decode().removeprefix("File_")
    name, is_large = name.removesuffix("_c"), name.endswith("_c")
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
    method, first = getattr(HdfsFile, name), int("_at" in name)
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
    "get_amode": lambda file, result: store_int(result, file.Get_amode()),
    "get_atomicity": lambda file, result: store_int(result, file.Get_atomicity()),
    "get_blocks": _get_blocks,
    "get_blocksize": _get_blocksize,
    "get_byte_offset": lambda file, offset, result: store_word(result, file.Get_byte_offset(offset)),
    "get_group": lambda file, result: store_handle(result, file.Get_group()),
    "get_info": lambda file, result: store_handle(result, file.Get_info()),
    "get_locality": _get_locality,
    "get_position": lambda file, result: store_word(result, file.Get_position()),
    "get_position_shared": lambda file, result: store_word(result, file.Get_position_shared()),
    "get_size": lambda file, result: store_word(result, file.Get_size()),
    "get_splits": _get_splits,
    "get_type_extent": _get_type_extent,
    "get_view": _get_view,
    "preallocate": lambda file, size: file.Preallocate(size),
    "seek": lambda file, offset, whence: file.Seek(offset, as_int(whence)),
    "seek_shared": lambda file, offset, whence: file.Seek_shared(offset, as_int(whence)),
    "set_atomicity": lambda file, flag: file.Set_atomicity(as_int(flag)),
    "set_info": lambda file, info: file.Set_info(wrap(MPI.Info, info)),
    "set_size": lambda file, size: file.Set_size(size),
    "set_view": _set_view,
    "sync": lambda file: file.Sync(),
}
