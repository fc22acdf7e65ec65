"""Hadoop's short-circuit read: this host's DataNode checks a block's token, and passes the replica's descriptors.

  request   | version 28 | operation 87 | OpRequestShortCircuitAccessProto |
  answer    | BlockOpResponseProto | one byte, which carries the descriptors of the data and of its checksums |

The messages are those of Hadoop's datatransfer.proto, each after its length.
"""

import base64
import errno
import io
import os
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from mpiloc.errors import describe
from mpiloc.storage.protocol import BlockId, Token

PATIENCE_SECONDS = 5
# So long a DataNode that has not answered is left alone, as by Hadoop's client.
PAUSE_SECONDS = 600

_HEAD = struct.pack(">HB", 28, 87)
_SUCCESS = 0
_ERROR = 1
_ERROR_ACCESS_TOKEN = 5


class Refused(PermissionError):
    """The replica may be intact, and its DataNode may still stream it."""


class ShortCircuit:
    """Keeps the last replica open, since several splits in a row read it. Any thread may call it."""

    def __init__(self, socket_path: str) -> None:
        self._socket_path = socket_path
        self._lock = threading.Lock()
        self._last: tuple[BlockId | None, list[int]] = None, []
        self._paused_until = 0.0

    def open(self, block: BlockId, renew: Callable[[], Token]) -> list[BinaryIO]:
        """Give the files of the data and of the checksums. Raise Refused, or another OSError for a lost replica."""
        with self._lock:
            if self._last[0] != block:
                status, descriptors = self._ask(block)
                if status == _ERROR_ACCESS_TOKEN:
                    status, descriptors = self._ask(block._replace(token=renew()))
                if status == _ERROR:
                    raise FileNotFoundError(f"its DataNode cannot open blk_{block.number}")
                if status != _SUCCESS:
                    reason = "the block's token" if status == _ERROR_ACCESS_TOKEN else f"with the status {status}"
                    raise Refused(errno.EACCES, f"its DataNode refuses {reason}")
                for descriptor in self._last[1]:
                    os.close(descriptor)
                self._last = block, descriptors
            return [io.FileIO(os.dup(descriptor)) for descriptor in self._last[1]]

    def check(self) -> None:
        """Raise Refused unless a DataNode listens."""
        with self._connected():
            pass

    @contextmanager
    def _connected(self) -> Iterator[socket.socket]:
        try:
            if time.monotonic() < self._paused_until:
                raise OSError("timed out")
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(PATIENCE_SECONDS)
                connection.connect(self._socket_path)
                yield connection
        except OSError as error:
            if isinstance(error, TimeoutError):
                self._paused_until = time.monotonic() + PAUSE_SECONDS
            raise Refused(errno.EACCES, f"{self._socket_path}: {describe(error)}") from None

    def _ask(self, block: BlockId) -> tuple[int, list[int]]:
        with self._connected() as connection, ExitStack() as on_error:
            connection.sendall(_HEAD + _delimited(_request(block)))
            # Unbuffered, or the byte that carries the descriptors would be read without them.
            with connection.makefile("rb", buffering=0) as stream:
                answer = b"".join(stream.read(1) for _ in range(_read_varint(stream.read)))
            if len(answer) < 2 or answer[0] != 0x08:
                raise ConnectionError(errno.EPROTO, "the answer has no status")
            if answer[1] != _SUCCESS:
                return answer[1], []
            descriptors = socket.recv_fds(connection, 1, 2)[1]
            for descriptor in descriptors:
                on_error.callback(os.close, descriptor)
                os.set_inheritable(descriptor, False)
            if len(descriptors) != 2:
                raise ConnectionError(errno.EPROTO, "no descriptors came")
            on_error.pop_all()
            return _SUCCESS, descriptors


def _request(block: BlockId) -> bytes:
    extended_block = _field(1, block.pool.encode()) + _field(2, block.number) + _field(3, block.stamp)
    token = b"".join(_field(number, part) for number, part in enumerate(_parts_of(block.token), 1))
    return _field(1, _field(1, extended_block) + _field(2, token)) + _field(2, 1)


def _parts_of(token: Token | None) -> list[bytes]:
    """Its identifier, password, kind and service. Each follows its size, in the form of Hadoop's WritableUtils."""
    stream = io.BytesIO(base64.urlsafe_b64decode(token.text + "==") if token else b"")

    def size() -> int:
        first = int.from_bytes(stream.read(1), signed=True)
        return first if first >= 0 else int.from_bytes(stream.read(-112 - first))

    return [stream.read(size()) for _ in range(4)]


def _field(number: int, value: int | bytes) -> bytes:
    return (
        _varint(number << 3) + _varint(value)
        if isinstance(value, int)
        else _varint(number << 3 | 2) + _delimited(value)
    )


def _delimited(message: bytes) -> bytes:
    return _varint(len(message)) + message


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _read_varint(read: Callable[[int], bytes]) -> int:
    if not (byte := read(1)):
        raise ConnectionError(errno.ECONNRESET, "the DataNode has hung up")
    return byte[0] if byte[0] < 128 else byte[0] & 127 | _read_varint(read) << 7
