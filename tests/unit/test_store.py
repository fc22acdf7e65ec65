"""The store of a staged file against a plain model, here and over TCP."""

import errno
import socket
import struct
import threading
from contextlib import closing
from itertools import groupby
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpiloc.kernels.extents import Extents
from mpiloc.kernels.store import LocalStore, RemoteStore

SIZE = 20_000
RANGES = st.tuples(st.integers(0, 40) | st.integers(0, SIZE // 2), st.integers(1, 20) | st.integers(1, SIZE // 2))
STEPS = st.tuples(st.sampled_from(["put", "put", "stream", "truncate"]), st.lists(RANGES, min_size=1, max_size=4))


@pytest.fixture
def served():
    with closing(LocalStore()) as local:
        yield local, local.serve("127.0.0.1", "token")


def connected(port, token="token"):
    return closing(RemoteStore("127.0.0.1", port, token, "the test's store"))


@given(st.lists(STEPS, max_size=8), st.lists(RANGES, max_size=3), st.booleans())
def test_every_byte_is_its_last_write(steps, reads, readable):
    # 255 is never written.
    model, parts, end = bytearray([255]) * SIZE, [], 0
    with closing(LocalStore()) as local, connected(local.serve("127.0.0.1", "token")) as remote:
        for number, (kind, ranges) in enumerate(steps):
            extents = Extents.of(*zip(*(ranges if kind == "put" else ranges[:1]), strict=True))
            data = memoryview(Random(number).randbytes(extents.total).replace(b"\xff", b"\0"))
            if kind == "truncate":
                local.truncate(size := ranges[0][0])
                model[size:], end = b"\xff" * (SIZE - size), min(end, size)
                continue
            if kind == "put":
                (local, remote)[number % 2].put_extents(extents, data)
            else:
                local.release_part()
                local.begin_part(ranges[0][0], readable=readable)
                local.stream(ranges[0][0], data)
                parts.append((ranges[0][0], data))
            for offset, piece in extents.each(data):
                model[offset : offset + len(piece)], end = piece, max(end, offset + len(piece))
        for store in (local, remote):
            for offset, length in [(0, SIZE), *reads]:
                held, found = store.get(offset, length), memoryview(bytearray([255]) * length)
                for start, stop, part, origin in held.streamed:
                    found[start - offset : stop - offset] = parts[part][1][start - origin : stop - origin]
                held.lay_over(offset, found)
                assert (found, store.end()) == (model[offset : offset + length], end)
        for (start, data), is_changed in zip(parts, local.changed_parts(), strict=True):
            assert is_changed or model[start : start + len(data)] == data


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 10), st.integers(0, 2))), st.integers(0, 45))
def test_the_first_claim_of_a_byte_stands(claims, size):
    model = {}
    with closing(LocalStore()) as store:
        for start, length, rank in claims:
            expected = [model.setdefault(at, rank) for at in range(start, start + length)]
            owners = store.claim(start, start + length, rank)
            assert [owner.rank for owner in owners for _ in range(owner.start, owner.end)] == expected
        store.truncate(size)
        runs = [(rank, list(offsets)) for rank, offsets in groupby(range(size), model.get) if rank is not None]
        owners = [(offsets[0], offsets[-1] + 1, rank) for rank, offsets in runs]
        assert (store.owners(), store.last_owner()) == (owners, owners[-1] if owners else None)


def test_a_lock_waits_only_for_one_that_overlaps(served):
    local, port = served
    events = []

    def lock(start):
        with connected(port) as remote, remote.locked(start, start + 10):
            events.append(start)

    with local.locked(0, 10):
        (waiting := threading.Thread(target=lock, args=[9])).start()
        lock(20)
        waiting.join(0.1)
        events.append("unlocked")
    waiting.join()
    assert events == [20, "unlocked", 9]


def test_wrong_tokens_and_bad_requests_change_nothing(served):
    local, port = served
    local.put(0, memoryview(b"kept"))
    with connected(port, "guess") as unknown, pytest.raises(ConnectionError, match="the test's store"):
        unknown.put(0, memoryview(b"lost"))
    for put in ([1 << 40, 1, 0], [1, 0, 0, 0, 4], [1, 0, 0, -8, 0]):
        with socket.create_connection(("127.0.0.1", port), 10) as line:
            line.sendall(b"token" + struct.pack(f"{1 + len(put)}q", 0, *put))
            assert line.recv(1) == b""
    with connected(port) as remote:
        with pytest.raises(OSError) as raised:
            remote.put(1 << 62, memoryview(b"far"))
        assert (raised.value.errno, remote.get(0, 4).data) == (errno.EFBIG, b"kept")
