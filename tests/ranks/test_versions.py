"""Which version of a changing input is read. One rank, so that a job's errors raise.

A `case_` holds on any storage, and a `local_` only on a mounted one.
"""

import socket
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pytest
from handles import DATA, opened
from mpi4py import MPI
from outputs import kept_in, warned, whole_seconds, write_output
from resident import append, load, raises, store

import mpiloc
from mpiloc import COUNT, Job, lines
from mpiloc.storage.listing import find_files, locate_all
from mpiloc.storage.locations import read_range


def count_lines_while(source, change, **options):
    """Change the input once the first of its splits has been read."""
    pending = [change]

    def once(line):
        while pending:
            pending.pop()()
        yield line, 1

    result = Job(map=once, reduce=COUNT).run(lines(str(source)), split_size=400, progress=False, **options)
    return dict(result.gather())


def test_a_job_reads_one_version(folder):
    file = folder / "in"
    for new in (b"newer\n" * 1000, b"new\n" * 1000, b"n\n"):
        store(file, b"old\n" * 1000, block_size=1024)
        # The HDFS client would keep the old blocks' places for a few seconds, and so might give the old answer.
        with patch("mpiloc.storage.hdfs.filesystem.LOCATIONS_SECONDS", 0), raises(OSError, str(file)):
            count_lines_while(file, lambda new=new: store(file, new), direct=False)
    for direct in (True, False):
        store(file, b"old\n" * 1000, block_size=1024)
        with patch("mpiloc.storage.hdfs.filesystem.LOCATIONS_SECONDS", 0):
            assert count_lines_while(file, lambda: append(file, b"more\n"), direct=direct) == {"old": 1000}


def test_an_open_file_is_one_version(folder):
    file, buffer = folder / "f", bytearray(30_000)
    for hints in ({}, {"hdfs_set_locality": "0"}):
        store(file, DATA, block_size=4096)
        fh = opened(file, **hints)
        append(file, b"more")
        fh.Read_at(0, buffer)
        assert (fh.Get_size(), buffer[:20_001]) == (20_000, DATA + b"\0")
        fh.Close()
        fh = opened(file, **hints)
        store(file, DATA[::-1] * 2, block_size=4096)
        try:
            fh.Read_at(0, buffer)
        except MPI.Exception as error:
            assert f"{file}: The file was replaced" in str(error), str(error)
        else:
            # A local replica outlives its file by a moment.
            assert file.scheme == "hdfs" and not hints and buffer[:20_000] == DATA
        fh.Close()
        buffer[:] = bytes(30_000)


def test_a_file_replaced_after_its_listing_is_located_whole(folder):
    store(folder / "f", b"old\n")
    entry = (folder / "f").find()
    store(folder / "f", b"newer\n")
    file = folder.fs.locate(entry, None)
    assert bytes(next(read_range(file, 0, file.size, ""))) == b"newer\n"


def test_a_directory_is_listed_as_one_version(folder):
    out = folder / "out"
    store(out / "part-00000", b"old")
    pending = [lambda: (store(out / "part-00000", b"new"), store(out / "part-00001", b"new"))]

    def find_and_then_replace(location):
        entries = find_files(location)
        while pending:
            pending.pop()()
        return entries

    _, files = locate_all(out, mpiloc.storage.HostNames([]), find_and_then_replace)
    assert [bytes(next(read_range(file, 0, 3, ""))) for file in files] == [b"new", b"new"]


@pytest.mark.local
def test_a_file_rewritten_in_place_is_noticed(folder):
    path = Path(folder.path, "in")
    for new in (b"newer\n" * 1000, b"old\n" * 700 + b"new\n" + b"old\n" * 299):
        path.write_bytes(b"old\n" * 1000)
        time.sleep(0.02)
        with raises(OSError, "was replaced, rewritten or removed"):
            count_lines_while(path, lambda new=new: path.write_bytes(new))


@pytest.mark.local
def test_another_host_may_have_a_copy_of_its_own(folder):
    for name, data in (("f", DATA), ("copy", DATA), ("other", DATA[::-1])):
        store(folder / name, data)
    time.sleep(0.02)
    file = folder.fs.locate((folder / "f").find(), None)
    store(folder / "later", DATA)

    def read(name, host="elsewhere"):
        there = replace(file, url=str(folder / name), version=file.version._replace(host=host))
        return bytes(next(read_range(there, 0, file.size, "")))

    assert read("copy") == DATA
    with raises(OSError, "has another file of this name than elsewhere has"):
        read("other")
    for arguments in (["later"], ["copy", socket.gethostname()]):
        with raises(OSError, "was replaced"):
            read(*arguments)


def start_of_a_second():
    time.sleep(1.02 - time.time() % 1)


@pytest.mark.local
def test_in_whole_seconds_a_rewritten_input_is_noticed(folder):
    path = Path(folder.path, "in")
    start_of_a_second()
    path.write_bytes(b"old\n" * 9000)
    # Outside the three samples of its content.
    new = b"old\n" * 2000 + b"new\n" + b"old\n" * 6999
    with whole_seconds(), raises(OSError, "was replaced, rewritten or removed"):
        count_lines_while(path, lambda: path.write_bytes(new))


@pytest.mark.local
def test_in_whole_seconds_anothers_write_is_not_lost(folder):
    path = Path(folder.path, "f")
    start_of_a_second()
    path.write_bytes(b"old")
    with whole_seconds(), raises(FileExistsError, "has changed the file"), mpiloc.open(path, "wb") as file:
        file.write(b"our")
        path.write_bytes(b"new")
    assert path.read_bytes() == b"new"


@pytest.mark.local
def test_in_whole_seconds_an_edited_part_is_kept(folder):
    start_of_a_second()
    with whole_seconds(), warned():
        write_output(folder / "out", "old")
        Path(folder.path, "out/part-00000").write_bytes(b"fix\n")
        write_output(folder / "out")
    assert load(folder / kept_in(folder) / "part-00000") == b"fix\n"


@pytest.mark.local
def test_in_whole_seconds_a_later_file_is_no_copy(folder):
    store(folder / "f", DATA)
    start_of_a_second()
    with whole_seconds():
        file = folder.fs.locate((folder / "f").find(), None)
        store(folder / "later", DATA)
        there = replace(file, url=str(folder / "later"), version=file.version._replace(host="elsewhere"))
        with raises(OSError, "was replaced"):
            next(read_range(there, 0, file.size, ""))
