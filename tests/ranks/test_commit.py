"""What may be replaced. One rank, so that a job's errors raise.

A `case_` holds on any storage, a `local_` only on a mounted one, and an `hdfs_` only on HDFS.
"""

import errno
import gc
import gzip
import io
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import pytest
from handles import DATA, WRITE, opened
from mpi4py import MPI
from outputs import kept_in, mode, warned, write_output
from resident import append, load, names_in, raises, store

import mpiloc
from mpiloc import COUNT, Job, MpilocError, Result, lines, tsv
from mpiloc.apps.copy import copy_in_parallel
from mpiloc.runtime import attempts
from mpiloc.storage import Location
from mpiloc.storage.commit import Staging
from mpiloc.storage.commit.locks import locked
from mpiloc.storage.commit.staging import hidden_sibling
from mpiloc.storage.hdfs import resuming, segments
from mpiloc.storage.hdfs.filesystem import Hdfs


def test_overwrite_keeps_what_no_job_wrote(folder):
    out = folder / "out"
    write_output(out, "old")
    with warned() as caught:
        write_output(out, "newer", report=str(out / "report.json"))
        write_output(out, "newest", report=str(out / "report.json"))
    assert (caught, names_in(folder)) == ([], ["out"])
    time.sleep(0.02)
    own = {"thesis/ch1.tex": b"years of work", "part-00007": b"not a job's", ".notes": b"hidden"}
    for name, data in own.items():
        store(out / name, data)
    with warned() as caught:
        write_output(out)
    kept = kept_in(folder)
    assert [str(warning.message) for warning in caught] == [f"what no job wrote in {out} is kept in {folder / kept}"]
    assert {name: load(folder / kept / name) for name in own} == own
    assert names_in(folder / kept) == [".notes", "part-00007", "report.json", "thesis"]
    assert (names_in(out), load(out / "part-00000")) == (["_SUCCESS", "part-00000"], b"new\n")


def test_overwrite_keeps_a_file_and_parts_without_a_marker(folder):
    for name, file in (("a", "a"), ("b", "b/part-00000")):
        store(folder / file, b"mine")
        with warned() as caught:
            write_output(folder / name)
        (kept,) = [each for each in names_in(folder) if each.startswith(f"_{name}.kept-")]
        assert (len(caught), load(folder / (kept + file[1:]))) == (1, b"mine")


def test_the_second_of_two_jobs_fails(folder):
    out = folder / "out"
    for first in ("onto nothing", "onto an output"):
        with raises(FileExistsError, "another job has written it meanwhile"):
            write_output(out, "second", lambda first=first: write_output(out, first))
        assert (load(out / "part-00000"), names_in(folder)) == (f"{first}\n".encode(), ["out"])
    with raises(FileExistsError, "a program has changed it"):
        write_output(out, "second", lambda: store(out / "notes", b"mine"))
    assert load(out / "notes") == b"mine"
    write_output(out, "alone", lambda: out.fs.remove(out.path))
    assert load(out / "part-00000") == b"alone\n"


def test_the_second_of_two_writers_fails(folder):
    file = folder / "f"
    for other in (b"onto nothing", b"onto a file"):
        with raises(FileExistsError, "Another program has"), mpiloc.open(str(file), "wb") as late:
            late.write(b"late")
            store(file, other)
        assert (load(file), names_in(folder)) == (other, ["f"])
    with raises(FileExistsError, "changed the file"):
        write_output(folder / "out", meanwhile=lambda: store(file, b"no report"), report=str(file))
    assert load(file) == b"no report"


def test_the_second_of_two_openings_fails(folder):
    file = folder / "f"
    for offset, hints in ((5, {}), (4, {}), (0, {"write_mode": "HFLUSH"}), (4, {"write_mode": "HFLUSH"})):
        store(file, b"....", block_size=4096)
        earlier, later = opened(file, WRITE, **hints), opened(file, WRITE | MPI.MODE_APPEND)
        later.Write(b"AA")
        later.Close()
        with suppress(MPI.Exception):
            earlier.Write_at(offset, b"B")
        with raises(MPI.ERR_FILE_IN_USE, "Another program has changed the file"):
            earlier.Close()
        assert (load(file), names_in(folder)) == (b"....AA", ["f"])
    doomed = opened(file, MPI.MODE_RDONLY | MPI.MODE_DELETE_ON_CLOSE)
    store(file, b"another's")
    with raises(MPI.ERR_FILE_IN_USE):
        doomed.Close()
    assert load(file) == b"another's"


