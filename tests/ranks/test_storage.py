"""The contract that every back end keeps, and the file objects on top. One rank."""

import gc
import io
import os
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from pyarrow import fs as arrow_fs
from resident import load, names_in, raises, store

import mpiloc
from mpiloc.storage import find_files
from mpiloc.storage.hdfs.relay import Relay
from mpiloc.storage.locations import open_reader

DATA = Random(1).randbytes(10_000)
ODD_NAMES = ["k=v/a b", "a+b", "a%20b", "50%", "q?#", "größe", "it's", "a,b", "semi;colon", "[x]", "a&b"]


def test_reads_of_any_range(folder):
    store(folder / "f", DATA, block_size=1024)
    file = folder.fs.locate(folder.fs.stat((folder / "f").path), mpiloc.storage.HostNames([os.uname().nodename]))
    random = Random(2)
    for direct in (True, False):
        reader = open_reader(file, os.uname().nodename, direct=direct)
        for _ in range(150):
            offset, buffer = random.randrange(10_100), bytearray(random.choice([0, 1, 511, 513, 3000]))
            count = reader.read_into(offset, memoryview(buffer), random.randrange(20_000)).total
            assert buffer[:count] == DATA[offset : offset + len(buffer)]
        reader.close()


def test_odd_names_keep_their_own_content(folder):
    for name in ODD_NAMES:
        store(folder / name, name.encode())
    for name in ODD_NAMES:
        assert load(folder / name) == name.encode()
        assert [entry.path for entry in find_files(folder / name)] == [(folder / name).path]
    assert len(find_files(folder)) == len(ODD_NAMES)


def test_listing_skips_what_is_not_data(folder):
    for name in ("part-0", "_SUCCESS", ".part-0.crc", "_temporary/x", "day=1/part-1", "day=2/other"):
        store(folder / "_in" / name, b"x")

    def found(pattern):
        return [entry.path.partition("_in/")[2] for entry in find_files(folder / "_in" / pattern)]

    assert found("") == found("*") == ["day=1/part-1", "day=2/other", "part-0"]
    assert found("day=?/part-*") == ["day=1/part-1"]
    assert found("_SUCCESS") == found("_S*") == ["_SUCCESS"]
    with raises(FileNotFoundError, "No file matches"):
        found("*.txt")
    with raises(FileNotFoundError, "nothing"):
        found("nothing")


def test_errors_are_pythons_own(folder):
    fs, path = folder.fs, folder.path
    store(folder / "f", b"f")
    store(folder / "g", b"g")
    with raises(FileNotFoundError, "missing"):
        fs.stat(f"{path}/missing")
    with raises(FileExistsError), fs.create(f"{path}/f"):
        pass
    with raises(FileNotFoundError), fs.create(f"{path}/no/parent"):
        pass
    with raises(FileExistsError):
        fs.rename(f"{path}/g", f"{path}/f")
    with raises(OSError):
        fs.makedirs(f"{path}/f/below")
    assert (folder / "f/below").find() is None
    assert (load(folder / "f"), load(folder / "g")) == (b"f", b"g")
    fs.rename(f"{path}/g", f"{path}/f", replace=True)
    fs.remove(f"{path}/missing")
    assert (load(folder / "f"), names_in(folder)) == (b"g", ["f"])


def test_concat_joins_short_blocks(folder):
    for directory in (folder / "plain", folder / "with,comma"):
        for name, data in (("a", DATA[:1500]), ("b", DATA[1500:1501]), ("c", DATA[1501:])):
            store(directory / name, data, block_size=1024)
        folder.fs.concat((directory / "a").path, [(directory / "b").path, (directory / "c").path])
        assert (load(directory / "a"), names_in(directory)) == (DATA, ["a"])


def test_a_write_commits_or_vanishes(folder):
    store(folder / "f", b"old")
    with raises(ZeroDivisionError), mpiloc.open(str(folder / "f"), "wb") as file:
        file.write(DATA)
        raise ZeroDivisionError
    mpiloc.open(str(folder / "f"), "wb").write(b"never closed")
    gc.collect()
    assert (load(folder / "f"), names_in(folder)) == (b"old", ["f"])
    with mpiloc.open(str(folder / "f"), "ab") as file:
        file.write(b" and new")
        assert file.tell() == 11
    assert load(folder / "f") == b"old and new"


def test_file_object_seeks_and_reads_lines(folder):
    store(folder / "f", b"one\ntwo\nthree", block_size=512)
    with mpiloc.open(str(folder / "f")) as file:
        assert (file.seek(-5, os.SEEK_END), file.read(), file.seek(99), file.read()) == (8, b"three", 99, b"")
        file.seek(0)
        assert list(io.TextIOWrapper(file)) == ["one\n", "two\n", "three"]
    with raises(ValueError, "mode"):
        mpiloc.open(str(folder / "f"), "xb")


