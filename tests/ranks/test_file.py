"""The calls and reads that the differential test cannot compare. At least two ranks.

A `case_` holds on any storage, and an `hdfs_` only on HDFS.
"""

import copy
import pickle
import time
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pytest
from handles import COMM, DATA, RANK, RANKS, UNSUPPORTED, UPDATE, WRITE, opened
from mpi4py import MPI
from resident import WORLD, load, names_in, raises, store

import mpiloc
from mpiloc.storage import ReadCount
from mpiloc.storage.hdfs.reader import HdfsReader
from mpiloc.storage.posix.reader import PosixReader


def test_open_refuses_with_mpis_classes(folder):
    store(folder / "f", DATA)
    for location, amode, kind, phrase in (
        (folder / "missing", MPI.MODE_RDONLY, MPI.ERR_NO_SUCH_FILE, "missing"),
        (folder / "missing", MPI.MODE_WRONLY, MPI.ERR_NO_SUCH_FILE, "missing"),
        (folder, MPI.MODE_RDONLY, MPI.ERR_BAD_FILE, "directory"),
        (folder / "f", WRITE | MPI.MODE_EXCL, MPI.ERR_FILE_EXISTS, "MODE_EXCL"),
        (folder / "missing", MPI.MODE_RDWR, MPI.ERR_NO_SUCH_FILE, "missing"),
        (folder / "f", MPI.MODE_RDWR | MPI.MODE_SEQUENTIAL, MPI.ERR_AMODE, "MODE_SEQUENTIAL"),
        (folder / "f", MPI.MODE_RDONLY | MPI.MODE_CREATE, MPI.ERR_AMODE, "MODE_CREATE"),
        (folder / "f", MPI.MODE_CREATE, MPI.ERR_AMODE, "exactly one"),
        (folder / "f", WRITE if RANK else MPI.MODE_RDONLY, MPI.ERR_NOT_SAME, "same"),
    ):
        with raises(kind, phrase):
            opened(location, amode)
    with raises(UNSUPPORTED, "MODE_WRONLY"):
        opened(folder / "f", MPI.MODE_RDWR, write_mode="HFLUSH")
    assert (load(folder / "f"), names_in(folder)) == (DATA, ["f"])


def test_one_ranks_bad_hint_fails_all(folder):
    bad = {"hdfs_blocksize": "1000", "hdfs_replication": "0", "hdfs_buffersize": "lots", "write_mode": "SOON"}
    for name, value in (bad | {"hdfs_set_locality": "2"}).items():
        with raises(MPI.ERR_INFO_VALUE, name):
            opened(folder / "f", WRITE, **({name: value} if RANK == RANKS - 1 else {}))
    assert names_in(folder) == []


def test_calls_refuse_with_mpis_classes(folder):
    store(folder / "f", DATA)
    fh = opened(folder / "f")
    fh.Set_view(0, MPI.INT)
    for kind, call in (
        (MPI.ERR_READ_ONLY, lambda: fh.Write(b"1234")),
        (MPI.ERR_READ_ONLY, lambda: fh.Set_size(0)),
        (MPI.ERR_ARG, lambda: fh.Read_at(-1, bytearray(4))),
        (MPI.ERR_ARG, lambda: fh.Seek(-1)),
        (MPI.ERR_ARG, lambda: fh.Seek_shared(-1)),
        (MPI.ERR_ARG, lambda: fh.Set_view(-1 if RANK else 0)),
        (MPI.ERR_ARG, lambda: fh.Set_view(0, MPI.DOUBLE, MPI.INT)),
        (MPI.ERR_UNSUPPORTED_DATAREP, lambda: fh.Set_view(datarep="external32")),
        (MPI.ERR_IO, lambda: fh.Read(bytearray(3))),
        (MPI.ERR_IO, lambda: fh.Read_ordered(bytearray(3 if RANK else 4))),
        (MPI.ERR_IO, lambda: fh.Read_all(bytearray(3))),
        (MPI.ERR_IO, lambda: fh.Read_all_end(bytearray(4))),
        (BufferError, lambda: fh.Read(b"1234")),
        (ValueError, lambda: fh.Read([bytearray(4), 2, MPI.INT])),
    ):
        with raises(kind):
            call()
    assert (fh.Get_position(), fh.Get_position_shared(), fh.Get_view()[1]) == (0, 0, MPI.INT)
    assert fh != MPI.FILE_NULL
    fh.Close()
    assert fh == MPI.FILE_NULL
    with raises(MPI.ERR_FILE, "closed"):
        fh.Get_size()
    fh = opened(folder / "g", WRITE | MPI.MODE_SEQUENTIAL)
    with raises(MPI.ERR_ACCESS):
        fh.Read_shared(bytearray(1))
    with raises(UNSUPPORTED, "SEQUENTIAL"):
        fh.Write(b"x")
    fh.Write_ordered(b"x")
    fh.Set_view(MPI.DISPLACEMENT_CURRENT)
    assert fh.Get_view()[0] == RANKS
    fh.Close()