def test_a_file_that_is_written_in_place_may_be_replaced(folder):
    file = folder / "f"
    store(file, b"old")
    with raises(OSError, file.path), mpiloc.open(str(file), "ab") as appender:
        appender.write(b" and more")
        store(file, b"another's")
    flushing = opened(file, WRITE, write_mode="HFLUSH")
    flushing.Write(b"flushed, and longer")
    store(file, b"a third's")
    with raises(MPI.Exception, file.path):
        flushing.Close()
    assert (load(file), names_in(folder)) == (b"a third's", ["f"])


def test_wrappers_keep_the_old_file_after_an_error(folder):
    url = str(folder / "f")
    store(folder / "f", b"old")
    for wrap in (io.TextIOWrapper, lambda file: io.TextIOWrapper(io.BufferedWriter(file))):
        with warned() as caught, raises(ZeroDivisionError), wrap(mpiloc.open(url, "wb")) as file:
            file.write("half")
            raise ZeroDivisionError
        assert (len(caught), load(folder / "f")) == (1, b"old")
    with raises(ZeroDivisionError), mpiloc.open(url, "w") as file:
        file.write("half")
        raise ZeroDivisionError
    mpiloc.open(url, "w").write("never closed")
    gc.collect()
    assert (load(folder / "f"), names_in(folder)) == (b"old", ["f"])

    file = io.TextIOWrapper(mpiloc.open(url, "wb"))
    try:
        raise ZeroDivisionError
    except ZeroDivisionError:
        file.write("closed on purpose")
        file.close()
    assert load(folder / "f") == b"closed on purpose"


def test_text_modes(folder):
    url = str(folder / "f")
    with mpiloc.open(url, "w") as file:
        print("größe", file=file)
    with mpiloc.open(url, "a", encoding="latin-1", newline="\r\n") as file:
        print("é", file=file)
    assert load(folder / "f") == "größe\n".encode() + b"\xe9\r\n"
    with mpiloc.open(url, "r", errors="replace") as file:
        assert list(file) == ["größe\n", "\ufffd\n"]
    with raises(ValueError, "takes no encoding"):
        mpiloc.open(url, "wb", encoding="utf-8")


def test_modes_survive(folder):
    out, file = folder / "out", folder / "f"
    write_output(out, report=str(out / "report"))
    store(folder / "source", b"x")
    modes = {out: 0o700, out / "part-00000": 0o600, out / "_SUCCESS": 0o600, out / "report": 0o640}
    for location, permission in modes.items():
        folder.fs.set_permission(location.path, permission)
    write_output(out, report=str(out / "report"))
    assert {location: mode(location) for location in modes} == modes

    def rewrite(**hints):
        fh = opened(file, WRITE, **hints)
        fh.Write(b"y")
        fh.Close()

    store(file, b"x")
    for permission in (0o600, 0o666):
        folder.fs.set_permission(file.path, permission)
        store(file, b"x")
        copy_in_parallel(str(folder / "source"), str(file))
        rewrite()
        rewrite(write_mode="HFLUSH")
        assert mode(file) == permission


def test_a_killed_writers_lock_is_broken(folder):
    store(folder / "f", b"old")
    # The second is of a writer that was killed while it broke the first.
    for name in (".f.mpiloc-lock", ".f.mpiloc-lock-break"):
        store(folder / name, b"")
    with patch.dict(os.environ, MPILOC_LOCK_TIMEOUT="1"):
        store(folder / "f", b"new")
    assert (load(folder / "f"), names_in(folder)) == (b"new", ["f"])


def test_of_two_writers_that_break_one_lock_one_enters(folder):
    lock, inside, most_inside = folder / "lock", [], []
    lock.create_empty()
    remove, delays = lock.plain_fs.remove, [0.4, 0.2]

    def slow_remove(path):
        """Both have found the lock stale by the time that the first removes it."""
        time.sleep(delays.pop() if delays and path == lock.path else 0)
        remove(path)

    def write():
        with locked(lock):
            inside.append(True)
            # Longer than the time-out, since a holder that lives must keep its lock.
            time.sleep(0 if most_inside else 2.5)
            most_inside.append(len(inside))
            inside.pop()

    with (
        patch.dict(os.environ, MPILOC_LOCK_TIMEOUT="2"),
        patch.object(lock.plain_fs, "remove", slow_remove),
        ThreadPoolExecutor() as pool,
    ):
        for writer in [pool.submit(write), pool.submit(write)]:
            writer.result()
    assert (most_inside, names_in(folder)) == ([1, 1], [])


def test_a_new_attempt_removes_its_own_jobs_leftovers_and_no_others(folder):
    with patch.dict(os.environ):
        for job in ("0ther000", "0wn00000"):
            attempts.announce(job, 0)
            staging = hidden_sibling(folder / "out", "staging")
            # The last is what a kill leaves in the middle of `discard`.
            for left in (staging, hidden_sibling(folder / "out", "shuffle"), hidden_sibling(staging, "discarded")):
                left.fs.makedirs(left.path)
        attempts.announce(job, 1)
        first, second = Staging.beside(folder / "out"), Staging.beside(folder / "other")
        assert first.directory.find()
        first.remove()
        second.remove()
    assert ["0ther000" in name for name in names_in(folder)] == [True] * 3


