"""file_cases.py DIRECTORY: what the differential test cannot compare. At least two ranks.

A `case_` holds on any storage, and an `hdfs_` only on HDFS.
"""

import copy
import ctypes
import pickle
import resource
import time
from contextlib import contextmanager, nullcontext
from random import Random
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from mpi4py import MPI
from resident import WORLD, load, names_in, raises, serve_cases, store

import mpiloc
from mpiloc import File
from mpiloc.storage import ReadCount, posix
from mpiloc.storage.drafts import Target
from mpiloc.storage.hdfs.reader import HdfsReader

COMM, RANK, RANKS = MPI.COMM_WORLD, WORLD.rank, WORLD.size
DATA = Random(1).randbytes(20_000)
WRITE = MPI.MODE_WRONLY | MPI.MODE_CREATE
UPDATE = MPI.MODE_RDWR | MPI.MODE_CREATE
UNSUPPORTED = MPI.ERR_UNSUPPORTED_OPERATION


def opened(location, amode=MPI.MODE_RDONLY, comm=COMM, **hints):
    info = MPI.Info.Create({"hdfs_blocksize": "4096"} | {name: str(value) for name, value in hints.items()})
    if location.is_hdfs:
        return mpiloc.File.Open(comm, str(location), amode, info)
    return File._open_with_connector(comm, location, amode, info)


def case_open_refuses_with_mpis_classes(folder):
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


def case_the_current_displacement_counts_a_late_ranks_write(folder):
    fh = opened(folder / "f", WRITE | MPI.MODE_SEQUENTIAL)
    if RANK == 1:
        time.sleep(0.1)
        fh.Write_shared(b"head")
    fh.Set_view(MPI.DISPLACEMENT_CURRENT)
    fh.Write_ordered(bytes([RANK]))
    fh.Close()
    assert load(folder / "f") == b"head" + bytes(range(RANKS))


def case_one_ranks_mistake_in_a_collective_read_holds_up_nobody(folder):
    store(folder / "f", DATA)
    fh, buffer = opened(folder / "f", UPDATE), bytearray(1000)
    fh.Set_view(RANK, MPI.BYTE, MPI.BYTE.Create_resized(0, RANKS).Commit())
    for read in (fh.Read_at_all, lambda *arguments: (fh.Read_at_all_begin(*arguments), fh.Read_at_all_end(buffer))):
        with raises(MPI.ERR_ARG) if RANK == 1 else nullcontext():
            read(-(RANK == 1), buffer)
    fh.Close()
    assert buffer == (bytes(1000) if RANK == 1 else DATA[RANK::RANKS][:1000])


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