def test_updates_match_a_plain_file(folder):
    def use(file, random):
        for _ in range(40):
            size, place = random.choice([0, 3, 700, 3000]), random.randrange(12_000)
            yield random.choice(
                [
                    lambda: file.seek(random.choice([0, place])),  # noqa: B023
                    lambda: file.seek(0, os.SEEK_END),
                    lambda: file.read(size),  # noqa: B023
                    lambda: file.truncate(place),  # noqa: B023
                    file.readline,
                    *[lambda: file.write(random.randbytes(size))] * 5,  # noqa: B023
                ]
            )()

    url = str(folder / "f")
    with raises(FileNotFoundError):
        mpiloc.open(url, "r+b")
    with tempfile.NamedTemporaryFile() as plain:
        for seed, mode in enumerate(["w+b", "r+b", "r+b"] * (2 if folder.scheme == "hdfs" else 30)):
            with mpiloc.open(url, mode, block_size=1024) as ours, Path(plain.name).open(mode, 0) as theirs:
                assert list(use(ours, Random(seed))) == list(use(theirs, Random(seed)))
            assert load(folder / "f") == Path(plain.name).read_bytes()
        with raises(ZeroDivisionError), mpiloc.open(url, "w+b") as file:
            file.write(DATA)
            raise ZeroDivisionError
        assert (load(folder / "f"), names_in(folder)) == (Path(plain.name).read_bytes(), ["f"])


def test_an_update_keeps_no_parts_that_it_has_rewritten(folder):
    with mpiloc.open(str(folder / "f"), "w+b", block_size=1024) as file:
        for _ in range(6):
            file.seek(0)
            file.write(DATA)
        assert len(names_in(folder / names_in(folder)[0])) == 2
    assert load(folder / "f") == DATA


def test_zipfile_writes_and_adds(folder):
    for name, mode, zip_mode in (("a", "w+b", "w"), ("b", "r+b", "a")):
        with mpiloc.open(str(folder / "f"), mode, block_size=1024) as file, zipfile.ZipFile(file, zip_mode) as archive:
            archive.writestr(name, DATA)
    with mpiloc.open(str(folder / "f"), "ab") as file, zipfile.ZipFile(file, "w") as archive:
        before = zipfile.ZipFile(io.BytesIO(load(folder / "f")))
        archive.writestr("c", DATA)
    after = zipfile.ZipFile(io.BytesIO(load(folder / "f")))
    assert [before.read("a"), before.read("b"), after.read("c")] == [DATA] * 3


def test_numpy(folder):
    array = np.arange(6000.0).reshape(20, 300)
    for name, write in (("a.npy", lambda f: np.save(f, array)), ("a.npz", lambda f: np.savez(f, a=array))):
        with mpiloc.open(str(folder / name), "wb") as file:
            write(file)
    with mpiloc.open(str(folder / "a.npy")) as plain, mpiloc.open(str(folder / "a.npz")) as zipped:
        assert np.array_equal(np.load(plain), array)
        assert np.array_equal(np.load(zipped)["a"], array)


def test_arrow_file_system(folder):
    fs, path = mpiloc.filesystem(f"{folder.origin or 'file://'}/"), folder.path
    table = pa.table({"n": range(3000), "day": ["mon", "tue", "wed"] * 1000})
    pq.write_table(table, f"{path}/t.parquet", filesystem=fs, row_group_size=500)
    assert pq.read_table(f"{path}/t.parquet", filesystem=fs).equals(table)
    layout = {"format": "parquet", "filesystem": fs}
    ds.write_dataset(table, f"{path}/set", partitioning=["day"], partitioning_flavor="hive", **layout)
    assert ds.dataset(f"{path}/set", partitioning="hive", **layout).to_table().sort_by("n").equals(table)
    fs.copy_file(f"{path}/t.parquet", f"{path}/copy")
    fs.move(f"{path}/copy", f"{path}/moved")
    assert load(folder / "moved") == load(folder / "t.parquet")
    with raises(IsADirectoryError):
        fs.delete_file(f"{path}/set")
    fs.delete_dir_contents(f"{path}/set")
    fs.delete_file(f"{path}/moved")
    listed = fs.get_file_info(arrow_fs.FileSelector(path, recursive=True))
    assert [(info.base_name, info.is_file) for info in listed] == [("set", False), ("t.parquet", True)]


@pytest.mark.hdfs
def test_a_late_report_from_a_datanode_is_not_taken_for_its_failure(folder):
    """With so many writers, the NameNode often hears of a close well before it hears of the block."""

    def write(number):
        with folder.fs.create((folder / str(number)).path, replication=1) as file:
            file.write(b"%d" % number)

    with patch.object(Relay, "note_failure") as note_failure, ThreadPoolExecutor(32) as pool:
        list(pool.map(write, range(300)))
    assert not note_failure.called
    assert [load(folder / str(number)) for number in range(300)] == [b"%d" % number for number in range(300)]
