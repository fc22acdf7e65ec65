"""Writes through a client that fails at chosen calls, which real DataNodes cannot be made to do."""

import errno
import itertools
from contextlib import closing
from random import Random
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpiloc import MpilocWarning
from mpiloc.storage import Entry
from mpiloc.storage.hdfs import relay, resuming, segments
from mpiloc.storage.hdfs.failures import RemoteError
from mpiloc.storage.hdfs.relay import Relay
from mpiloc.storage.hdfs.resuming import ResumingWriter

DATA = Random(1).randbytes(400)


class FailingClient:
    """A failure loses a random part of what was neither synced nor closed."""

    def __init__(self, failures, number=errno.EIO, kind=OSError, web=None):
        self.files, self.modified, self._kind = {}, 0, kind
        self.relay = Relay(web(self) if web else ClosedWeb(), {"dfs.data.transfer.protection": ""})
        self._failures, self._number, self._calls, self._random = failures, number, itertools.count(), Random(1)

    def open_new(self, path):
        self.files[path] = bytearray()
        return self.open_at_end(path)

    def open_at_end(self, path, new_lease=False):
        return FailingFile(self, self.files[path])

    def stat(self, path):
        return Entry(path, False, len(self.files[path]), 16, 3, modified=self.modified)

    def remove(self, path):
        del self.files[path]

    def recover_lease(self, path, wait):
        self.modified += 1
        return True

    def may_fail(self, content, safe):
        if next(self._calls) in self._failures:
            del content[self._random.randint(safe, len(content)) :]
            raise self._kind(self._number, "A DataNode is gone")


class FailingFile:
    file_id = None

    def __init__(self, client, content):
        self._client, self._content, self._safe = client, content, len(content)

    def write(self, data):
        self._content += data
        self._client.may_fail(self._content, self._safe)

    def sync(self):
        self.write(b"")
        self._safe = len(self._content)

    close = sync


class ClosedWeb:
    def status(self, path):
        raise ConnectionError(errno.EHOSTUNREACH, "No answer from WebHDFS")


class Web:
    """It appends through the failing client."""

    uses_https, is_encrypted = False, False

    def __init__(self, client):
        self._client, self.uploads = client, 0

    def located_blocks(self, path, length):
        return {"isUnderConstruction": True}

    def status(self, path):
        if path not in self._client.files:
            raise FileNotFoundError(path)
        return {"fileId": self.file_id(path), "length": len(self._client.files[path]), "encBit": self.is_encrypted}

    def file_id(self, path):
        return id(self._client.files[path])

    def server_defaults(self):
        return {"encryptDataTransfer": False}

    def find_datanode(self, path):
        pass

    def append(self, path, pieces, length, patience):
        self.uploads += 1
        self._client.modified += 1
        writer = self._client.open_at_end(path)
        for piece in pieces:
            writer.write(piece)
        writer.close()


@pytest.fixture(autouse=True)
def short_segments():
    with (
        patch.object(resuming, "COPY_BYTES", 70),
        patch.object(segments, "LEAST_SEGMENT_BYTES", 50),
        patch.object(relay, "UPLOAD_BYTES", 30),
        patch.object(resuming.time, "sleep"),
    ):
        yield


@pytest.mark.filterwarnings("ignore:a write waits")
@given(
    st.sets(st.integers(0, 30), max_size=8),
    st.lists(st.integers(0, 400), max_size=8),
    st.sampled_from(["concat", "no concat", "append"]),
    st.sampled_from([None, lambda offset, length: DATA[offset : offset + length]]),
    st.sampled_from([None, Web]),
)
def test_every_byte_arrives_once(failures, cuts, way, reread, web):
    client, old = FailingClient(failures, web=web), b"old" * (way == "append")
    client.files["/f"] = bytearray(old)

    def open_segment(path, start):
        own = reread and not old and (lambda offset, length: reread(start + offset, length))
        return ResumingWriter(client, client.relay, path, None, None if old else client.open_new, own or None)

    with closing(segments.SegmentedWriter("/f", open_segment, lambda: 64 if way == "concat" else None)) as writer:
        for start, end in itertools.pairwise([0, *sorted(cuts), 400]):
            writer.write(DATA[start:end])
            if end % 2:
                writer.sync()
        writer.finish()
    assert b"".join(client.files[path] for path in writer.paths) == old + DATA
    assert [len(client.files[path]) for path in writer.paths[:-1]] == [64] * 6 * (way == "concat")


