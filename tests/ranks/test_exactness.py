"""Jobs that give their rows exactly, or name the cause."""

import bz2
import gzip
import io
import zlib
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from mpi4py import MPI
from resident import WORLD, load, raises, store

import mpiloc
from mpiloc import COUNT, MAX, MIN, SUM, Job, MpilocError, Result

RANK, RANKS = WORLD.rank, WORLD.size


def rows_of(job, source, **options):
    return job.run(source, progress=False, **options).gather(everywhere=True)


def on_rank_0(rows):
    return Result.of([] if RANK else rows)


def test_arguments_of_a_wrong_type_are_refused(folder):
    with raises(MpilocError, "to order by an aggregate, give this job's result to a second job"):
        Job(by="region", reduce={"total": SUM("amount")}, sort=["total"], limit=3)
    for name, values in {
        "sort": [-1, {"total": "descending"}, len, ("total",), [], b"descending"],
        "limit": [True, 2.5, "3"],
        "map": [[], "", {"a": len}, SUM],
        "map_batch": [0, ["a"]],
        "partition": [0, 4, "region", SUM],
    }.items():
        for value in values:
            with raises(MpilocError, name):
                Job(**{name: value})
    with raises(MpilocError, "combine= takes a function"):
        Job(reduce=len, combine=SUM)
    for name, value in {
        "steal": "false",
        "direct": "no",
        "progress": "off",
        "replication": True,
        "split_size": True,
        "striping_factor": 1.5,
        "checkpoint": True,
        "report": 0,
        "placement": None,
        "also_read": iter(["a"]),
    }.items():
        with raises(MpilocError, f"{name}= takes"):
            Job().run(Result.of([1]), **{name: value})
    for name, value in {"header": ["a", "b"], "schema": ["a"], "null": ["NA"]}.items():
        with raises(MpilocError, f"{name}= takes"):
            mpiloc.to_csv("out", **{name: value})
    with raises(MpilocError, "one left name with one right name"):
        mpiloc.join(Result.of([]), Result.of([]), {"a": ["b", "c"]})
    for rows in ("text", {"a": [1, 2]}):
        with raises(TypeError, "put a single row in a list"):
            Result.of(rows)


def test_a_limit_is_the_head_of_a_partitioned_sort(folder):
    numbers = np.random.default_rng(1).permutation(200_000)[RANK::RANKS]
    source = Result.of(pa.table({"n": numbers, "v": numbers}))
    for sort, sign in ((True, 1), ("descending", -1)):
        head = sorted(range(200_000), key=lambda n, sign=sign: (n % RANKS, sign * n))[:4]
        settings = {"sort": sort, "partition": lambda key, ranks: key % ranks, "limit": 4}
        assert rows_of(Job(**settings), source) == [(n, n) for n in head]
        assert rows_of(Job(by="n", **settings), source) == [{"n": n, "v": n} for n in head]


def refilled(batches, rows=1000):
    """Batches of different numbers, all in one array. Arrow is told that it is read-only."""
    numbers = np.empty(rows, np.int64)
    view = numbers.view()
    view.flags.writeable = False
    for batch in range(batches):
        np.add(np.arange(rows), batch * rows, out=numbers)
        yield pa.record_batch({"n": view, "v": view})


class Refilled(mpiloc.Format):
    def read(self, split):
        return refilled(10)


def test_a_function_may_reuse_its_array(folder):
    expected = [(n, n) for n in range(10_000)]
    store(folder / "in", b"x")
    for settings in ({}, {"sort": True}, {"reduce": MAX}, {"reduce": lambda key, values: sum(values)}):
        assert sorted(rows_of(Job(map_batch=lambda _: refilled(10), **settings), on_rank_0([0]))) == expected
        assert sorted(rows_of(Job(**settings), Refilled(str(folder / "in")))) == expected
    assert rows_of(Job(reduce_batches=lambda _: None if RANK else refilled(10)), on_rank_0([(0, 0)])) == expected
    stream = pa.RecordBatchReader.from_batches(next(refilled(1)).schema, refilled(10))
    assert [tuple(row.values()) for row in Result.of(stream)] == expected

    def records(_):
        vector = np.zeros(2)
        for number in range(100):
            vector[:] = number
            yield number, vector

    assert [vector[0] for _, vector in rows_of(Job(map=records, sort=True), on_rank_0([0]))] == list(range(100))


def test_a_reused_array_may_pass_a_full_combiner_by(folder):
    for settings in ({"reduce": SUM}, {"by": "n", "reduce": SUM("v")}):
        job = Job(map_batch=lambda _: refilled(60), sort=True, **settings)
        table = job.run(on_rank_0([0]), memory="1MiB", progress=False).to_arrow(everywhere=True)
        assert table[0].to_pylist() == table[1].to_pylist() == list(range(60_000))


