"""Syncs, and files that several handles write. At least two ranks.

A `case_` holds on any storage, an `hdfs_` only on HDFS, and a `local_` only on a mount.
"""

import warnings
from contextlib import suppress
from random import Random
from unittest.mock import patch

import numpy as np
import pytest
from handles import DATA, RANK, RANKS, UPDATE, WRITE, opened
from mpi4py import MPI
from resident import WORLD, append, load, names_in, raises, store
from write_counts import counting_stored_bytes

import mpiloc
from mpiloc import MpilocError
from mpiloc.engine.checkpoint.identity import digest_of_input
from mpiloc.storage import HostNames, find_files
from mpiloc.storage.commit import Staging
from mpiloc.storage.commit.names import move
from mpiloc.storage.recovery import Recovery
from mpiloc.storage.staged import recording
from mpiloc.storage.staged.joining import Joining, put_together
from mpiloc.storage.synced.layout import MARK
from mpiloc.storage.synced.peers import has_live_peer


def on_root(case):
    return lambda folder: WORLD.from_root(lambda: case(folder))


def all_names(folder):
    return sorted(entry.name for entry in folder.plain_fs.listdir(folder.path))


def is_ordinary(file):
    entry = file.plain_fs.stat(file.path)
    return all_names(file.parent) == [file.name] and entry == file.find() and not entry.permission & MARK


def abandon(fh):
    """End a handle as a failure does."""
    fh._hdfs._file._failure = MPI.Exception(MPI.ERR_IO)
    with suppress(MPI.Exception):
        fh.Close()


def leave_synced(file, *writes):
    fh = opened(file, UPDATE, MPI.COMM_SELF)
    for offset, data in writes:
        fh.Write_at(offset, data)
        fh.Sync()
    fh.Write_at(0, b"not synced")
    abandon(fh)


def put(file, data):
    with mpiloc.open(str(file), "wb", block_size=4096) as stream:
        stream.write(data)


def recover(location):
    for step in Recovery(lambda news: None).steps(location):
        step()


def test_every_reader_sees_the_last_sync(folder):
    file = folder / "f"
    fh = opened(file, WRITE)
    fh.Write_at_all(5000 * RANK, DATA[:5000])
    fh.Sync()
    fh.Write_at_all(5000 * RANK, DATA[5000:11_000])
    synced = DATA[:5000] * RANKS
    reader, buffer = opened(file), bytearray(len(synced))
    reader.Read_all(buffer)
    assert (reader.Get_size(), buffer, load(file)) == (len(synced), synced, synced)
    reader.Close()
    assert [(entry.name, entry.size) for entry in find_files(folder / "*")] == [("f", len(synced))]
    assert file.find().permission == file.plain_fs.stat(file.path).permission & ~MARK
    if file.scheme == "hdfs":
        assert mpiloc.filesystem().open_input_file(file.path).read() == synced
    WORLD.barrier()
    abandon(fh)
    assert load(file) == synced


def test_random_writes_cuts_syncs_and_restarts(folder):
    random, file = Random(23), folder / "f"
    store(file, DATA, block_size=4096)
    synced = bytearray(DATA)
    for ending in ("abandon", "close", "abandon", "abandon", "close"):
        fh, model = opened(file, UPDATE), synced.copy()
        for _ in range(12 if file.scheme == "hdfs" else 80):
            action, writer = random.choice("wwwwwcss"), random.randrange(RANKS)
            offset = random.choice([len(model), random.randrange(30_000)])
            data = random.randbytes(random.choice([1, 50, 3000, 9000]))
            if action == "w":
                fh.Write_at_all(offset, data * (writer == RANK))
                model.extend(bytes(max(0, offset - len(model))))
                model[offset : offset + len(data)] = data
            elif action == "c":
                fh.Set_size(offset)
                model = model[:offset].ljust(offset, b"\0")
            else:
                fh.Sync()
                synced = model.copy()
                fh.Read_at(0, buffer := bytearray(len(model)))
                assert buffer == load(file) == model
                WORLD.barrier()
        if ending == "close":
            fh.Close()
            synced = model
            assert is_ordinary(file)
        else:
            abandon(fh)
        assert load(file) == synced
        WORLD.barrier()


