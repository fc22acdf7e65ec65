"""The library's features, each checked against plain Python on all ranks."""

import io
import json
import threading
import time
from collections import Counter, defaultdict
from decimal import Decimal
from itertools import groupby
from pathlib import Path
from random import Random
from statistics import fmean
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from mpi4py import MPI
from resident import WORLD, load, names_in, raises, store

import mpiloc
from mpiloc import COUNT, MAX, MEAN, MIN, SUM, Job, MpilocError, Result, lines
from mpiloc.comm import group
from mpiloc.placement import blind

RANK, RANKS = WORLD.rank, WORLD.size
QUIET = {"progress": False}
KEYS = ["pear", b"pear", ("pear", None), 7, 7.5, -(2**63), "", (1, ("a\0", b"")), "r\udce9", "a long key of many bytes"]


def spread(rows):
    return Result.of(rows[RANK::RANKS])


def everything(result):
    return result.gather(everywhere=True)


def parts(folder, suffix=""):
    names = [f"part-{rank:05}{suffix}" for rank in range(RANKS)]
    assert names_in(folder) == ["_SUCCESS", *names]
    return [load(folder / name) for name in names]


def grouped(pairs):
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def test_aggregates_on_keys_of_every_type(folder):
    random = Random(1)
    for last in (3, 0.5):
        pairs = [*((random.choice(KEYS), random.randint(-99, 99)) for _ in range(5000)), ("pear", last)]
        for aggregate, python in ((COUNT, len), (SUM, sum), (MIN, min), (MAX, max), (MEAN, fmean)):
            rows = everything(Job(reduce=aggregate).run(spread(pairs), **QUIET))
            assert (len(rows), dict(rows)) == (len(KEYS), {key: python(each) for key, each in grouped(pairs).items()})
            is_real = aggregate == MEAN or (last == 0.5 and aggregate != COUNT)
            assert {type(value) for _, value in rows} == {float if is_real else int}


def test_batch_keys_keep_their_type(folder):
    columns = {
        pa.int16(): [-3, 5, -3],
        pa.large_string(): ["é", "b", "é"],
        pa.float32(): [0.0, 1.5, -0.0],
        pa.bool_(): [True, False, True],
        pa.binary(2): [b"zz", b"aa", b"zz"],
        pa.date32(): [9, -1, 9],
        pa.decimal128(5, 2): [Decimal("0.10"), Decimal(-2), Decimal("0.1")],
        pa.dictionary(pa.int8(), pa.string()): ["x", "y", "x"],
    }
    for kind, values in columns.items():
        batch = pa.record_batch({"k": pa.array(values, kind), "v": [1, 2, 3]})
        first, second, _ = batch["k"].to_pylist()
        for reduce in (SUM, lambda key, values: sum(values)):
            job = Job(map_batch=lambda _, batch=batch: batch, reduce=reduce, sort=True)
            assert everything(job.run(Result.of([0]), **QUIET)) == sorted([(first, 4 * RANKS), (second, 2 * RANKS)])


def test_a_combiner_shrinks_the_shuffle_and_keeps_the_answer(folder):
    pairs = [(number % 10, (number, 1)) for number in range(30_000)]

    def add(key, values):
        return tuple(map(sum, zip(*values, strict=True)))

    plain, shrunk = (Job(combine=combine, reduce=add).run(spread(pairs), **QUIET) for combine in (None, add))
    assert dict(everything(plain)) == dict(everything(shrunk)) == {k: add(k, v) for k, v in grouped(pairs).items()}
    assert shrunk.report.shuffle_bytes <= plain.report.shuffle_bytes / 20


def test_a_partitioner_chooses_the_rank(folder):
    job = Job(reduce=COUNT, partition=lambda key, ranks: key % ranks)
    result = job.run(Result.of((number, None) for number in range(50)), **QUIET)
    assert sorted(result) == [(number, RANKS) for number in range(RANK, 50, RANKS)]
    assert (result.count(), len(result.gather())) == (50, 0 if RANK else 50)