def test_copy_mixes_no_outputs_and_spares_its_source(folder):
    write_output(folder / "out")
    for name in ("part-00000", "part-00001"):
        store(folder / "two" / name, b"old")
    with raises(MpilocError, "another job's output (part-00001)"):
        copy_in_parallel(str(folder / "out"), str(folder / "two"))
    assert (names_in(folder / "two"), load(folder / "two/part-00000")) == (["part-00000", "part-00001"], b"old")
    for _ in range(2):
        copy_in_parallel(str(folder / "out"), str(folder / "copy"))
    with warned() as caught:
        write_output(folder / "copy")
    assert caught == []

    store(folder / "a/b/x", b"upper")
    store(folder / "a/b/b/x", b"lower")
    with raises(MpilocError, "would replace the input"):
        copy_in_parallel(str(folder / "a/b"), str(folder / "a"))
    with raises(MpilocError, "would replace the input"):
        copy_in_parallel(str(folder / "out/_SUCCESS"), str(folder / "a/b/x"), also_read=[str(folder / "a/b/x")])
    assert (load(folder / "a/b/x"), names_in(folder / "a")) == (b"upper", ["b"])


@pytest.mark.local
def test_links_lead_to_one_place(folder):
    top = Path(folder.path)
    store(folder / "a/in", b"word")
    (top / "link").symlink_to("a")
    (top / "hard").hardlink_to(top / "a/in")
    for source, out, options in (
        ("link/in", "a", {}),
        ("a/in", "link", {}),
        ("a/in", "new", {"report": top / "hard"}),
        ("hard", "link", {"also_read": [top / "a/in"]}),
    ):
        with raises(MpilocError, "would replace the input"):
            Job().run(lines(top / source), tsv(top / out), overwrite=True, **options)
    (top / "alias").symlink_to("a/in")
    store(folder / "alias", b"through the link")
    assert (top / "alias").is_symlink() and load(folder / "a/in") == b"through the link"


@pytest.mark.local
def test_a_shuffle_inside_the_output_is_no_conflict(folder):
    out, options = folder / "out", {"shuffle": "files", "shuffle_dir": f"{folder}/out/_tmp", "progress": False}
    Job(reduce=COUNT).run(Result.of([("word", 1)]), tsv(str(out)), **options)
    assert (load(out / "part-00000"), names_in(folder)) == (b"word\t1\n", ["out"])


@pytest.mark.local
def test_homes_and_devices_are_refused(folder):
    store(folder / "users/alice/thesis", b"years of work")
    with patch.dict(os.environ, HOME=f"{folder}/users/alice"):
        for name in ("users/alice", "users"):
            with raises(MpilocError, "home directory"):
                write_output(folder / name)
        write_output(folder / "users/alice/out")
    os.mkfifo(f"{folder}/pipe")
    for write in (lambda: store(folder / "pipe", b"x"), lambda: write_output(folder / "pipe")):
        with raises(OSError, "Not a regular file"):
            write()
    assert names_in(folder) == ["pipe", "users"]


@pytest.mark.local
def test_the_umask_applies(folder):
    before = os.umask(0o077)
    try:
        write_output(folder / "a/out")
    finally:
        os.umask(before)
    assert [mode(folder / name) for name in ("a", "a/out", "a/out/part-00000")] == [0o700, 0o700, 0o600]


@pytest.mark.local
def test_without_an_exchange_the_old_output_steps_aside(folder):
    write_output(folder / "out", "old")
    # As on NFS, which this machine does not have.
    with patch("mpiloc.storage.posix.filesystem._renameat2", return_value=False):
        write_output(folder / "out")
    assert (load(folder / "out/part-00000"), names_in(folder)) == (b"new\n", ["out"])


@pytest.mark.local
def test_a_failed_write_is_never_published(folder):
    store(folder / "f", b"old")
    file = mpiloc.open(str(folder / "f"), "wb")
    with (
        patch("mpiloc.storage.posix.writer.PosixWriter.write", side_effect=OSError(errno.ENOSPC, "No space")),
        raises(OSError),
    ):
        gzip.GzipFile(fileobj=file).write(DATA)
    with raises(OSError, "No space"):
        file.close()
    assert (load(folder / "f"), names_in(folder)) == (b"old", ["f"])