def test_a_sync_stores_only_what_changed_and_close_copies_no_bulk(folder):
    file, step = folder / "f", DATA[:8192]
    # Only HDFS can add to a file in one step.
    old = DATA * (file.scheme == "hdfs")
    store(file, old, block_size=4096)
    with counting_stored_bytes() as stored:
        fh = opened(file, WRITE)
        for number in range(3):
            fh.Write_at_all(len(old) + len(step) * (number * RANKS + RANK), step)
            fh.Sync()
            assert stored() == (number + 1) * RANKS * len(step)
        fh.Sync()
        fh.Close()
        assert stored() == 3 * RANKS * len(step)
    assert load(file) == old + step * 3 * RANKS
    assert is_ordinary(file)


@on_root
def test_a_journal_does_not_grow_with_rewriting(folder):
    file = folder / "f"
    leave_synced(file, *[(0, DATA[turn : turn + 5000]) for turn in range(12)])
    assert load(file) == DATA[11:5011]
    assert file.fs.usage(file.find().journal)[0] < 4 * 5000


def test_separate_openings_keep_disjoint_bytes(folder):
    file = folder / "f"
    for old in (b"", b"." * 100):
        for is_ordered in (True, False):
            if old:
                store(file, old)
            fh = opened(file, WRITE, MPI.COMM_SELF)
            if is_ordered:
                WORLD.barrier()
            fh.Write_at(4 * RANK, bytes([65 + RANK]) * 4)
            fh.Close()
            WORLD.barrier()
            assert load(file) == b"AAAABBBBCCCCDDDD"[: 4 * RANKS] + old[4 * RANKS :]
            assert is_ordinary(file)
            WORLD.barrier()
            WORLD.from_root(lambda: file.fs.remove(file.path))


def test_separate_openings_may_each_cut_interleave_and_repeat_a_header(folder):
    file = folder / "f"
    store(file, DATA)
    fh = opened(file, WRITE, MPI.COMM_SELF)
    fh.Set_size(0)
    WORLD.barrier()
    fh.Write_at(0, b"head")
    fh.Set_view(4 + 4 * RANK, MPI.INT, MPI.INT.Create_resized(0, 4 * RANKS).Commit())
    fh.Write(np.arange(RANK, 500 * RANKS, RANKS, np.int32))
    fh.Close()
    WORLD.barrier()
    assert load(file) == b"head" + np.arange(500 * RANKS, dtype=np.int32).tobytes()


@on_root
def test_the_second_of_two_overlapping_writers_fails(folder):
    file = folder / "f"
    first, second = (opened(file, WRITE, MPI.COMM_SELF) for _ in range(2))
    first.Write_at(0, b"AAAA")
    second.Write_at(3, b"BBBB")
    first.Close()
    with raises(MPI.ERR_FILE_IN_USE, "bytes 3 to 4"):
        second.Close()
    assert load(file) == b"AAAA"
    assert is_ordinary(file)


def test_a_second_handle_sees_what_the_first_has_synced(folder):
    file, buffer = folder / "f", bytearray(8)
    first = opened(file, UPDATE)
    second = opened(file, MPI.MODE_RDWR, MPI.COMM_SELF)
    for text in (b"one word", b"two more"):
        first.Write_at_all(0, text * (RANK == 1))
        first.Sync()
        second.Sync()
        second.Read_at(0, buffer)
        assert buffer == text
        WORLD.barrier()
    second.Write_at(RANK, b"!")
    second.Close()
    first.Close()
    assert load(file) == b"!" * RANKS + b"two more"[RANKS:]
    assert is_ordinary(file)


def test_a_read_only_handle_follows_the_syncs_and_the_close(folder):
    file, buffer = folder / "f", bytearray(20)
    store(file, b"old")
    writer, reader = opened(file, WRITE), opened(file, comm=MPI.COMM_SELF)
    for text, publish in ((b"first", writer.Sync), (b"a second", writer.Sync), (b"and the last", writer.Close)):
        writer.Write_at_all(0, text * (RANK == 1))
        publish()
        reader.Read_at(0, buffer)
        assert (reader.Get_size(), buffer[: len(text)]) == (len(text), text)
        WORLD.barrier()
    reader.Close()


@on_root
def test_a_journal_goes_with_its_file(folder):
    file, other = folder / "f", folder / "g"
    for change, expected in (
        (lambda: (file.fs.remove(file.path), put(file, b"")), b""),
        (lambda: put(file, b"new"), b"new"),
        (lambda: (put(other, b"moved"), file.fs.rename(other.path, file.path, replace=True)), b"moved"),
        (lambda: (move(file, other), move(other, file)), DATA),
        (lambda: append(file, b"more"), DATA + b"more"),
    ):
        leave_synced(file, (0, DATA))
        change()
        assert load(file) == expected
        assert is_ordinary(file)
        file.fs.remove(file.path)