@contextmanager
def full_disk(on):
    """For real: no local file of this process may grow."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0 if on else limits[0], limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def case_a_failure_at_a_bytes_home_fails_all_and_keeps_the_old_file(folder):
    store(folder / "f", DATA)
    fh = opened(folder / "f", UPDATE)
    fh.Write_at_all(0, b"home" * (RANK == 1))
    with full_disk(on=RANK == 1):
        WORLD.barrier()
        with raises(MPI.ERR_IO, "TMPDIR of rank 1"):
            fh.Write_at_all(10, b"x" * (RANK == 0))
    with raises(MPI.ERR_IO, "TMPDIR of rank 1"):
        fh.Close()
    assert (load(folder / "f"), names_in(folder)) == (DATA, ["f"])


def case_a_failed_request_keeps_its_class_and_message(folder):
    fh = opened(folder / "f", WRITE)
    with full_disk(on=True), raises(MPI.ERR_IO, "File too large"):
        fh.Iwrite_at(10_000 * RANK, b"1").Wait()
    with raises(MPI.ERR_IO):
        fh.Close()
    assert names_in(folder) == []


def case_atomic_accesses_are_never_mixed(folder):
    """Every other cell has another home, so an access takes many steps."""
    fh, cells = opened(folder / "f", UPDATE), 12
    for cell in range(RANK, cells, RANKS):
        fh.Write_at(4096 * cell, b"\0")
    fh.Set_atomicity(True)
    fh.Set_view(0, MPI.BYTE, MPI.BYTE.Create_vector(cells, 1000, 4096).Commit())
    buffer = np.empty(1000 * cells, np.uint8)
    for turn in range(60):
        fh.Write_at(0, np.full(1000 * cells, turn % 20 * RANKS + RANK, np.uint8))
        fh.Read_at(0, buffer)
        assert buffer.min() == buffer.max()
    fh.Close()


def case_a_rank_that_holds_the_gil_still_serves_its_bytes(folder):
    fh, buffer = opened(folder / "f", UPDATE), bytearray(4)
    fh.Write_at_all(0, b"zero" * (RANK == 0))
    if RANK == 0:
        # As h5py does in HDF5's barriers.
        barrier = ctypes.PyDLL(MPI.__file__).MPI_Barrier
        barrier(ctypes.c_void_p(COMM.handle))
    else:
        fh.Read_at(0, buffer)
        fh.Write_at(4 * RANK, buffer)
        COMM.Barrier()
    fh.Close()
    assert load(folder / "f") == b"zero" * RANKS


@contextmanager
def counting_stored_bytes():
    """Count what goes into the parts of a draft, whichever thread sends it."""
    counts, create = [], Target.create

    @contextmanager
    def counted(*arguments):
        with create(*arguments) as writer:
            yield SimpleNamespace(write=lambda data: (counts.append(len(data)), writer.write(data)))

    with patch.object(Target, "create", counted):
        yield lambda: sum(WORLD.allgather(sum(counts)))


def case_bulk_data_streams_once_and_a_header_is_free_to_rewrite(folder):
    for amode, header in ((UPDATE, b""), (UPDATE, bytes(16)), (WRITE, bytes(16))):
        with counting_stored_bytes() as stored:
            fh = opened(folder / f"{amode}-{len(header)}", amode)
            fh.Write_at(0, header * (RANK == 0))
            fh.Write_at_all(len(header) + 2 * len(DATA) * RANK, DATA * 2)
            size = len(header) + 2 * len(DATA) * RANKS
            assert stored() == size - 4096
            fh.Write_at(0, b"final" * (RANK == RANKS - 1))
            fh.Close()
            assert stored() == size
        assert load(folder / f"{amode}-{len(header)}") == b"final" + (header + DATA * 2 * RANKS)[5:]


def case_a_range_that_is_streamed_again_leaves_no_earlier_parts(folder):
    fh = opened(folder / "f", WRITE)
    for turn in range(5):
        fh.Write_at_all(len(DATA) * RANK, DATA[turn:] + DATA[:turn])
    WORLD.barrier()
    (staging,) = names_in(folder)
    assert len(names_in(folder / staging)) <= 1 + RANKS
    fh.Close()
    assert load(folder / "f") == (DATA[4:] + DATA[:4]) * RANKS


def case_an_update_that_only_reads_changes_nothing(folder):
    store(folder / "f", DATA, block_size=4096)
    before, fh, buffer = (folder / "f").find(), opened(folder / "f", MPI.MODE_RDWR), bytearray(len(DATA))
    fh.Read_all(buffer)
    fh.Close()
    assert (buffer, (folder / "f").find(), names_in(folder)) == (DATA, before, ["f"])


def case_unbound_calls_copies_and_pickling(folder):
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


def case_splits_keep_to_whole_records(folder):
    store(folder / "f", DATA, block_size=4096)
    fh = opened(folder / "f")
    fh.Set_view(8, MPI.DOUBLE.Create_contiguous(3).Commit())
    for options, header, size in (({"record_size": 199, "header": 100}, 100, 199), ({"by_etype": True}, 8, 24)):
        own = [range(split.offset, split.end, size) for split in fh.Get_splits(**options)]
        assert sorted(at for each in WORLD.allgather(own) for starts in each for at in starts) == [
            *range(header, len(DATA), size)
        ]
        # On HDFS so small a file stays with the hosts that happen to hold it.
        assert own or folder.is_hdfs
    with raises(MPI.ERR_ARG, "20000 bytes are not a header of 0 and whole records of 7"):
        fh.Get_splits(record_size=7)
    fh.Close()


def read_column_bands(location, rows, **hints):
    """Give the bytes that the ranks have read from the file: those that lay on their own hosts, and the others."""
    grid, counts = np.frombuffer(load(location), np.uint8).reshape(rows, RANKS, -1), [ReadCount()]
    fh, band = opened(location, **hints), np.empty_like(grid[:, RANK])
    fh.Set_view(0, MPI.BYTE, MPI.BYTE.Create_subarray(grid.shape, (rows, 1, grid.shape[2]), (0, RANK, 0)).Commit())
    kind = HdfsReader if location.is_hdfs else posix._Reader
    read_into = kind.read_into
    with patch.object(kind, "read_into", lambda *arguments: counts.append(read_into(*arguments)) or counts[-1]):
        fh.Iread_at_all(0, band).Wait()
        assert (band == grid[:, RANK]).all()
        band[:] = 0
        fh.Read_all(band)
    fh.Close()
    assert (band == grid[:, RANK]).all()
    return np.sum(WORLD.allgather(np.sum(counts, axis=0)), axis=0).tolist()[:2]


def case_interleaved_collective_reads_read_each_byte_once_and_locally(folder):
    fh = opened(folder / "f", WRITE)
    fh.Write_ordered(DATA)
    fh.Close()
    assert read_column_bands(folder / "f", 200, hdfs_buffersize=4096) == [2 * RANKS * len(DATA), 0]


def case_a_pending_collective_read_holds_up_no_independent_call(folder):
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


def case_the_file_appears_at_close(folder):
    fh = opened(folder / "f", WRITE)
    fh.Write_at(5000 * RANK, DATA[:5000])
    assert fh.Get_size() >= 5000 * (RANK + 1)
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


def hdfs_a_changed_file_is_copied_where_its_blocks_lie(folder):
    fh = opened(folder / "f", WRITE, hdfs_replication=1)
    fh.Write_ordered(DATA)
    fh.Close()
    holders = []
    for amode in (MPI.MODE_RDWR, MPI.MODE_RDONLY):
        fh = opened(folder / "f", amode)
        holders.append(fh.Get_blocks())
        if amode == MPI.MODE_RDWR and RANK == 0:
            fh.Write_at(0, b"changed")
        fh.Close()
    assert (holders[1], load(folder / "f")) == (holders[0], b"changed" + (DATA * RANKS)[7:])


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
