import mmap
import struct
import zlib
from contextlib import closing
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpiloc.storage.hdfs.replica import LocalReplica, open_in_folders, replica_path
from mpiloc.storage.protocol import BlockId

pytestmark = pytest.mark.usefixtures("each_path")
BLOCK = BlockId("BP-1", 1073741825 + (3 << 8), 1001)
DATA = Random(1).randbytes(9 * 512 + 77)
# How much further into its page a buffer starts than the bytes do in theirs. At 16 they pass through a scratch buffer.
SHIFTS = (0, 16)


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def write_replica(folder, kind=2):
    path = replica_path(folder, BLOCK)
    path.parent.mkdir(parents=True)
    path.write_bytes(DATA)
    sums = [(crc32c if kind == 2 else zlib.crc32)(DATA[at : at + 512]) for at in range(0, len(DATA), 512)]
    path.with_name(f"{path.name}_1001.meta").write_bytes(struct.pack(f">HBI{len(sums)}I", 1, kind, 512, *sums))
    return path


def read(folder, offset, length, shift=0):
    buffer = memoryview(mmap.mmap(-1, 2 * len(DATA)))[offset + shift :][:length]
    with closing(LocalReplica(open_in_folders([folder / "another disk", folder], BLOCK), len(DATA))) as replica:
        replica.read_into(offset, buffer)
    return buffer


@pytest.mark.parametrize("kind", [1, 2])
def test_any_range_reads_back(kind, tmp_path):
    assert crc32c(b"123456789") == 0xE3069283
    write_replica(tmp_path, kind)

    @given(st.integers(0, len(DATA)), st.integers(0, len(DATA)), st.sampled_from(SHIFTS))
    def check(one, other, shift):
        start, end = sorted((one, other))
        assert read(tmp_path, start, end - start, shift) == DATA[start:end]

    check()


@pytest.mark.parametrize("shift", SHIFTS)
def test_a_flipped_bit_is_found_in_every_chunk(tmp_path, shift):
    path = write_replica(tmp_path)
    for place in range(0, len(DATA), 467):
        path.write_bytes(DATA[:place] + bytes([DATA[place] ^ 1]) + DATA[place + 1 :])
        for offset, length in ((0, len(DATA)), (place ^ 1, 1)):
            with pytest.raises(OSError, match=f"checksum fails at byte {place // 512 * 512}"):
                read(tmp_path, offset, length, shift)


def test_truncated_and_missing_replicas(tmp_path):
    path = write_replica(tmp_path)
    path.write_bytes(DATA[:-1])
    with pytest.raises(OSError, match="truncated"):
        read(tmp_path, 0, len(DATA))
    path.unlink()
    with pytest.raises(FileNotFoundError):
        read(tmp_path, 0, 1)