def test_a_segment_that_cannot_be_closed_fails_the_whole():
    client = FailingClient(set())
    full = FailingClient({1}, errno.EDQUOT)

    def open_segment(path, start):
        own = client if start else full
        return ResumingWriter(own, own.relay, path, None, own.open_new)

    with closing(segments.SegmentedWriter("/f", open_segment, lambda: 50)) as writer:
        writer.write(DATA[:60])
        with pytest.raises(OSError) as raised:
            writer.finish()
    assert raised.value.errno == errno.EDQUOT


def test_a_full_quota_is_not_tried_again_and_fails_the_file():
    client = FailingClient({0}, errno.EDQUOT)
    with closing(ResumingWriter(client, client.relay, "/f", None, client.open_new)) as writer:
        for step in (lambda: writer.write(DATA), writer.finish):
            with pytest.raises(OSError) as raised:
                step()
            assert raised.value.errno == errno.EDQUOT


def test_an_append_is_not_resumed_in_anothers_file():
    client = FailingClient({0})
    client.files["/f"] = bytearray(b"old")
    with closing(ResumingWriter(client, client.relay, "/f")) as writer:
        client.files["/f"], client.modified = bytearray(b"new"), 7
        with pytest.raises(OSError, match="Another program has changed"):
            writer.write(DATA)
    assert (client.files["/f"], client.modified) == (b"new", 7)


def write_new(client):
    with closing(ResumingWriter(client, client.relay, "/f", None, client.open_new)) as writer:
        writer.write(DATA[:20])
        writer.finish()


def test_after_a_failure_this_file_and_the_next_are_relayed():
    client = FailingClient({0}, web=Web)
    for uploads in (1, 2):
        write_new(client)
        assert (client.files["/f"], client.relay.web.uploads) == (DATA[:20], uploads)


@pytest.mark.parametrize("protection", ["zone", "privacy"])
def test_protected_data_is_not_relayed_in_the_clear_but_waits(protection):
    client = FailingClient(range(20), web=Web)
    client.relay.web.is_encrypted = protection == "zone"
    client.relay._config["dfs.data.transfer.protection"] = protection
    with pytest.warns(MpilocWarning, match="waits until the NameNode misses a dead DataNode .WebHDFS has no HTTPS"):
        write_new(client)
    assert (client.files["/f"], client.relay.web.uploads) == (DATA[:20], 0)


def test_a_servers_refusal_is_not_waited_out():
    with pytest.raises(RemoteError):
        write_new(FailingClient(range(resuming.MOST_REFUSALS), kind=RemoteError))


def test_a_file_that_is_given_up_during_a_pause_does_not_come_back():
    client = FailingClient({1})
    writer = ResumingWriter(client, client.relay, "/f", None, client.open_new)
    writer.write(DATA[:20])
    resuming.time.sleep.side_effect = lambda _: writer.close()
    with pytest.raises(OSError, match="given up"):
        writer.finish()
    assert client.files == {}


def test_a_segment_that_is_longer_than_the_usual_copy_is_written_again_whole():
    client = FailingClient({2})

    def open_segment(path, start):
        return ResumingWriter(client, client.relay, path, None, client.open_new)

    with closing(segments.SegmentedWriter("/f", open_segment, lambda: 400)) as writer:
        writer.write(DATA[:100])
        writer.write(DATA[100:])
        writer.finish()
    assert (client.files, client.modified) == ({"/f": DATA}, 0)
