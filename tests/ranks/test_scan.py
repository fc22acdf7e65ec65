"""Each rank's batches, for a training loop."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from resident import WORLD, raises, store

from mpiloc import MpilocError, Result, csv, lines, parquet, scan, sql

ROWS = 10_000


def stored(folder, group_rows=500):
    pq.write_table(pa.table({"n": np.arange(ROWS), "text": map(str, range(ROWS))}), file := io.BytesIO(), group_rows)
    store(folder / "in", file.getvalue())
    return parquet(str(folder / "in"))


def numbers_in(share):
    batches = list(share)
    assert all(batch["text"].to_pylist() == list(map(str, batch["n"].to_pylist())) for batch in batches)
    return [batch["n"].to_pylist() for batch in batches]


def everyones(batches):
    return sorted(number for share in WORLD.allgather(batches) for batch in share for number in batch)


def test_the_shares_make_the_input(folder):
    source = stored(folder)
    assert everyones(numbers_in(scan(source))) == list(range(ROWS))
    batches = numbers_in(scan(source, batch_size=64, seed=3, shuffle_buffer="16KiB"))
    assert {len(batch) for batch in batches[:-1]} <= {64}
    assert everyones(batches) == list(range(ROWS))


def test_a_seed_fixes_the_batches_and_a_loop_can_go_on(folder):
    source = stored(folder, 3000)

    def batches(**settings):
        return numbers_in(scan(source, batch_size=100, equal=True, split_size=5000, **settings))

    first = batches(seed=1)
    assert first == batches(seed=1) != batches(seed=2)
    assert first[0] != sorted(first[0])
    assert batches(seed=1, start=7) == first[7:]
    assert batches(seed=1, start=10_000) == []


def test_equal_shares_drop_little_and_move_only_the_surplus(folder):
    store(folder / "in.csv", b"n,text\n" + b"".join(b'%d,"%d"\n' % (number, number) for number in range(ROWS)))
    table = pa.table({"n": range(ROWS), "text": map(str, range(ROWS))})
    for source in (
        stored(folder, 7000),
        csv(str(folder / "in.csv"), schema={"text": "string"}),
        Result.of(table[: 0 if WORLD.rank else ROWS]),
        sql("from t", t=parquet(str(folder / "in"))),
    ):
        own = {number for batch in numbers_in(scan(source)) for number in batch}
        share = scan(source, batch_size=70, equal=True, seed=5)
        length, batches = len(share), numbers_in(share)
        assert [len(batch) for batch in batches] == [70] * length == [70] * (ROWS // (70 * WORLD.size))
        assert len(set(everyones(batches))) == 70 * length * WORLD.size
        kept = own.intersection(number for batch in batches for number in batch)
        assert len(kept) == min(len(own), 70 * length)


@pytest.mark.local
def test_a_later_epoch_is_read_from_the_cache(folder):
    source = stored(folder)
    for epoch in range(2):
        share = scan(source, seed=epoch, cache=(folder / "cache").path)
        list(share)
        assert (share.cache_bytes > 0, share.local_bytes > 0) == (epoch == 1, epoch == 0)


@pytest.mark.local
def test_a_rank_may_stop_early(folder):
    share = scan(stored(folder), batch_size=10, equal=True)
    if WORLD.rank:
        assert len(next(share)) == 10
        share.close()
    assert len(list(share)) == (0 if WORLD.rank else ROWS // (10 * WORLD.size))


@pytest.mark.local
def test_mistakes_are_raised_on_every_rank(folder):
    source = stored(folder)
    for settings, phrase in (
        ({"equal": True}, "batch_size"),
        ({"batch_size": 0}, "1 or more"),
        ({"seed": "one"}, "whole number"),
        ({"overwrite": True}, "no option"),
    ):
        with raises(MpilocError, phrase):
            scan(source, **settings)
    with raises(FileNotFoundError):
        scan(lines(str(folder / "none")))
