"""Writes through a client that fails at chosen calls, which real DataNodes cannot be made to do."""

import errno
import itertools
from contextlib import closing
from random import Random
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpiloc.storage import Entry
from mpiloc.storage.hdfs import resuming
from mpiloc.storage.hdfs.resuming import ResumingWriter

DATA = Random(1).randbytes(400)


class FailingClient:
    """A failure loses a random part of what was neither synced nor closed."""

    def __init__(self, failures, number=errno.EIO):
        self.files, self.safe, self.modified = {}, 0, 0
        self._failures, self._number, self._calls, self._random = failures, number, itertools.count(), Random(1)

    def open_new(self, path):
        self.files[path] = bytearray()
        return self.open_at_end(path)

    def open_at_end(self, path, new_lease=False):
        self._open = self.files[path]
        self.safe = len(self._open)
        return self

    def stat(self, path):
        return Entry(path, False, len(self.files[path]), 16, 3, modified=self.modified)

    def remove(self, path):
        del self.files[path]

    def recover_lease(self, path, wait):
        self.modified += 1
        return True

    def write(self, data):
        self._open += data
        if next(self._calls) in self._failures:
            del self._open[self._random.randint(self.safe, len(self._open)) :]
            raise OSError(self._number, "A DataNode is gone")

    def sync(self):
        self.write(b"")
        self.safe = len(self._open)

    close = sync


@pytest.fixture(autouse=True)
def short_segments():
    with patch.object(resuming, "SEGMENT_BYTES", 50), patch.object(resuming.time, "sleep"):
        yield


@given(
    st.sets(st.integers(0, 30), max_size=8),
    st.lists(st.integers(0, 400), max_size=8),
    st.sampled_from(["concat", "no concat", "append"]),
    st.sampled_from([None, lambda offset, length: DATA[offset : offset + length]]),
)
def test_every_byte_arrives_once(failures, cuts, way, reread):
    client, old = FailingClient(failures), b"old" * (way == "append")
    client.files["/f"] = bytearray(old)
    with closing(
        ResumingWriter(client, "/f", None, None if old else client.open_new, lambda: way == "concat", reread)
    ) as writer:
        for start, end in itertools.pairwise([0, *sorted(cuts), 400]):
            writer.write(DATA[start:end])
            if end % 2:
                writer.sync()
        writer.finish()
    assert b"".join(client.files[path] for path in writer.paths) == old + DATA
    assert [len(client.files[path]) for path in writer.paths[:-1]] == [64] * 6 * (way == "concat")


def test_a_full_quota_is_not_tried_again_and_spoils_the_file():
    client = FailingClient({0}, errno.EDQUOT)
    with closing(ResumingWriter(client, "/f", None, client.open_new)) as writer:
        for step in (lambda: writer.write(DATA), writer.finish):
            with pytest.raises(OSError) as raised:
                step()
            assert raised.value.errno == errno.EDQUOT


def test_an_append_is_not_resumed_in_anothers_file():
    client = FailingClient({0})
    client.files["/f"] = bytearray(b"old")
    with closing(ResumingWriter(client, "/f")) as writer:
        client.files["/f"], client.modified = bytearray(b"new"), 7
        with pytest.raises(OSError, match="Another program has changed"):
            writer.write(DATA)
    assert (client.files["/f"], client.modified) == (b"new", 7)
