"""One process's share of a file that is being written: see src/overlay.hpp. Other processes reach it over TCP.

A connection begins with the store's token. A request is four int64, an operation and three arguments, and a reply is
an errno and a length, with so many bytes behind them. Only a put carries more: offsets, lengths and bytes.
"""

import os
import socket
import struct
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np

import _mpiloc_native as native
from mpiloc.kernels.extents import Extents

_PUT, _GET, _END, _CLAIM, _OWNERS, _LAST_OWNER, _LOCK, _UNLOCK = range(8)
_INT = struct.Struct("q")
_REQUEST = struct.Struct("4q")
_REPLY = struct.Struct("2q")
LARGEST_OFFSET = 1 << 62
# The most bytes in one put or get over TCP.
LARGEST_MESSAGE = 64 << 20
CONNECT_SECONDS = 10
# A store that is crowded with unknown peers may drop a connection before its token has come: see src/gate.hpp.
CONNECT_TRIES = 100


class OwnedRange(NamedTuple):
    """A range of the file, and the process whose store holds it."""

    start: int
    end: int
    rank: int


class Streamed(NamedTuple):
    start: int
    end: int
    part: int
    part_start: int


class Held(NamedTuple):
    """What a store knows of a range. Where a bit of `marks` is set, `data` counts; with no marks, all of it does."""

    streamed: list[Streamed]
    marks: memoryview
    data: memoryview

    @property
    def is_whole(self) -> bool:
        return bool(self.data) and not self.marks

    def lay_over(self, offset: int, into: memoryview) -> None:
        if self.marks:
            written = np.unpackbits(np.asarray(self.marks), bitorder="little")[offset % 8 :][: len(into)]
            np.copyto(np.asarray(into), np.asarray(self.data), where=written.view(bool))
        elif self.data:
            into[:] = self.data


class Store(ABC):
    """Any thread may call any method. A failure of the disk or of the connection is an OSError."""

    def put(self, offset: int, data: memoryview) -> None:
        self._put(_INT.pack(offset), _INT.pack(len(data)), data)

    def put_extents(self, extents: Extents, packed: memoryview) -> None:
        self._put(extents.offsets.tobytes(), extents.lengths.tobytes(), packed)

    def get(self, offset: int, length: int) -> Held:
        reply = self._ask(_GET, offset, length)
        count, marks = reply[:16].cast("q")
        rest = reply[16 + 32 * count :]
        streamed = map(Streamed._make, struct.iter_unpack("4q", reply[16 : 16 + 32 * count]))
        return Held(list(streamed), rest[:marks], rest[marks:])

    def end(self) -> int:
        """Give the offset behind the last byte that was written here."""
        return self._ask(_END).cast("q")[0]

    def claim(self, start: int, end: int, rank: int) -> list[OwnedRange]:
        """Make a rank the owner of whatever has none in a range, and give the range's owners."""
        return _owners(self._ask(_CLAIM, start, end, rank))

    def owners(self, start: int = 0, end: int = LARGEST_OFFSET) -> list[OwnedRange]:
        return _owners(self._ask(_OWNERS, start, end))

    def last_owner(self, up_to: int = LARGEST_OFFSET) -> OwnedRange | None:
        return next(iter(_owners(self._ask(_LAST_OWNER, up_to))), None)

    @contextmanager
    def locked(self, start: int, end: int) -> Iterator[None]:
        """Wait until nobody else has locked a byte of the range."""
        self._ask(_LOCK, start, end)
        try:
            yield
        finally:
            self._ask(_UNLOCK, start, end)

    @abstractmethod
    def _ask(self, operation: int, a: int = 0, b: int = 0, c: int = 0) -> memoryview: ...

    @abstractmethod
    def _put(self, offsets: bytes, lengths: bytes, packed: memoryview) -> None: ...


