"""file_cases.py DIRECTORY: what the differential test cannot compare. At least two ranks.

A `case_` holds on any storage, and an `hdfs_` only on HDFS.
"""

from random import Random

import numpy as np
from mpi4py import MPI
from resident import WORLD, load, names_in, raises, serve_cases, store

import mpiloc
from mpiloc.file.hdfs_access import HdfsFile

COMM, RANK, RANKS = MPI.COMM_WORLD, WORLD.rank, WORLD.size
DATA = Random(1).randbytes(20_000)
WRITE = MPI.MODE_WRONLY | MPI.MODE_CREATE
UNSUPPORTED = MPI.ERR_UNSUPPORTED_OPERATION


def opened(location, amode=MPI.MODE_RDONLY, comm=COMM, **hints):
    info = MPI.Info.Create({"hdfs_blocksize": "4096"} | {name: str(value) for name, value in hints.items()})
    if location.is_hdfs:
        return mpiloc.File.Open(comm, str(location), amode, info)
    return HdfsFile.open(comm, location, amode, info)


def case_open_refuses_with_mpis_classes(folder):
    store(folder / "f", DATA)
    for location, amode, kind, phrase in (
        (folder / "missing", MPI.MODE_RDONLY, MPI.ERR_NO_SUCH_FILE, "missing"),
        (folder / "missing", MPI.MODE_WRONLY, MPI.ERR_NO_SUCH_FILE, "missing"),
        (folder, MPI.MODE_RDONLY, MPI.ERR_BAD_FILE, "directory"),
        (folder / "f", WRITE | MPI.MODE_EXCL, MPI.ERR_FILE_EXISTS, "MODE_EXCL"),
        (folder / "f", MPI.MODE_RDWR, UNSUPPORTED, "read-write"),
        (folder / "f", MPI.MODE_RDONLY | MPI.MODE_CREATE, MPI.ERR_AMODE, "MODE_CREATE"),
        (folder / "f", MPI.MODE_CREATE, MPI.ERR_AMODE, "exactly one"),
        (folder / "f", WRITE if RANK else MPI.MODE_RDONLY, MPI.ERR_NOT_SAME, "same"),
    ):
        with raises(kind, phrase):
            opened(location, amode)
    assert (load(folder / "f"), names_in(folder)) == (DATA, ["f"])


def case_one_ranks_bad_hint_fails_all(folder):
    bad = {"hdfs_blocksize": "1000", "hdfs_replication": "0", "hdfs_buffersize": "lots", "write_mode": "SOON"}
    for name, value in (bad | {"hdfs_set_locality": "2"}).items():
        with raises(MPI.ERR_INFO_VALUE, name):
            opened(folder / "f", WRITE, **({name: value} if RANK == RANKS - 1 else {}))
    assert names_in(folder) == []


def case_calls_refuse_with_mpis_classes(folder):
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


def case_every_form_of_buffer(folder):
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


def case_requests_are_waited_for_with_ordinary_ones(folder):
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


def case_shared_pointer_moves_while_its_holder_computes(folder):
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


def case_bytes_written_twice_fail_all_and_keep_the_old_file(folder):
    store(folder / "f", DATA)
    small, large = b"x" * 10, b"y" * 5000
    for first, second in ((small, small), (small, large), (large, large)):
        fh = opened(folder / "f", WRITE)
        if RANK < 2:
            fh.Write_at(100 + 5 * RANK, (first, second)[RANK])
        with raises(UNSUPPORTED, "byte 105 is written twice"):
            fh.Close()
    fh = opened(folder / "f", WRITE)
    fh.Write_at_all(10 * RANK, small)
    with raises(UNSUPPORTED, "written twice"):
        fh.Write_at_all(1000 * RANK if RANK != 1 else 10, b"" if RANK == 0 else small)
    with raises(UNSUPPORTED, "written twice"):
        fh.Close()
    assert (load(folder / "f"), names_in(folder)) == (DATA, ["f"])


def case_a_failed_request_keeps_its_class_and_message(folder):
    fh = opened(folder / "f", WRITE)
    fh.Write_at(10 * RANK, b"12345")
    with raises(UNSUPPORTED, "written twice"):
        fh.Iwrite_at(10 * RANK, b"1").Wait()
    with raises(UNSUPPORTED):
        fh.Close()
    assert names_in(folder) == []


def case_the_file_appears_at_close(folder):
    fh = opened(folder / "f", WRITE)
    fh.Write_at(5000 * RANK, DATA[:5000])
    assert fh.Get_size() == 5000 * (RANK + 1)
    fh.Sync()
    assert (fh.Get_size(), (folder / "f").find()) == (5000 * RANKS, None)
    fh.Preallocate(5000 * RANKS + 3)
    fh.Close()
    assert load(folder / "f") == DATA[:5000] * RANKS + bytes(3)


