import datetime
from collections import Counter
from random import Random

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpiloc.engine.batches import in_pieces, sliced
from mpiloc.engine.budget import Budget
from mpiloc.engine.combining import Combining
from mpiloc.engine.exchange.partitioning import Partitioner
from mpiloc.engine.sorting import Ordering, Sorter
from mpiloc.engine.spool import SpillArea
from mpiloc.kernels.sort import first_descent, group_starts, range_partitions, sort_order
from mpiloc.mapreduce.accumulators import SUM, Accumulator, State
from mpiloc.mapreduce.aggregates import PartialTable
from mpiloc.mapreduce.reducers import Aggregation
from mpiloc.mapreduce.top_k import TopK
from tests.strategies import BYTES

COLUMNS = st.sampled_from(
    [
        (BYTES, pa.binary()),
        (st.binary(min_size=10, max_size=10), pa.binary(10)),
        (st.text(max_size=12), pa.string()),
        (st.integers(-(2**63), 2**63 - 1), pa.int64()),
        (st.integers(0, 2**64 - 1), pa.uint64()),
        (st.floats(allow_nan=False).map(lambda number: number + 0.0), pa.float64()),
        (st.dates(datetime.date(1900, 1, 1)), pa.date32()),
    ]
).flatmap(lambda kind: st.tuples(st.lists(kind[0], max_size=40), st.just(kind[1])))


@given(COLUMNS, st.integers(1, 30))
def test_the_order_is_pythons_and_stable(column, copies):
    keys = column[0] * copies
    array = pa.array(keys, column[1])
    assert sort_order(array).to_pylist() == sorted(range(len(keys)), key=keys.__getitem__)
    assert first_descent(array) == next((row for row in range(1, len(keys)) if keys[row] < keys[row - 1]), None)
    assert group_starts(array) == [row for row in range(len(keys)) if not row or keys[row] != keys[row - 1]]


@given(st.lists(BYTES, min_size=1), st.lists(BYTES, max_size=5).map(sorted), st.sampled_from([0, 1]))
def test_a_keys_range_is_the_number_of_bounds_below_it(keys, bounds, share):
    chosen = range_partitions(pa.array(keys), pa.array(bounds, pa.binary()), [share] * len(bounds), 0)
    assert chosen.to_pylist() == [sum(bound < key or (bound == key and not share) for bound in bounds) for key in keys]


@given(st.lists(st.integers(1, 700), min_size=1, max_size=6), st.integers(1, 130), st.booleans(), st.integers(1, 9999))
def test_rows_of_fixed_width_are_sorted_across_their_batches(lengths, width, with_null, batch_bytes):
    random = Random(width)
    rows = [(random.randbytes(1), random.randbytes(width), number) for number in range(sum(lengths))]
    rows[-1] = (b"n", None, -1) if with_null else rows[-1]
    schema = pa.schema({"key": pa.binary(1), "record": pa.binary(width), "number": pa.int64()})
    whole = pa.record_batch(list(zip(*rows, strict=True)), schema=schema)
    batches = [whole.slice(sum(lengths[:at]), length) for at, length in enumerate(lengths)]
    found = pa.Table.from_batches(Ordering(batches).pieces(batch_bytes), schema)
    assert [tuple(row.values()) for row in found.to_pylist()] == sorted(rows, key=lambda row: row[0])


@pytest.mark.parametrize(("budget", "distinct"), [(1 << 30, 10**9), (1 << 20, 10**9), (1 << 15, 10**9), (1 << 16, 2)])
def test_the_sorter_merges_any_number_of_runs(budget, distinct, tmp_path):
    random, area = Random(1), SpillArea(tmp_path)
    rows = [(b"%d" % random.randrange(distinct), number) for number in range(60_000)]
    sorter = Sorter(area, Budget(budget))
    for batch in sliced(pa.record_batch(list(zip(*rows, strict=True)), ["key", "value"]), 300):
        sorter.add(batch)
    found = [tuple(row.values()) for batch in sorter.finish() for row in batch.to_pylist()]
    assert [key for key, _ in found] == sorted(key for key, _ in rows)
    assert sorted(found) == sorted(rows)
    assert (area.written_bytes > 0) == (budget < 1 << 30)
    assert list(tmp_path.iterdir()) == []


SUMS = State("sum")