@on_root
def test_other_tools_changes_attach_no_journal_to_another_file(folder):
    file, fs = folder / "f", folder.plain_fs
    leave_synced(file, (0, DATA))
    fs.remove(file.path)
    put(file, b"")
    fs.set_permission(file.path, 0o644 | MARK)
    with warnings.catch_warnings(record=True, action="always") as said:
        assert load(file) == b""
    assert "but no journal" in str(said[0].message)
    with raises(MpilocError, "holds synced bytes"):
        recover(folder)
    assert len(all_names(folder)) == 2


@on_root
def test_recover_finds_a_file_that_another_tool_has_moved(folder):
    fs = folder.plain_fs
    fs.makedirs((folder / "below").path)
    for old, new, asked in (("f", "below/f", ""), ("a,b" * 20, "g", "g"), ("h", "below/i", "")):
        leave_synced(folder / old, (0, DATA))
        fs.rename((folder / old).path, (folder / new).path)
        recover(folder / asked)
        assert load(folder / new) == DATA
    assert (all_names(folder), all_names(folder / "below")) == (["below", "g"], ["f", "i"])


@on_root
def test_a_restart_goes_on_after_another_tools_chmod(folder):
    file = folder / "f"
    for old in (b"", b"old"):
        put(file, old)
        leave_synced(file, (0, DATA))
        file.plain_fs.set_permission(file.path, 0o640)
        assert [entry.size for entry in find_files(folder)] == [len(DATA)]
        fh = opened(file, UPDATE, MPI.COMM_SELF)
        fh.Write_at(fh.Get_size(), b"more")
        fh.Close()
        assert (load(file), file.find().permission) == (DATA + b"more", 0o640)
        assert is_ordinary(file)


@on_root
def test_a_write_after_another_handles_cut_is_kept(folder):
    file = folder / "f"
    put(file, b"." * 100)
    first, second = (opened(file, WRITE, MPI.COMM_SELF) for _ in range(2))
    first.Set_size(0)
    first.Write_at(0, b"AAAA")
    first.Close()
    second.Write_at(4, b"BBBB")
    second.Close()
    assert load(file) == b"AAAABBBB"


@on_root
def test_a_writer_that_has_lost_the_lock_in_a_sync_keeps_the_others_record(folder):
    """As when it is stopped for long. The other writer is overlooked too, and its record lists the whole file."""
    file = folder / "f"
    first, second = (opened(file, WRITE, MPI.COMM_SELF) for _ in range(2))
    first.Write_at(0, b"old.....")
    for fh in (first, second):
        fh.Sync()
    save, interruptions = recording._save, [second.Sync]

    def save_late(*arguments):
        while interruptions:
            interruptions.pop()()
        save(*arguments)

    first.Write_at(0, b"AAAA")
    second.Set_size(4)
    second.Write_at(4, b"BBBBBB")
    with patch.object(recording, "_save", save_late), patch("mpiloc.storage.synced.peers._answers", return_value=False):
        first.Sync()
    assert load(file) == b"AAAABBBBBB"
    for fh in (first, second):
        fh.Close()
    assert is_ordinary(file)


@on_root
def test_a_join_that_has_lost_the_lock_drops_no_later_sync(folder):
    file = folder / "f"
    leave_synced(file, (0, b"one"))
    with patch.object(Joining, "fill", lambda *_: leave_synced(file, (3, b"two"))), raises(OSError, "has changed"):
        put_together(file)
    assert load(file) == b"onetwo"


@pytest.mark.local
@on_root
def test_a_writer_answers_more_probes_than_the_kernel_queues(folder):
    with patch("socket.SOMAXCONN", 1):
        fh = opened(folder / "f", WRITE, MPI.COMM_SELF)
    assert all(has_live_peer(folder / "f", None) for _ in range(5))
    fh.Close()


@on_root
def test_a_writer_whose_file_is_replaced_or_removed_fails(folder):
    file = folder / "f"
    for change, error in ((lambda: put(file, b"new"), "changed"), (lambda: file.fs.remove(file.path), "removed")):
        for has_synced in (False, True):
            put(file, b"old")
            fh = opened(file, WRITE, MPI.COMM_SELF)
            fh.Write_at(10, b"x")
            if has_synced:
                fh.Sync()
            change()
            fh.Write_at(11, b"y")
            for call in (fh.Sync, fh.Close):
                with raises(MPI.Exception, f"Another program has {error}"):
                    call()
            assert [load(folder / name) for name in all_names(folder)] == [b"new"] * (error == "changed")