class LocalStore(Store):
    """Its files lie in TMPDIR and have no names, so they go however the process ends."""

    def __init__(self) -> None:
        with tempfile.TemporaryFile() as data, tempfile.TemporaryFile() as marks:
            self._native = native.Store(data.fileno(), marks.fileno())
        self._listener: socket.socket | None = None

    def serve(self, address: str, token: str) -> int:
        """Answer those who know the token, until `close`. Give the port."""
        self._listener = socket.create_server((address, 0), backlog=socket.SOMAXCONN)
        self._native.serve(os.dup(self._listener.fileno()), token)
        return int(self._listener.getsockname()[1])

    def begin_part(self, start: int, *, readable: bool) -> None:
        self._native.begin_part(start, readable)

    def stream(self, offset: int, data: memoryview) -> None:
        _naming_tmpdir(self._native.stream, offset, data)

    def copy(self, offset: int, length: int, *, for_part: bool = False) -> memoryview:
        self._native.copy(offset, data := bytearray(length), for_part)
        return memoryview(data)

    def release_part(self) -> None:
        self._native.release_part()

    def changed_parts(self) -> list[bool]:
        return [bool(flag) for flag in self._native.changed_parts()]

    def parts_in_use(self) -> set[int]:
        return {part for *_, part in self.streamed()}

    def streamed(self) -> list[tuple[int, int, int]]:
        """Give the start, the end and the number of each range of a part that still counts, unless a put covers it."""
        return list(struct.iter_unpack("3q", self._native.streamed()))

    def written(self, offset: int, length: int) -> Extents:
        """Give what has been put in a range, and has not gone on to a part."""
        bounds = np.frombuffer(self._native.written(offset, offset + length), np.int64)
        return Extents(bounds[::2].copy(), bounds[1::2] - bounds[::2])

    def truncate(self, size: int) -> None:
        """Drop the bytes from an offset on, and their owners."""
        self._native.truncate(size)

    def close(self) -> None:
        if self._listener:
            with self._listener, suppress(OSError):
                self._listener.shutdown(socket.SHUT_RDWR)
        self._listener = None
        # Its files close with it.
        self.__dict__.pop("_native", None)

    def _ask(self, operation: int, a: int = 0, b: int = 0, c: int = 0) -> memoryview:
        return self._native.answer(operation, a, b, c)

    def _put(self, offsets: bytes, lengths: bytes, packed: memoryview) -> None:
        _naming_tmpdir(self._native.put, offsets, lengths, packed)


class RemoteStore(Store):
    """Another process's store, which `name` names in errors. It connects at the first call."""

    def __init__(self, host: str, port: int, token: str, name: str) -> None:
        self._address = (host, port)
        self._token = token
        self._name = name
        self._line: socket.socket | None = None
        self._turn = threading.Lock()

    def close(self) -> None:
        if self._line:
            self._line.close()
        self._line = None

    def _ask(self, operation: int, a: int = 0, b: int = 0, c: int = 0) -> memoryview:
        return self._exchange(_REQUEST.pack(operation, a, b, c))

    def _put(self, offsets: bytes, lengths: bytes, packed: memoryview) -> None:
        self._exchange(b"".join((_REQUEST.pack(_PUT, len(offsets) // 8, len(packed), 0), offsets, lengths, packed)))

    def _exchange(self, request: bytes) -> memoryview:
        with self._turn:
            # A line on which a request was cut short, by Ctrl-C too, is not used again.
            line = self._line
            self._line = None
            try:
                line = line or self._connect()
                failure, reply = _round_trip(line, request)
            except OSError as error:
                raise ConnectionError(f"TCP does not reach {self._name}: {error.strerror or error}") from None
            self._line = line
        if failure:
            raise OSError(failure, os.strerror(failure), f"TMPDIR of {self._name}")
        return reply

    def _connect(self) -> socket.socket:
        for _ in range(CONNECT_TRIES):
            line = socket.create_connection(self._address, CONNECT_SECONDS)
            line.settimeout(None)
            line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with suppress(ConnectionError):
                # The answer to a harmless request shows that the connection is admitted.
                _round_trip(line, self._token.encode() + _REQUEST.pack(_END, 0, 0, 0))
                return line
            line.close()
        raise ConnectionError("it does not admit this rank")


def _round_trip(line: socket.socket, request: bytes) -> tuple[int, memoryview]:
    """Give the reply's errno and its bytes."""
    line.sendall(request)
    failure, length = _REPLY.unpack(_receive(line, _REPLY.size))
    return failure, _receive(line, length)


def _owners(reply: memoryview) -> list[OwnedRange]:
    return list(map(OwnedRange._make, struct.iter_unpack("3q", reply)))


def _receive(line: socket.socket, length: int) -> memoryview:
    whole = rest = memoryview(bytearray(length))
    while rest:
        if not (count := line.recv_into(rest)):
            raise ConnectionError("it has closed the connection")
        rest = rest[count:]
    return whole


def _naming_tmpdir(write: Callable[..., None], *arguments: object) -> None:
    try:
        write(*arguments)
    except OSError as error:
        error.filename = f"{tempfile.gettempdir()} on {socket.gethostname()}"
        raise