@pytest.mark.local
def test_a_tree_a_thousand_deep(folder):
    deep = folder / "in"
    for _ in range(1000):
        deep.fs.makedirs((deep := deep / "d").path)
    store(deep / "f", b"word")
    try:
        copy_in_parallel(str(folder / "in"), str(folder / "copy"))
        assert Job().run(lines(str(folder / "copy"))).gather() == [b"word"]
    finally:
        # pytest could not.
        for name in names_in(folder):
            folder.fs.remove((folder / name).path)
    assert names_in(folder) == []


@pytest.mark.hdfs
def test_every_spelling_is_one_place(folder):
    store(folder / "a/in", b"word")
    by_id = f"hdfs:///.reserved/.inodes/{folder.fs.file_id((folder / 'a/in').path)}"
    origins = [f"hdfs://{socket.gethostbyname('namenode')}:8020", "hdfs://NameNode:8020", "hdfs:///.reserved/raw"]
    for other in (f"{origin}{folder.path}/a" for origin in origins):
        for source, out in ((f"{other}/in", folder / "a"), (folder / "a/in", other), (by_id, other)):
            with raises(MpilocError, "would replace the input"):
                Job().run(lines(str(source)), tsv(str(out)), overwrite=True)
        with raises(MpilocError, "lies inside the input"):
            Job().run(lines(other), tsv(str(folder / "a/out")))
        with raises(MpilocError, "onto itself"):
            copy_in_parallel(f"{other}/in", str(folder / "a"))
    store(folder / "b/a/x", b"the same name, elsewhere")
    with warned():
        Job().run(lines(f"{origins[0]}{folder.path}/a"), tsv(str(folder / "b/a")), overwrite=True, progress=False)
    assert (load(folder / "a/in"), load(folder / "b/a/part-00000")) == (b"word", b"word\n")


@pytest.mark.hdfs
def test_homes_are_refused(folder):
    store(Location.parse("hdfs:///user/alice/thesis"), b"years of work")
    folder.fs.makedirs("/user/newcomer")
    for path in ("/user", "/user/alice", "/user/newcomer"):
        with raises(MpilocError, "home directory"):
            write_output(f"hdfs://{path}")


@pytest.mark.hdfs
def test_names_are_utf_8(folder):
    with raises(OSError, "only names in UTF-8"):
        store(folder / "caf\udce9", b"x")


@pytest.mark.hdfs
def test_a_snapshot_does_not_keep_parts_apart(folder):
    store(folder / "old", DATA, block_size=4096)
    new, old = opened(folder / "new", WRITE), opened(folder / "old", WRITE | MPI.MODE_APPEND)
    for fh in (new, old):
        for offset in (10_000, 0):
            fh.Write_at(fh.Get_position() + offset, DATA[offset : offset + 10_000])
    web = folder.fs._web
    web._call("PUT", folder.path, "ALLOWSNAPSHOT")
    web._call("PUT", folder.path, "CREATESNAPSHOT", snapshotname="s")
    try:
        with patch.object(Hdfs, "_join_by_copying", autospec=True, side_effect=Hdfs._join_by_copying) as copying:
            new.Close()
            old.Close()
    finally:
        web._call("DELETE", folder.path, "DELETESNAPSHOT", snapshotname="s")
    assert copying.called
    assert not [call for call in copying.call_args_list if ".staging-" not in call.args[1]]
    assert (load(folder / "new"), load(folder / "old"), names_in(folder)) == (DATA, DATA * 2, ["new", "old"])


@pytest.mark.hdfs
def test_a_part_of_several_segments(folder):
    text = DATA.hex()
    with patch.object(segments, "LEAST_SEGMENT_BYTES", 5000), patch.object(resuming, "COPY_BYTES", 7000):
        # Concat cannot name a path with a comma, so there the segments go on in one file.
        for directory in (folder / "plain", folder / "with,comma"):
            write_output(directory / "out", text)
            assert names_in(directory / "out") == ["_SUCCESS", "part-00000"]
            assert load(directory / "out/part-00000") == f"{text}\n".encode()
            store(directory / "f", DATA, block_size=2048)
            append(directory / "f", DATA)
            file = directory.fs.locate((directory / "f").find(), mpiloc.storage.HostNames([]))
            assert ({block.length for block in file.blocks[:-1]}, load(directory / "f")) == ({2048}, DATA * 2)
        with patch.object(Hdfs, "concat", autospec=True, side_effect=Hdfs.concat) as concat:
            store(folder / "f", DATA, block_size=2048)
        assert (len(concat.call_args.args[2]), load(folder / "f")) == (3, DATA)


@pytest.mark.parametrize("name", ["_out", ".out", "_results/out"])
def test_an_output_may_lie_in_an_input_under_a_hidden_name(folder, name):
    store(folder / "in", b"word")
    Job().run(lines(str(folder)), tsv(str(folder / name)), progress=False)
    assert load(folder / name / "part-00000") == b"word\n"