@on_root
def test_a_failure_at_any_step_of_putting_together_keeps_the_synced_state(folder):
    file, fs = folder / "f", folder.plain_fs
    for old in (b"", DATA):
        for name, survivals in (("concat", 0), ("rename", 0), ("rename", 1), ("try_concat", 0), ("remove", 1)):
            put(file, old)
            leave_synced(file, (len(old), DATA), (len(old) + len(DATA), b"gap"), (len(old) + len(DATA) + 3, DATA))
            real, calls = getattr(fs, name), iter(range(100))

            def dying(*arguments, real=real, calls=calls, survivals=survivals, **options):
                result = real(*arguments, **options)
                if next(calls) == survivals:
                    raise KeyboardInterrupt
                return result

            with patch.object(fs, name, dying), suppress(KeyboardInterrupt):
                put_together(file)
            assert load(file) == old + DATA + b"gap" + DATA
            recover(folder)
            assert (load(file), all_names(folder)) == (old + DATA + b"gap" + DATA, ["f"])


@on_root
def test_recover_leaves_a_live_writer_alone(folder):
    file = folder / "f"
    fh = opened(file, WRITE, MPI.COMM_SELF)
    fh.Write(DATA)
    fh.Sync()
    fh.Write(DATA)
    with raises(MpilocError, "is open for writing"):
        recover(folder)
    fh.Close()
    assert (load(file), names_in(folder)) == (DATA * 2, ["f"])


@on_root
def test_recover_leaves_alone_a_writer_that_stages_beside_the_file(folder):
    """As one does that finds the writers' directory to be another user's."""
    with patch("mpiloc.storage.synced.peers._stage_in", lambda shared, file: Staging.beside(file)):
        fh = opened(folder / "f", WRITE, MPI.COMM_SELF)
    fh.Sync()
    with raises(MpilocError, "is open for writing"):
        recover(folder)
    fh.Write(DATA)
    fh.Close()
    assert (load(folder / "f"), all_names(folder)) == (DATA, ["f"])


@on_root
def test_a_checkpoint_tells_one_sync_from_the_next(folder):
    file, digests = folder / "f", set()
    for data in (b"one", b"two"):
        leave_synced(file, (0, data))
        digests.add(digest_of_input([(0, file.fs.locate(file.find(), None))]))
    assert len(digests) == 2


@on_root
def test_a_journal_is_as_open_as_its_file(folder):
    file = folder / "f"
    put(file, b"old")
    file.fs.set_permission(file.path, 0o640)
    leave_synced(file, (0, DATA))
    journal = file.at(file.find().journal)
    assert journal.find().permission == (journal / "records").find().permission == 0o750
    assert {entry.permission for entry in find_files(journal)} == {0o644}
    file.fs.set_permission(file.path, 0o604)
    assert (journal.find().permission, load(file)) == (0o705, DATA)
    recover(file)
    assert (file.find().permission, load(file)) == (0o604, DATA)


@on_root
def test_a_later_format_is_refused(folder):
    file = folder / "f"
    leave_synced(file, (0, DATA))
    (file.at(file.find().journal) / "records/v2-2").create_empty()
    assert names_in(folder) == ["f"]
    with raises(OSError, "A later release"):
        load(file)


def test_hflush_keeps_what_was_synced(folder):
    store(folder / "f", b"old")
    fh = opened(folder / "f", WRITE, write_mode="HFLUSH")
    fh.Write_at_all(0, b"synced" * (RANK == 1))
    fh.Sync()
    abandon(fh)
    assert load(folder / "f") == b"synced"


@pytest.mark.hdfs
@on_root
def test_synced_steps_behind_a_file_leave_its_blocks(folder):
    file = folder / "f"
    put(file, DATA)
    before = file.fs.locate(file.find(), HostNames([])).block_ids
    leave_synced(file, (len(DATA), b"step"))
    recover(file)
    assert (load(file), file.fs.locate(file.find(), HostNames([])).block_ids[:-1]) == (DATA + b"step", before)


@pytest.mark.hdfs
@on_root
def test_a_writer_that_cannot_be_reached_lives_by_its_lease(folder):
    fh = opened(folder / "f", WRITE, MPI.COMM_SELF)
    fh.Write(DATA)
    fh.Sync()
    with (
        patch("mpiloc.storage.synced.peers._answers", return_value=False),
        patch("mpiloc.storage.recovery.LEASE_SECONDS", 0),
        raises(MpilocError, "is open for writing"),
    ):
        recover(folder)
    fh.Write(DATA)
    fh.Close()
    assert load(folder / "f") == DATA * 2