def test_the_current_displacement_counts_a_late_ranks_write(folder):
    fh = opened(folder / "f", WRITE | MPI.MODE_SEQUENTIAL)
    if RANK == 1:
        time.sleep(0.1)
        fh.Write_shared(b"head")
    fh.Set_view(MPI.DISPLACEMENT_CURRENT)
    fh.Write_ordered(bytes([RANK]))
    fh.Close()
    assert load(folder / "f") == b"head" + bytes(range(RANKS))


def test_one_ranks_mistake_in_a_collective_read_holds_up_nobody(folder):
    store(folder / "f", DATA)
    fh, buffer = opened(folder / "f", UPDATE), bytearray(1000)
    fh.Set_view(RANK, MPI.BYTE, MPI.BYTE.Create_resized(0, RANKS).Commit())
    for read in (fh.Read_at_all, lambda *arguments: (fh.Read_at_all_begin(*arguments), fh.Read_at_all_end(buffer))):
        with raises(MPI.ERR_ARG) if RANK == 1 else nullcontext():
            read(-(RANK == 1), buffer)
    fh.Close()
    assert buffer == (bytes(1000) if RANK == 1 else DATA[RANK::RANKS][:1000])


def test_every_form_of_buffer(folder):
    store(folder / "f", DATA)
    fh, status = opened(folder / "f"), MPI.Status()
    backwards = MPI.INT.Create_indexed([1, 1], [1, 0]).Commit()
    for describe, size, expected in (
        (lambda b: b.reshape(2, 2, order="F"), 16, DATA[:16]),
        (lambda b: [b, "i"], 16, DATA[:16]),
        (lambda b: [b, 3], 12, DATA[:12] + bytes(4)),
        (lambda b: [b, (2, 1), MPI.INT], 8, bytes(4) + DATA[:8] + bytes(4)),
        (lambda b: (b, 1, 3, MPI.INT), 4, bytes(12) + DATA[:4]),
        (lambda b: [b, None, MPI.SHORT], 16, DATA[:16]),
        (lambda b: [b, 1, backwards], 8, DATA[4:8] + DATA[:4] + bytes(8)),
        (
            lambda b: [MPI.BOTTOM, 1, MPI.INT.Create_hindexed([2], [MPI.Get_address(b)]).Commit()],
            8,
            DATA[:8] + bytes(8),
        ),
        (lambda b: [None, 0, MPI.INT], 0, bytes(16)),
    ):
        buffer = np.zeros(4, np.int32)
        fh.Read_at(0, describe(buffer), status)
        assert (status.Get_count(MPI.BYTE), buffer.tobytes()) == (size, expected)
    fh.Close()


def test_requests_are_waited_for_with_ordinary_ones(folder):
    store(folder / "f", DATA)
    fh, buffer, received = opened(folder / "f"), bytearray(30_000), bytearray(1)
    ring = [COMM.Irecv(received, (RANK - 1) % RANKS), COMM.Isend(bytes([RANK]), (RANK + 1) % RANKS)]
    statuses = []
    MPI.Request.Waitall([fh.Iread_at(0, buffer), *ring], statuses)
    assert (buffer[:20_000], statuses[0].Get_count(), received[0]) == (DATA, 20_000, (RANK - 1) % RANKS)
    # The bytes arrive while this thread computes, and calls neither MPI nor the file.
    buffer = bytearray(20_000)
    request = fh.Iread_at(0, buffer)
    while buffer != DATA:
        pass
    request.Wait()
    fh.Close()


def test_shared_pointer_moves_while_its_holder_computes(folder):
    store(folder / "f", DATA)
    fh, buffer = opened(folder / "f"), bytearray(10)
    if RANK == 0:
        # Its own calls are not messages, and drive no progress.
        while fh.Get_position_shared() < 200 * (RANKS - 1):
            sum(range(10_000))
    taken = [(fh.Read_shared(buffer), bytes(buffer))[1] for _ in range(20 if RANK else 0)]
    everyones = sorted(record for records in WORLD.allgather(taken) for record in records)
    assert everyones == sorted(DATA[at : at + 10] for at in range(0, 200 * (RANKS - 1), 10))
    fh.Close()


