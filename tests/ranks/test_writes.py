"""How a written file's bytes reach the storage, and when. At least two ranks.

A `case_` holds on any storage, and an `hdfs_` only on HDFS.
"""

import ctypes
import resource
from contextlib import contextmanager

import numpy as np
import pytest
from handles import COMM, DATA, RANK, RANKS, UNSUPPORTED, UPDATE, WRITE, opened
from mpi4py import MPI
from resident import WORLD, load, names_in, raises, store
from write_counts import counting_stored_bytes

import mpiloc
from mpiloc.storage.listing import walk


@contextmanager
def full_disk(on):
    """For real: no local file of this process may grow."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0 if on else limits[0], limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_failure_at_a_bytes_owner_fails_all_and_keeps_the_old_file(folder):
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


def test_a_failed_request_keeps_its_class_and_message(folder):
    fh = opened(folder / "f", WRITE)
    with full_disk(on=True), raises(MPI.ERR_IO, "File too large"):
        fh.Iwrite_at(10_000 * RANK, b"1").Wait()
    with raises(MPI.ERR_IO):
        fh.Close()
    assert names_in(folder) == []


def test_atomic_accesses_are_never_mixed(folder):
    """Every other cell has another owner, so an access takes many steps."""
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


def test_a_rank_that_holds_the_gil_still_serves_its_bytes(folder):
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


def test_bulk_data_streams_once_and_a_header_is_free_to_rewrite(folder):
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


def test_a_range_that_is_streamed_again_leaves_no_earlier_parts(folder):
    fh = opened(folder / "f", WRITE)
    for turn in range(5):
        fh.Write_at_all(len(DATA) * RANK, DATA[turn:] + DATA[:turn])
    WORLD.barrier()
    assert len([entry for entry in walk(folder) if entry.name.startswith("rank-")]) in range(1, RANKS + 1)
    fh.Close()
    assert load(folder / "f") == (DATA[4:] + DATA[:4]) * RANKS


def test_an_update_that_only_reads_changes_nothing(folder):
    store(folder / "f", DATA, block_size=4096)
    before, fh, buffer = (folder / "f").find(), opened(folder / "f", MPI.MODE_RDWR), bytearray(len(DATA))
    fh.Read_all(buffer)
    fh.Close()
    assert (buffer, (folder / "f").find(), names_in(folder)) == (DATA, before, ["f"])


def test_the_file_appears_at_close(folder):
    fh = opened(folder / "f", WRITE)
    fh.Write_at(5000 * RANK, DATA[:5000])
    assert fh.Get_size() >= 5000 * (RANK + 1)
    WORLD.barrier()
    assert (fh.Get_size(), (folder / "f").find()) == (5000 * RANKS, None)
    fh.Preallocate(5000 * RANKS + 3)
    fh.Close()
    assert load(folder / "f") == DATA[:5000] * RANKS + bytes(3)


def test_delete_and_delete_on_close(folder):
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


def test_hflush_shows_each_write_and_can_run_twice(folder):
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


def test_hflush_has_one_writer_who_writes_in_order(folder):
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


@pytest.mark.hdfs
def test_ranks_write_to_their_own_nodes_and_find_their_blocks(folder):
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


@pytest.mark.hdfs
def test_interleaved_writes_make_whole_blocks(folder):
    mine = MPI.INT.Create_resized(0, 4 * RANKS).Commit()
    fh = opened(folder / "f", WRITE)
    fh.Set_view(4 * RANK, MPI.INT, mine)
    fh.Write_all(np.arange(RANK, 4096 * RANKS, RANKS, np.int32))
    fh.Close()
    assert load(folder / "f") == np.arange(4096 * RANKS, dtype=np.int32).tobytes()
    fh = opened(folder / "f")
    assert [block.length for block in fh.Get_blocks()] == [4096] * 4 * RANKS
    fh.Close()


@pytest.mark.hdfs
def test_a_changed_file_is_copied_where_its_blocks_lie(folder):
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


@pytest.mark.hdfs
def test_append_keeps_the_old_blocks(folder):
    def block_ids():
        return list(folder.fs.locate(folder.fs.stat((folder / "f").path), mpiloc.storage.HostNames([])).block_ids)

    store(folder / "f", DATA, block_size=4096)
    before = block_ids()
    fh = opened(folder / "f", MPI.MODE_WRONLY | MPI.MODE_APPEND)
    fh.Write_ordered(bytes([RANK]))
    fh.Close()
    assert (load(folder / "f"), block_ids()[:-1]) == (DATA + bytes(range(RANKS)), before)


@pytest.mark.hdfs
def test_reads_a_block_that_is_still_written(folder):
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