def test_a_batch_reducer_gets_each_key_whole_and_in_order(folder):
    def runs(batches):
        keys = [key for batch in batches for key in batch["key"].to_pylist()]
        for key, run in groupby(keys):
            yield pa.table({"key": [key], "rows": [len(list(run))]})

    pairs = spread([(7 if number % 2 else number % 10, "x") for number in range(3000)])
    result = Job(reduce_batches=runs, sort=True).run(pairs, memory="1MiB", **QUIET)
    assert everything(result) == [(0, 300), (2, 300), (4, 300), (6, 300), (7, 1500), (8, 300)]
    assert everything(Job(reduce_batches=runs, sort="descending", limit=2).run(pairs, **QUIET)) == [(8, 300), (7, 1500)]
    with raises(MpilocError, "goes with neither"):
        Job(reduce_batches=runs, reduce=COUNT)


def test_map_only_with_counters_and_idle_ranks(folder):
    store(folder / "in", b"a")

    def shout(line):
        mpiloc.count("lines")
        mpiloc.count("letters", 2)
        return [(line.upper(), mpiloc.input_position(), 0.5, None)]

    report = Job(map=shout).run(lines(str(folder / "in")), mpiloc.tsv(str(folder / "out")), **QUIET)
    assert b"".join(parts(folder / "out")).decode() == f"A\t{folder / 'in'}\t0\t0.5\t\n"
    assert (report.counters, report.shuffle_bytes) == ({"lines": 1, "letters": 2}, 0)


def test_json_lines_and_parquet(folder):
    rows = [("é\t\n", (1, b"x")), ("b", (2.5, b"y"))]
    Job(sort=True).run(spread(rows), mpiloc.jsonl(str(folder / "json")), **QUIET)
    found = [json.loads(line) for part in parts(folder / "json") for line in part.splitlines()]
    assert found == [{"key": "b", "value": [2.5, "y"]}, {"key": "é\t\n", "value": [1, "x"]}]

    Job(sort=True).run(spread(rows), mpiloc.to_parquet(str(folder / "table")), **QUIET)
    tables = [pq.ParquetFile(io.BytesIO(part)).read() for part in parts(folder / "table", ".parquet")]
    schema = pa.schema({"key": pa.string(), "value": pa.struct({"0": pa.float64(), "1": pa.binary()})})
    assert all(table.schema == schema for table in tables)
    again = Job(map=lambda row: [(row["key"], tuple(row["value"].values()))]).run(mpiloc.parquet(str(folder / "table")))
    assert sorted(everything(again)) == sorted(rows)


def test_a_parquet_schema_goes_by_name(folder):
    schema = pa.schema({"b": pa.float64(), "a": pa.int64()})
    job = Job(map_batch=lambda _: pa.record_batch({"a": [1], "b": [2]}))
    job.run(Result.of([0]), mpiloc.to_parquet(str(folder / "out"), schema=schema), **QUIET)
    own = parts(folder / "out", ".parquet")[RANK]
    assert pq.ParquetFile(io.BytesIO(own)).read().to_pylist() == [{"b": 2.0, "a": 1}]


def test_partition_columns_are_columns_like_any_other(folder):
    for region, columns in (("north", {"shop": [1], "sold": [10]}), ("south", {"sold": [20], "shop": [1]})):
        pq.write_table(pa.table(columns), file := io.BytesIO())
        store(folder / f"region={region}/part", file.getvalue())
    table = mpiloc.parquet(str(folder))
    for job in (Job(sort=True), Job(map_batch=lambda batch: batch, sort=True)):
        assert sorted(everything(job.run(table, **QUIET))) == [(1, 10, "north"), (1, 20, "south")]
    pairs = mpiloc.parquet(str(folder), columns=["shop", "sold"])
    assert everything(Job(reduce=SUM).run(pairs, **QUIET)) == [(1, 30)]
    by_region = Job(map_batch=lambda batch: batch.select(["region", "sold"]), reduce=SUM, sort=True)
    assert everything(by_region.run(table, **QUIET)) == [("north", 10), ("south", 20)]
    south = Job().run(mpiloc.parquet(str(folder), filter=[("region", ">", "p")]), **QUIET)
    assert everything(south) == [{"shop": 1, "sold": 20, "region": "south"}]