def case_delete_and_delete_on_close(folder):
    store(folder / "old", DATA)
    opened(folder / "old", MPI.MODE_RDONLY | MPI.MODE_DELETE_ON_CLOSE).Close()
    fh = opened(folder / "new", WRITE | MPI.MODE_DELETE_ON_CLOSE)
    fh.Write_ordered(b"x")
    fh.Close()
    store(folder / "third", DATA)
    WORLD.from_root(lambda: mpiloc.File.Delete(str(folder / "third")))
    assert names_in(folder) == []
    with raises(MPI.ERR_NO_SUCH_FILE):
        mpiloc.File.Delete(str(folder / "third"))


def case_hflush_shows_each_write_and_can_run_twice(folder):
    for text in (DATA[:9000], DATA[9000:15_000]):
        before = load(folder / "f") if (folder / "f").find() else b""
        WORLD.barrier()
        fh = opened(folder / "f", WRITE, write_mode="HFLUSH")
        for end in range(3000, len(text) + 1, 3000):
            if RANK == 1:
                fh.Write(text[end - 3000 : end])
            WORLD.barrier()
            assert load(folder / "f") == text[:end]
            WORLD.barrier()
        fh.Close()
        assert (load(folder / "f"), names_in(folder)) == (text + before[len(text) :], ["f"])


def case_hflush_has_one_writer_who_writes_in_order(folder):
    store(folder / "f", DATA)
    for offender, phrase in ((0, "rank 1 does"), (1, "in order")):
        fh = opened(folder / "f", WRITE, write_mode="HFLUSH")
        if RANK == 1:
            fh.Write(b"first")
        WORLD.barrier()
        if offender == RANK:
            with raises(UNSUPPORTED, phrase):
                fh.Write_at(2, b"second")
        with raises(UNSUPPORTED, phrase):
            fh.Close()
        assert (load(folder / "f"), names_in(folder)) == (DATA, ["f"])
        WORLD.barrier()


def hdfs_hints_in_force(folder):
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


def hdfs_ranks_write_to_their_own_nodes_and_find_their_blocks(folder):
    fh = opened(folder / "f", WRITE, hdfs_replication=1)
    fh.Write_ordered(DATA[:6000])
    fh.Close()
    hosts = WORLD.allgather(MPI.Get_processor_name())
    for hints in ({}, {"hdfs_set_locality": 1}):
        fh = opened(folder / "f", **hints)
        if RANK == RANKS - 1:
            assert fh.Get_locality(0, fh.Get_size()) == ([[host] for host in hosts for _ in range(2)], 1)
        assert [block.length for block in fh.Get_blocks()] == [4096, 1904] * RANKS
        assert fh.Get_locality(5999, 6001)[0] == [[hosts[0]], [hosts[1]]]
        assert fh.Get_locality(6000, 6000)[0] == fh.Get_locality(10**9, 10**10)[0] == []
        assert [(split.offset, split.length) for split in fh.Get_splits()] == [
            (6000 * RANK, 4096),
            (6000 * RANK + 4096, 1904),
        ]
        fh.Close()
    fh, buffer = opened(folder / "f", hdfs_set_locality=0), bytearray(6000)
    fh.Read_at(6000, buffer)
    assert (fh.Get_locality(0, 1), buffer) == ((None, 0), DATA[:6000])
    fh.Close()


def hdfs_interleaved_writes_make_whole_blocks(folder):
    mine = MPI.INT.Create_resized(0, 4 * RANKS).Commit()
    fh = opened(folder / "f", WRITE)
    fh.Set_view(4 * RANK, MPI.INT, mine)
    fh.Write_all(np.arange(RANK, 4096 * RANKS, RANKS, np.int32))
    fh.Close()
    assert load(folder / "f") == np.arange(4096 * RANKS, dtype=np.int32).tobytes()
    fh = opened(folder / "f")
    assert [block.length for block in fh.Get_blocks()] == [4096] * 4 * RANKS
    fh.Close()


def hdfs_append_keeps_the_old_blocks(folder):
    def block_ids():
        return list(folder.fs.locate(folder.fs.stat((folder / "f").path), mpiloc.storage.HostNames([])).block_ids)

    store(folder / "f", DATA, block_size=4096)
    before = block_ids()
    fh = opened(folder / "f", MPI.MODE_WRONLY | MPI.MODE_APPEND)
    fh.Write_ordered(bytes([RANK]))
    fh.Close()
    assert (load(folder / "f"), block_ids()[:-1]) == (DATA + bytes(range(RANKS)), before)


def hdfs_reads_a_block_that_is_still_written(folder):
    writer = opened(folder / "f", WRITE, write_mode="HFLUSH")
    for size in (100, 4096, 5000):
        if RANK == 0:
            writer.Write(DATA[writer.Get_position() : size])
        WORLD.barrier()
        reader, buffer, status = opened(folder / "f"), bytearray(9000), MPI.Status()
        reader.Read(buffer, status)
        assert (reader.Get_size(), buffer[: status.Get_count()]) == (size, DATA[:size])
        reader.Close()
    reader = opened(folder / "f", hdfs_set_locality=0)
    with raises(MPI.ERR_IO, "still being written"):
        reader.Read(buffer, status)
    reader.Close()
    writer.Close()


serve_cases(globals())
