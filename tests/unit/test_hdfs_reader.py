"""The choice among a replica's file, a DataNode and WebHDFS. Real replica files, and a stand-in for the client."""

import errno
import struct
import zlib
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpiloc import MpilocWarning
from mpiloc.storage.hdfs.reader import HdfsReader, LocalReadPath
from mpiloc.storage.hdfs.remote import DataNodeStream
from mpiloc.storage.hdfs.replica import open_in_folders, replica_path
from mpiloc.storage.protocol import Block, BlockId, StoredFile
from mpiloc.storage.versions import changed

DATA = Random(1).randbytes(5000)
# A short block in the middle, as concat leaves it. The last one is still being written.
EDGES, HOSTS = [0, 2048, 2700, 4748, 5000], [("here", "there"), ("there",), ("here",), ("there",)]
BLOCKS = [Block(start, end - start, hosts) for (start, end), hosts in zip(pairwise(EDGES), HOSTS, strict=True)]
IDS = [BlockId("BP-1", 1073741825 + number, 1001) for number in range(3)]
FILE = StoredFile("hdfs:///f", 5000, 2048, 2, BLOCKS, IDS, unfinished=252)


class Cluster:
    def __init__(self, folder):
        self.folder, self.transfers, self.failure, self.is_replaced, self.length = folder, [], None, False, 4748
        for index in (0, 2):
            data, path = DATA[EDGES[index] : EDGES[index + 1]], replica_path(folder, IDS[index])
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            sums = [zlib.crc32(data[at : at + 512]) for at in range(0, len(data), 512)]
            path.with_name(f"{path.name}_1001.meta").write_bytes(struct.pack(">HBI4I", 1, 1, 512, *sums))

    def file_length(self):
        return self.length

    def read_range_stream(self, offset, length):
        assert offset + length <= self.length, "the real client panics"
        self.transfers.append((offset, offset + length))
        for start in range(offset, offset + length, 300):
            if self.failure:
                raise self.failure
            yield DATA[start : min(start + 300, offset + length)]

    def check_version(self):
        if self.is_replaced:
            raise changed(FILE.url)

    def reader(self, direct=True, file=FILE):
        stream = DataNodeStream(FILE, lambda: self)
        ways = [LocalReadPath("direct", lambda block, _: open_in_folders([self.folder], block))] * direct
        return HdfsReader(file, "here", ways, stream, lambda at, size: DATA[at : at + size], self.check_version)


@pytest.fixture
def cluster(tmp_path):
    return Cluster(tmp_path)


def read(reader, offset, length, read_ahead_end=0):
    buffer = memoryview(bytearray(length))
    count = reader.read_into(offset, buffer, read_ahead_end)
    assert buffer[: count.total] == DATA[offset : offset + length]
    return count


@given(st.lists(st.tuples(*[st.integers(0, 6000)] * 3), max_size=6), st.booleans())
def test_any_reads_give_the_bytes_and_count_the_local_ones(cluster, reads, direct):
    local = {*range(2048), *range(2700, 4748)}
    with closing(cluster.reader(direct)) as reader:
        for offset, length, read_ahead_end in reads:
            assert read(reader, offset, length, read_ahead_end).local == len(
                local.intersection(range(offset, offset + length))
            )


@given(st.lists(st.tuples(st.integers(0, 5000), st.integers(1, 300)), max_size=3))
def test_a_ranks_part_of_a_block_list_has_its_blocks_with_their_ids_and_covers_the_file(ranges):
    blocks = [Block(100 * number, 100, (f"node{number}",)) for number in range(50)]
    whole = StoredFile("hdfs:///f", 5000, 100, 1, blocks, [BlockId("BP-1", number, 1) for number in range(49)])
    own = whole.around((start, start + length) for start, length in ranges)
    assert [0, *(block.offset + block.length for block in own.blocks)] == [
        *(block.offset for block in own.blocks),
        5000,
    ]
    assert len(own.blocks) <= 3 + 7 * len(ranges)
    for start, length in ranges:
        assert own.blocks_within(start - 1, start + length + 1) == whole.blocks_within(start - 1, start + length + 1)
    for index, (block, block_id) in enumerate(zip(own.blocks[:-1], own.block_ids, strict=False)):
        expected = (block.offset // 100,) * 2 if block.hosts else (None, 0)
        assert (own.number_of(index), block_id.number) == expected


def test_blocks_that_are_left_out_of_the_list_are_read_through_datanodes(cluster):
    blocks = [BLOCKS[0], Block(2048, 2700, ()), BLOCKS[3]]
    file = replace(FILE, blocks=blocks, block_ids=IDS[:1] * 3, block_numbers=[0, None, 3])
    with closing(cluster.reader(file=file)) as reader:
        assert (read(reader, 0, 5000).local, cluster.transfers) == (2048, [(2048, 4748)])


def test_only_remote_blocks_are_transferred_and_each_once(cluster):
    with closing(cluster.reader()) as reader:
        for offset in range(0, 5000, 100):
            read(reader, offset, 100, 5000)
    assert cluster.transfers == [(2048, 2700)]


@pytest.mark.parametrize("damage", [bytes(2048), DATA[:1000], None])
def test_a_damaged_replica_is_read_elsewhere_with_one_warning(cluster, damage):
    path = replica_path(cluster.folder, IDS[0])
    path.write_bytes(damage) if damage else path.unlink()
    with (
        closing(cluster.reader()) as reader,
        pytest.warns(MpilocWarning, match="no intact replica of block 0") as caught,
    ):
        assert [read(reader, 0, 4748) for _ in range(2)] == [(2048, 2700, 2048, 0, 0)] * 2
    assert len(caught) == 1


def test_a_replica_that_is_not_in_the_clients_folders_is_read_by_short_circuit(cluster):
    ways = [
        LocalReadPath(name, lambda block, _, folder=folder: open_in_folders([folder], block))
        for name, folder in (("direct", cluster.folder / "other"), ("short_circuit", cluster.folder))
    ]
    with closing(HdfsReader(FILE, "here", ways, DataNodeStream(FILE, lambda: cluster), None, None)) as reader:
        assert read(reader, 0, 4748) == (4096, 652, 0, 4096, 0)


def test_a_failed_transfer_names_the_block_and_is_begun_anew(cluster):
    with closing(cluster.reader()) as reader:
        read(reader, 2048, 100, 2700)
        cluster.failure = RuntimeError("All DataNodes failed: statistics")
        with pytest.raises(OSError, match=r"block 1 \(bytes 2048 to 2700, held by there\): All DataNodes failed: '"):
            read(reader, 2148, 400)
        cluster.failure = None
        assert read(reader, 2148, 400).remote == 400


@pytest.mark.parametrize("offset", [0, 2048, 4748])
def test_a_replaced_file_is_not_blamed_on_its_replicas(cluster, offset):
    replica_path(cluster.folder, IDS[0]).unlink()
    cluster.failure, cluster.is_replaced = RuntimeError("Replica not found"), True
    with closing(cluster.reader()) as reader, pytest.raises(OSError, match="was replaced") as raised:
        read(reader, offset, 10)
    assert (raised.value.errno, raised.value.filename) == (errno.ESTALE, FILE.url)


def test_a_file_that_has_shrunk_is_an_error(cluster):
    cluster.length = 2100
    with closing(cluster.reader()) as reader, pytest.raises(OSError, match="shrunk"):
        read(reader, 2048, 100)