def test_a_copy_of_a_table_has_dicts_whatever_its_format(folder):
    rows = [{"shop": 1, "sold": 10}]
    table = Result.of(pa.Table.from_pylist(rows))
    for write, read in (
        (mpiloc.to_parquet, mpiloc.parquet),
        (mpiloc.to_csv, mpiloc.csv),
        (mpiloc.jsonl, mpiloc.json_lines),
    ):
        path = str(folder / read.__name__)
        Job().run(table, write(path), **QUIET)
        assert everything(Job().run([read(path), table], **QUIET)) == rows * 2 * RANKS
        assert everything(Job(reduce=SUM).run(read(path), **QUIET)) == [(1, 10 * RANKS)]


def test_a_format_of_ones_own(folder):
    class Bytes(mpiloc.Format):
        def read(self, split):
            yield pa.record_batch({"byte": list(split.read(split.end - split.start))})

    store(folder / "in", data := Random(1).randbytes(3000), block_size=512)
    assert dict(everything(Job(reduce=COUNT).run(Bytes(str(folder / "in")), split_size=100))) == Counter(data)


def test_a_hot_key_streams_through_a_small_budget(folder):
    pairs = ((0 if number % 10 else number, number) for number in range(RANK, 400_000, RANKS))
    source = Result.of(pairs)
    result = Job(reduce=lambda key, values: sum(values)).run(source, memory="1MiB", **QUIET)
    tenths = range(10, 400_000, 10)
    assert dict(everything(result)) == {0: sum(range(400_000)) - sum(tenths), **{key: key for key in tenths}}
    assert result.report.spill_bytes > 0

    ordered = Job(sort=True).run(source, memory="1MiB", **QUIET)
    assert ordered.spool.rows <= 1.5 * 400_000 / RANKS
    rows = everything(ordered)
    assert [key for key, _ in rows] == [0] * 360_001 + list(tenths)
    assert sorted(value for _, value in rows) == list(range(400_000))


def numbered(start, end, width=8):
    keys = np.arange(start, end)
    return pa.record_batch({"key": keys, "value": pa.array([b"v" * width] * len(keys), pa.binary(width))})


def test_a_sort_of_sorted_input_moves_its_rows_once(folder):
    """Any prefix of this input would mislead."""
    rows = 100_000 * RANKS
    store(folder / "in", b"".join(b"%099d\n" % number for number in range(rows)))
    job = Job(map_batch=lambda batch: pa.record_batch({"key": batch["line"]}), sort=True)
    # Each rank maps the range of its neighbour, so that nearly every row must move.
    result = job.run(lines(str(folder / "in")), placement=lambda blocks, hosts: blind(blocks, hosts)[::-1], **QUIET)
    assert abs(result.spool.rows - 100_000) < 10_000
    assert [int(key) for key in everything(result)] == list(range(rows))
    assert result.report.shuffle_bytes < 1.01 * 103 * rows
    assert result.report.input_bytes == result.report.local_bytes == 100 * rows