def test_reused_memory_may_lie_within_any_type(folder):
    def batches(_):
        numbers, text = np.zeros(2, np.int64), bytearray(20)
        for number in range(3):
            numbers[:], text[:] = number, b"%d" % number * 20
            words = pa.Array.from_buffers(
                pa.binary(), 2, [None, pa.py_buffer(np.int32([0, 0, 20])), pa.py_buffer(text)]
            )
            yield pa.record_batch(
                {
                    "labels": pa.DictionaryArray.from_arrays([1], numbers),
                    "lists": pa.FixedSizeListArray.from_arrays(pa.array(numbers), 2),
                    "views": mpiloc.split_words(words),
                }
            )

    assert rows_of(Job(map_batch=batches), on_rank_0([0])) == [(n, [n, n], b"%d" % n * 20) for n in range(3)]


def test_columns_that_a_map_hands_on_are_not_copied(folder):
    source = Result.of(pa.table({"n": np.arange(600_000)}))
    result = Job(map_batch=lambda batch: batch.rename_columns(["m"])).run(source, progress=False)
    given, kept = (next(each.batches())[0].buffers()[1] for each in (source, result))
    assert given.address == kept.address


def test_an_extreme_beside_floats_is_exact_or_refused(folder):
    def reduced(aggregate, *batches):
        """On each rank alone, where an error of the map is raised."""
        sources = [Result.of([number], comm=MPI.COMM_SELF) for number in range(len(batches))]
        return dict(Job(map=batches.__getitem__, reduce=aggregate).run(sources, comm=MPI.COMM_SELF, progress=False))

    for aggregate in (MIN, MAX):
        for long in (2**53 + 1, -(2**53) - 1, 2**63 + 1, 10**22 + 1, Decimal("9007199254740993.5")):
            exact, real = ("a", long), ("b", 0.5)
            for inputs in ([[exact, real]], [[real, exact]], [[exact], [real]], [[real], [exact]]):
                with raises(MpilocError, "would be rounded"):
                    reduced(aggregate, *inputs)
        for number in (2**53, 2**60, Decimal("0.35")):
            for inputs in ([[("a", number), ("b", 0.5)]], [[("a", number)], [("b", 0.5)]]):
                assert reduced(aggregate, *inputs) == {"a": float(number), "b": 0.5}
    assert reduced(MAX, [("a", 2**53 + 1), ("b", 1)]) == {"a": 2**53 + 1, "b": 1}
    assert reduced(SUM, [("a", 2**53 + 1), ("a", 0.5)]) == {"a": 2**53 + 1 + 0.5}


def test_a_suffix_that_names_a_codec_compresses(folder):
    def arrows(codec):
        return lambda data: pa.input_stream(pa.py_buffer(data), compression=codec).read()

    numbers = np.arange(60_000) + 60_000 * RANK
    source = Result.of(pa.table({"n": numbers, "text": ["some words"] * len(numbers)}))
    text = b"n,text\n" + b"".join(b"%d,some words\n" % number for number in numbers)
    for codec, decompress in {
        "gz": gzip.decompress,
        "bgz": gzip.decompress,
        "bz2": bz2.decompress,
        "zst": arrows("zstd"),
        "lz4": arrows("lz4"),
        "deflate": zlib.decompress,
        "snappy": None,
    }.items():
        Job().run(source, mpiloc.to_csv(str(folder / codec), suffix=f".csv.{codec}"), progress=False)
        part = load(folder / codec / f"part-{RANK:05}.csv.{codec}")
        assert len(part) < len(text) / 2
        assert decompress is None or decompress(part) == text
        assert rows_of(Job(reduce={"rows": COUNT}), mpiloc.csv(str(folder / codec))) == [{"rows": 60_000 * RANKS}]
    for suffix, codec in ((".snappy.parquet", "SNAPPY"), (".parquet.gz", "GZIP"), (".parquet", "ZSTD")):
        Job().run(source, mpiloc.to_parquet(str(folder / codec), suffix=suffix), progress=False)
        footer = pq.read_metadata(io.BytesIO(load(folder / codec / f"part-{RANK:05}{suffix}")))
        assert footer.row_group(0).column(0).compression == codec
        assert Job().run(mpiloc.parquet(str(folder / codec)), progress=False).count() == 60_000 * RANKS
    for suffix in (".csv.xz", ".gz.csv"):
        with raises(MpilocError, "cannot be compressed as"):
            mpiloc.to_csv("out", suffix=suffix)
    for settings in ({"suffix": ".gz.parquet", "compression": "zstd"}, {"suffix": ".parquet.bz2"}):
        with raises(MpilocError, "names another codec"):
            mpiloc.to_parquet("out", **settings)


def test_a_null_in_a_csv_of_one_column_comes_back_or_is_refused(folder):
    for name, values, words in (("text", ["a", None, "", "NULL"], {"null": "NULL"}), ("numbers", [1, None, 2], {})):
        table = pa.table({"v": values})
        Job().run(Result.of(table), mpiloc.to_csv(str(folder / name), **words), progress=False)
        found = rows_of(Job(), mpiloc.csv(str(folder / name), **words))
        assert sorted(found, key=repr) == sorted(table.to_pylist() * RANKS, key=repr)
    with raises(MpilocError, "cannot tell a null from empty text"):
        mpiloc.to_csv("out").write([pa.record_batch({"v": ["a", None]})], io.BytesIO())