def test_an_aggregate_that_overflows_divides_its_keys_again_and_again(tmp_path):
    keys = [Random(number).randrange(70_000) for number in range(100_000)]
    reducer = Aggregation(Accumulator(SUM), Budget(1 << 17), None).open(area := SpillArea(tmp_path), Partitioner([0]))
    for batch in sliced(pa.record_batch({"key": keys, "value": keys}), 500):
        reducer.add(batch)
    schema = pa.schema({"key": pa.int64(), "value": pa.int64()})
    rows = [tuple(row.values()) for batch in reducer.rows(schema) for row in batch.to_pylist()]
    assert sorted(rows) == sorted((key, key * count) for key, count in Counter(keys).items())
    assert area.written_bytes > 1.5 * 24 * len(rows)


def test_combining_stops_where_it_does_not_shrink_and_starts_again():
    batches = list(sliced(pa.record_batch({"key": [*range(5000), *[7] * 100_000], "value": [1] * 105_000}), 500))
    combining = Combining(PartialTable([SUMS], Budget((16 << 17) // 3 + 1)))
    output = [*(out for batch in batches for out in combining.push(batch)), *combining.flush()]
    assert any(batch is batches[8] for batch in output)
    assert output[-1].column(1).to_pylist() > [50_000]
    assert sum(sum(batch.column(1).to_pylist()) for batch in output) == 105_000


UNEVEN_VALUES = st.one_of(
    st.lists(st.none() | st.text(max_size=300), max_size=30).map(lambda values: pa.array(values, pa.large_string())),
    st.lists(st.lists(st.binary(max_size=300), max_size=3), max_size=30).map(
        lambda values: pa.array([{"items": each} for each in values], pa.struct({"items": pa.list_(pa.binary())}))
    ),
)


@given(UNEVEN_VALUES, st.integers(0, 3), st.integers(1, 2000))
def test_batches_are_cut_by_their_bytes(values, skipped, size):
    def content(value):
        return sum(map(len, value["items"])) if isinstance(value, dict) else len((value or "").encode())

    batch = pa.record_batch({"value": values})[skipped:]
    pieces = [piece["value"].to_pylist() for piece in in_pieces(batch, size)]
    assert [value for piece in pieces for value in piece] == batch["value"].to_pylist()
    assert all(len(piece) == 1 or sum(map(content, piece)) <= size for piece in pieces)


def test_the_long_rows_of_a_sort_do_not_come_out_in_one_batch():
    batch = pa.record_batch(
        {"key": [number % 100 for number in range(5000)], "value": ["x" * 100_000, *[""] * 99] * 50}
    )
    assert max(piece.nbytes for piece in Ordering([batch]).pieces(1 << 18)) <= 1 << 18


@given(st.lists(st.lists(st.integers(0, 50), min_size=1)), st.integers(0, 12), st.sampled_from([0, 1 << 20]))
def test_top_k_keeps_the_least_rows(batches, limit, memory):
    kept = TopK(limit, memory, lambda keys: keys)(pa.record_batch({"key": keys}) for keys in batches)
    found, everything = (
        [key for batch in kept for key in batch["key"].to_pylist()],
        [key for keys in batches for key in keys],
    )
    assert sorted(found)[:limit] == sorted(everything)[:limit]
    assert Counter(found) <= Counter(everything)


@pytest.mark.parametrize(
    "keys",
    [range(10**6), range(10**6, 0, -1), Random(1).sample(range(10**6), 10**6), [7] * 10**6],
    ids=["rising", "falling", "random", "equal"],
)
def test_top_k_leaves_little_to_sort(keys):
    kept = TopK(10, 1 << 20, lambda keys: keys)(sliced(pa.record_batch({"key": keys}), 10_000))
    assert 10 <= sum(map(len, kept)) <= 1000


def test_spilled_blocks_do_not_each_carry_a_whole_dictionary(tmp_path):
    labels = pa.array([None, *(f"{number:0200}" for number in range(1, 20_000))])
    batch = pa.record_batch({"key": range(20_000, 0, -1), "label": labels.dictionary_encode()})
    sorter = Sorter(area := SpillArea(tmp_path), Budget(1 << 20))
    sorter.add(batch)
    assert [label for rows in sorter.finish() for label in rows["label"].to_pylist()] == labels.to_pylist()[::-1]
    assert 0 < area.written_bytes < 1.2 * batch.nbytes


@pytest.mark.parametrize("kind", [pa.binary(0), pa.binary(), pa.string()])
def test_keys_without_a_byte_keep_their_order(kind):
    blank = pa.array([b"", b""], kind)
    assert sort_order(blank[:0], blank, blank[1:]).to_pylist() == [0, 1, 2]