def test_a_sort_stays_balanced_when_its_first_rows_mislead(folder):
    def rising(_):
        for start in range(0, 300_000, 10_000):
            mpiloc.count("batches")
            yield numbered(start, start + 10_000)

    for reduce, shuffle, memory in ((None, "mpi", "2MiB"), (COUNT, "mpi", "2MiB"), (None, "files", "64MiB")):
        options = {"shuffle": shuffle, "shuffle_dir": str(folder), "memory": memory, **QUIET}
        result = Job(map_batch=rising, reduce=reduce, sort=True).run(Result.of([0]), **options)
        copies = 1 if reduce else RANKS
        keys = np.concatenate(WORLD.allgather(np.concatenate([batch["key"] for batch in result.batches()])))
        assert np.array_equal(keys, np.arange(300_000).repeat(copies))
        assert result.spool.rows < 1.15 * len(keys) / RANKS
        assert result.report.counters == {"batches": 30 * RANKS}


def test_rows_that_fit_half_the_budget_stay_in_memory_and_others_are_spilled_once(folder):
    def rows_of(count, width):
        keys = np.random.default_rng(RANK).integers(0, 2**62, count)
        batch = pa.record_batch({"key": keys, "value": numbered(0, count, width)["value"]})
        return lambda _: (pa.concat_batches([batch[at : at + 2048]]) for at in range(0, count, 2048))

    out, budget = mpiloc.to_parquet(str(folder / "out")), 8 << 20
    options = {"memory": budget, "overwrite": True, **QUIET}
    # An aggregate's rows are a key and a count.
    for width, settings in ((8, {"sort": True}), (200, {"sort": True}), (8, {"reduce": COUNT})):
        fitting = int(0.49 * budget / (8 + width))
        assert Job(map_batch=rows_of(fitting, width), **settings).run(Result.of([0]), out, **options).spill_bytes == 0
        report = Job(map_batch=rows_of(3 * fitting, width), **settings).run(Result.of([0]), out, **options)
        assert 0 < report.spill_bytes < 1.5 * budget * RANKS
        assert pq.read_metadata(io.BytesIO(parts(folder / "out", ".parquet")[RANK])).num_rows > 2.7 * fitting


def test_the_shuffle_streams_to_a_rank_that_is_held_in_its_map(folder):
    """Rank 0 goes on only after the others have sent it many times what they may have under way."""
    gates = [Path(folder.path, f"sent-{rank}") for rank in range(1, RANKS)]

    def emit(_):
        while RANK == 0 and not all(gate.exists() for gate in gates):
            time.sleep(0.01)
        for _ in range(20):
            yield numbered(0, 10, 100_000)
        Path(folder.path, f"sent-{RANK}").touch()

    job = Job(map_batch=emit, partition=lambda key, ranks: 0)
    result = job.run(Result.of([0]), memory="16MiB", steal=False, **QUIET)
    assert result.spool.rows == (0 if RANK else 200 * RANKS)
    assert result.report.ranks[0].work_seconds["sort"] > 0


def test_huge_keys_and_values_pass_a_small_budget(folder):
    def emit(number):
        yield "k" * (3 << 20) * (number % 2) + str(number % 3), bytes([number]) * (2 << 20)
        yield "small", b""

    job = Job(map=emit, reduce=lambda key, values: [len(key), sorted(value[:1] for value in values)])
    found = [value for _, value in everything(job.run(spread(range(18)), memory="1MiB", **QUIET))]
    expected = [[1 + (3 << 20) * (rest % 2), [bytes([at]) for at in range(rest, 18, 6)]] for rest in range(6)]
    assert sorted(found) == sorted([*expected, [5, [b""] * 18]])


def test_wide_rows_are_sorted(folder):
    keys = np.random.default_rng(1).permutation(2000)
    batch = pa.record_batch({f"c{number}": keys[RANK::RANKS] + number for number in range(800)})
    result = Job(map_batch=lambda _: batch, sort=True).run(Result.of([0]), memory="2MiB", **QUIET)
    assert everything(result) == [tuple(range(key, key + 800)) for key in range(2000)]


def test_a_reducer_may_leave_values_unread(folder):
    result = Job(reduce=lambda key, values: next(values)).run(Result.of((n % 3, n % 3) for n in range(99_000)), **QUIET)
    assert sorted(everything(result)) == [(0, 0), (1, 1), (2, 2)]