def test_unbound_calls_copies_and_pickling(folder):
    store(folder / "f", DATA)
    fh, buffer = opened(folder / "f"), bytearray(5)
    mpiloc.File.Read_at(fh, 3, buffer)
    assert (buffer, mpiloc.File.Get_size(fh), mpiloc.File(fh) == fh) == (DATA[3:8], len(DATA), True)
    assert (fh.size, fh.amode, fh.group_size, fh.atomicity) == (len(DATA), MPI.MODE_RDONLY, RANKS, False)
    for duplicate in (pickle.dumps, copy.copy):
        with raises(ValueError, "cannot serialize"):
            duplicate(fh)
    mpiloc.File.Close(fh)
    assert not fh


def test_splits_keep_to_whole_records(folder):
    store(folder / "f", DATA, block_size=4096)
    fh = opened(folder / "f")
    fh.Set_view(8, MPI.DOUBLE.Create_contiguous(3).Commit())
    for options, header, size in (({"record_size": 199, "header": 100}, 100, 199), ({"by_etype": True}, 8, 24)):
        own = [range(split.offset, split.end, size) for split in fh.Get_splits(**options)]
        assert sorted(at for each in WORLD.allgather(own) for starts in each for at in starts) == [
            *range(header, len(DATA), size)
        ]
        # On HDFS so small a file stays with the hosts that happen to hold it.
        assert own or folder.scheme == "hdfs"
    with raises(MPI.ERR_ARG, "20000 bytes are not a header of 0 and whole records of 7"):
        fh.Get_splits(record_size=7)
    fh.Close()


def read_column_bands(location, rows, **hints):
    """Give the bytes that the ranks have read from the file: those that lay on their own hosts, and the others."""
    grid, counts = np.frombuffer(load(location), np.uint8).reshape(rows, RANKS, -1), [ReadCount()]
    fh, band = opened(location, **hints), np.empty_like(grid[:, RANK])
    fh.Set_view(0, MPI.BYTE, MPI.BYTE.Create_subarray(grid.shape, (rows, 1, grid.shape[2]), (0, RANK, 0)).Commit())
    kind = HdfsReader if location.scheme == "hdfs" else PosixReader
    read_into = kind.read_into
    with patch.object(kind, "read_into", lambda *arguments: counts.append(read_into(*arguments)) or counts[-1]):
        fh.Iread_at_all(0, band).Wait()
        assert (band == grid[:, RANK]).all()
        band[:] = 0
        fh.Read_all(band)
    fh.Close()
    assert (band == grid[:, RANK]).all()
    return np.sum(WORLD.allgather(np.sum(counts, axis=0)), axis=0).tolist()[:2]


def test_interleaved_collective_reads_read_each_byte_once_and_locally(folder):
    fh = opened(folder / "f", WRITE)
    fh.Write_ordered(DATA)
    fh.Close()
    assert read_column_bands(folder / "f", 200, hdfs_buffersize=4096) == [2 * RANKS * len(DATA), 0]


def test_a_pending_collective_read_holds_up_no_independent_call(folder):
    store(folder / "f", DATA)
    fh, buffer = opened(folder / "f"), bytearray(1000)
    fh.Set_view(RANK, MPI.BYTE, MPI.BYTE.Create_resized(0, RANKS).Commit())
    if RANK:
        WORLD.barrier()
    request = fh.Iread_all(buffer)
    fh.Read_at(0, bytearray(1))
    if not RANK:
        WORLD.barrier()
    request.Wait()
    assert buffer == DATA[RANK::RANKS][:1000]
    fh.Close()


def test_one_files_hints_open_another(folder):
    first = opened(folder / "f", WRITE)
    second = opened(folder / "g", WRITE, **dict(first.Get_info().items()))
    assert dict(second.Get_info().items()) == dict(first.Get_info().items())
    first.Close()
    second.Close()


@pytest.mark.hdfs
def test_hints_in_force(folder):
    fh = opened(folder / "f", WRITE, hdfs_blocksize="8KiB", hdfs_replication=2, hdfs_buffersize=4096)
    expected = {"hdfs_blocksize": "8192", "hdfs_replication": "2", "write_mode": "WRITE_ON_CLOSE"}
    assert dict(fh.Get_info().items()) == expected | {"hdfs_buffersize": "4096", "hdfs_set_locality": "1"}
    fh.Write_ordered(DATA)
    fh.Close()
    fh = mpiloc.File.Open(COMM, str(folder / "f"))
    assert dict(fh.Get_info().items()).items() >= expected.items()
    assert (fh.Get_blocksize(), fh.Get_locality(0, 1)[1], fh.size) == (8192, 2, RANKS * len(DATA))
    fh.Close()
    with raises(MPI.ERR_INFO_VALUE, "hdfs_replication"):
        opened(folder / "g", WRITE, hdfs_replication=1000)
    assert names_in(folder) == ["f"]
