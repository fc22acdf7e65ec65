"""The cache under jobs and `File`, on any storage."""

import gzip
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from mpi4py import MPI
from resident import WORLD, store

import mpiloc
from mpiloc import File, Job

MIB = 1 << 20
RANK, RANKS = WORLD.rank, WORLD.size
COUNTERS = np.arange(3 * MIB // 8 + 5).tobytes()


@contextmanager
def new_cache():
    with tempfile.TemporaryDirectory() as own:
        cache = WORLD.broadcast(own)
        with patch.dict(os.environ, MPILOC_CACHE=cache):
            yield
        WORLD.barrier()


def in_bytes(write):
    write(stream := pa.BufferOutputStream())
    return stream.getvalue().to_pybytes()


@pytest.mark.local
def test_every_format_is_served(folder):
    numbers = range(3000)
    for name, data, source in (
        ("t", b"".join(b"%d\n" % n for n in numbers), mpiloc.lines),
        ("t.gz", gzip.compress(b"".join(b"%d\n" % n for n in numbers)), mpiloc.lines),
        ("t.csv", b"n\n" + b"".join(b"%d\n" % n for n in numbers), mpiloc.csv),
        ("t.json", b"".join(b'{"n": %d}\n' % n for n in numbers), mpiloc.json_lines),
        ("t.fa", b"".join(b">%d\nACGT\n" % n for n in numbers), mpiloc.fasta),
        ("t.fq", b"".join(b"@%d\nAC\n+\nII\n" % n for n in numbers), mpiloc.fastq),
        ("t.bin", np.array(numbers).tobytes(), lambda path: mpiloc.fixed_width(path, width=8)),
        ("t.npy", in_bytes(lambda to: np.save(to, np.array(numbers))), mpiloc.npy),
        ("t.pq", in_bytes(lambda to: pq.write_table(pa.table({"n": numbers}), to, row_group_size=500)), mpiloc.parquet),
    ):
        store(folder / name, data)
        with new_cache():
            results = [Job().run(source(str(folder / name)), split_size=5000, cache=at) for at in ("", None, None)]
        rows = [sorted(map(repr, result.gather(everywhere=True))) for result in results]
        assert rows[0] == rows[1] == rows[2] and len(rows[0]) == len(numbers), name
        plain, cold, warm = (result.report for result in results)
        assert (cold.local_bytes, cold.cache_bytes) == (plain.local_bytes, 0), name
        assert (warm.local_bytes, warm.cache_bytes) == (0, plain.local_bytes) != (0, 0), name


@pytest.mark.local
def test_a_file_tells_where_its_blocks_are_cached(folder):
    store(folder / "f", COUNTERS)
    with new_cache():
        cold = File.Open(MPI.COMM_WORLD, (folder / "f").path)
        assert cold.Get_locality(0, 1) == (None, 0)
        cold.Read_at(MIB + RANK, buffer := bytearray(MIB))
        assert buffer == COUNTERS[MIB + RANK : 2 * MIB + RANK]
        cold.Close()
        WORLD.barrier()
        warm = File.Open(MPI.COMM_WORLD, (folder / "f").path)
    host = WORLD.host
    assert (warm.Get_blocksize(), warm.Get_locality(0, len(COUNTERS))) == (MIB, ([[], [host], [host], []], 1))
    assert warm.Get_blocks(2 * MIB + 1, 2 * MIB + 2) == [(2 * MIB, MIB, (host,))]
    assert sum(WORLD.allgather(sum(split.length for split in warm.Get_splits(record_size=8)))) == len(COUNTERS)
    warm.Set_view(8 * RANK, MPI.INT64_T, MPI.INT64_T.Create_resized(0, 8 * RANKS).Commit())
    warm.Read_all(values := np.empty(100_000, np.int64))
    assert np.array_equal(values, np.arange(RANK, RANKS * len(values), RANKS))
    warm.Close()


@pytest.mark.local
def test_an_open_file_follows_a_writer_in_place(folder):
    store(folder / "f", b"old")
    with new_cache():
        reader = File.Open(MPI.COMM_WORLD, (folder / "f").path)
        writer = File.Open(MPI.COMM_WORLD, (folder / "f").path, MPI.MODE_WRONLY)
    for text in (b"old", b"new", b"longer"):
        if text != b"old":
            writer.Write_at_all(0, text * (RANK == 0))
            writer.Sync()
        WORLD.barrier()
        reader.Read_at(0, buffer := bytearray(reader.Get_size()))
        assert buffer == text
        WORLD.barrier()
    reader.Close()
    writer.Close()


@pytest.mark.local
def test_an_open_file_outlasts_its_name_however_the_ranks_spell_it(folder):
    file = folder / "f"
    for is_warm in (False, True):
        store(file, b"old")
        with new_cache():
            if is_warm:
                mpiloc.open(file.path).read()
            by_mpi = File.Open(MPI.COMM_WORLD, f"{folder}/../{folder.name}/f" if RANK else file.path)
            by_open = mpiloc.open(file.path)
            WORLD.barrier()
            WORLD.from_root(lambda: (file.fs.remove(file.path), Path(file.path).write_bytes(b"new")))
            by_mpi.Read_at(0, buffer := bytearray(3))
            assert (buffer, by_open.read()) == (b"old", b"old")
            by_mpi.Close()


@pytest.mark.local
def test_ranks_without_the_setting_take_part(folder):
    store(folder / "f", b"a\nb\n")
    with new_cache(), patch.dict(os.environ, {} if RANK == 1 else {"MPILOC_CACHE": ""}):
        file = File.Open(MPI.COMM_WORLD, (folder / "f").path)
        file.Read_all(buffer := bytearray(4))
        file.Close()
        assert (buffer, sorted(Job().run(mpiloc.lines((folder / "f").path)).gather(everywhere=True))) == (
            b"a\nb\n",
            [b"a", b"b"],
        )