def test_all_shuffles_agree_and_leave_nothing(folder):
    pairs = [(f"key {number % 20_000}", number) for number in range(50_000)]
    expected, source = {key: sum(values) for key, values in grouped(pairs).items()}, spread(pairs)
    for shuffle, compress in (("mpi", "lz4"), ("files", None), ("files", "zstd"), ("indexed", None), ("served", "lz4")):
        options = {"shuffle": shuffle, "compress": compress, "shuffle_dir": str(folder), "memory": "4MiB", **QUIET}
        assert sorted(everything(Job(reduce=SUM).run(source, **options))) == sorted(expected.items())
        assert Job(reduce=SUM).run(Result.of([]), **options).count() == 0
    assert names_in(folder) == []


def test_gathers_and_broadcasts_above_the_cap_of_a_message_arrive(folder):
    rows = [{"rank": rank, "bytes": Random(rank).randbytes(100_000)} for rank in range(RANKS)]
    with patch.object(group, "MESSAGE_BYTES", 1000):
        assert everything(Job().run(mpiloc.join(spread(rows), spread(rows), "rank"), **QUIET)) == [
            row | {"bytes_right": row["bytes"]} for row in rows
        ]


def test_a_job_runs_on_part_of_the_ranks(folder):
    comm = MPI.COMM_WORLD.Split(RANK % 2)
    result = Job(reduce=SUM).run(Result.of([("ranks", 1)], comm=comm), comm=comm, **QUIET)
    assert everything(result) == [("ranks", comm.size)]
    comm.Free()


def test_idle_ranks_steal_or_sleep(folder):
    """The last rank stands still until another has stolen from it, or until rank 0 has slept many times."""
    store(folder / "in", b"line\n" * 20 * RANKS)
    sleep, pauses = time.sleep, []

    def held_on_the_last(line):
        pauses.clear()
        if RANK == RANKS - 1:
            while RANKS > 1 and not gate.exists():
                sleep(0.01)
        elif mpiloc.input_position()[1] >= 100 * (RANKS - 1) + 10:
            gate.touch()
        yield line, 1

    def counted_sleep(seconds):
        if RANK == 0 and threading.current_thread() is threading.main_thread():
            pauses.append(seconds)
            if len(pauses) == 300 and not steals:
                gate.touch()
        sleep(seconds)

    job, source = Job(map=held_on_the_last, reduce=SUM), lines(str(folder / "in"))
    for number, options in enumerate(({}, {"steal": False}, {"placement": "blind"})):
        gate, steals = Path(folder.path, f"gate-{number}"), RANKS > 1 and not options
        with patch("time.sleep", counted_sleep):
            result = job.run(source, split_size=5, **options, **QUIET)
        assert (everything(result), result.report.input_bytes) == ([("line", 20 * RANKS)], 100 * RANKS)
        assert (result.report.ranks[-1].input_bytes < 100) == (result.report.stolen_bytes > 0) == steals


def test_mistakes_before_the_map_raise_on_every_rank(folder):
    store(folder / "in", b"a")
    source, out = lines(str(folder / "in")), mpiloc.tsv(str(folder / "out"))
    with raises(FileNotFoundError, "nothing"):
        Job().run(lines(str(folder / "nothing")), out)
    with raises(MpilocError, "--spill-dir"):
        Job().run(source, out, spill_dir="/no/such/place")
    with raises(MpilocError, "needs shuffle_dir"):
        Job(reduce=COUNT).run(source, shuffle="files")
    with raises(MpilocError, "2 maps, and 1 inputs"):
        Job(map=[print, print]).run(source, out)
    with raises(MpilocError, "such as lines(path)"):
        Job().run("in", out)
    WORLD.barrier()
    assert names_in(folder) == ["in"]
