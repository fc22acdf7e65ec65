import math
from collections import Counter, defaultdict
from random import Random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpiloc.kernels.aggregate import HashTable
from mpiloc.kernels.extents import Extents
from mpiloc.kernels.packed import pack
from mpiloc.kernels.partition import divide, hash_partitions
from mpiloc.kernels.rows import RowCodec
from mpiloc.kernels.take import taker
from mpiloc.kernels.text import join_lines, split_lines, split_words
from mpiloc.kernels.tsv import format_tsv
from tests.strategies import TEXTS, WORDS

pytestmark = pytest.mark.usefixtures("each_path")
KEYS = WORDS | st.binary(max_size=30)


def table_rows(table, batch_bytes=100):
    rows = {}
    for keys, values, counts in table.rows(batch_bytes):
        numbers = [None] * len(keys) if values is None else values.to_pylist()
        rows.update(zip(keys.to_pylist(), zip(numbers, counts.to_pylist(), strict=True), strict=True))
    assert len(rows) == len(table)
    return rows


@given(st.lists(TEXTS | st.binary(max_size=200), max_size=4), st.sampled_from([pa.binary(), pa.binary_view()]))
def test_words_are_those_of_bytes_split(rows, kind):
    words = split_words(pa.array([b"cut off", *rows], kind)[1:])
    words.validate(full=True)
    assert words.to_pylist() == [word for row in rows for word in row.split()]


@pytest.mark.parametrize("size", [63, 64, 65, 4095, 4096, 4097, 8192, 20_000])
def test_words_at_the_edges_of_blocks_and_strides(size):
    for text in (b"x" * size, (b"x " * size)[:size], (b" x" * size)[:size], Random(size).randbytes(size)):
        assert split_words(pa.array([text])).to_pylist() == text.split()


@given(TEXTS)
def test_lines_lose_their_endings(text):
    assert split_lines(text).to_pylist() == text.splitlines()
    assert join_lines(split_lines(text)) == b"".join(line + b"\n" for line in text.splitlines())


@given(
    st.lists(st.lists(st.tuples(KEYS, st.integers(-(2**40), 2**40))), max_size=3),
    st.sampled_from([("sum", sum), ("min", min), ("max", max)]),
    st.sampled_from([pa.binary(), pa.binary_view(), pa.large_binary()]),
)
def test_the_table_aggregates_like_python(batches, operation, kind):
    table, groups = HashTable(operation[0], seed=0), defaultdict(list)
    for batch in batches:
        table.add(pa.array([key for key, _ in batch], kind), pa.array([value for _, value in batch], pa.int64()))
        for key, value in batch:
            groups[key].append(value)
    assert table_rows(table) == {key: (operation[1](values), len(values)) for key, values in groups.items()}


def test_the_table_grows_and_merges_partial_counts():
    random = Random(1)
    words = [b"%d" % random.randrange(60_000) * random.randint(1, 4) for _ in range(300_000)]
    first, second = HashTable("count", seed=0), HashTable("count", seed=1)
    first.add(split_words(pa.array([b" ".join(words)])))
    for keys, _, counts in [*first.rows(1 << 16)] * 2:
        second.add(keys, counts=counts)
    assert table_rows(second, 1 << 20) == {word: (None, 2 * count) for word, count in Counter(words).items()}
    assert second.peak_bytes(10 * len(second)) > second.peak_bytes() > 16 * len(second)


@given(
    st.lists(st.tuples(KEYS, st.sampled_from([1, 2, 2**26, 2**27 - 2, 2**27 - 1, 2**27, 2**50]))),
    st.sampled_from(["count", "max"]),
)
def test_counts_outgrow_their_slots(rows, operation):
    table, expected = HashTable(operation, seed=0), Counter()
    for key, count in rows * 2:
        table.add(pa.array([key]), pa.array([0]), pa.array([count]))
        expected[key] += count
    assert {key: count for key, (_, count) in table_rows(table).items()} == expected


@pytest.mark.parametrize("key", [b"", b"the", b"incomprehensibilities"])
def test_a_tally_outgrows_its_slot(key):
    table = HashTable("count", seed=0)
    table.add(pa.array([key]), counts=pa.array([2**27 - 300]))
    table.add(pa.array([key] * 1000))
    table.add(pa.array([key]), counts=pa.array([2**27 - 1]))
    assert table_rows(table) == {key: (None, 2**28 + 699)}


def test_sums_turn_real_with_the_first_float_and_never_wrap():
    table = HashTable("sum", seed=0)
    table.add(pa.array([b"a", b"b"]), pa.array([1, 2**62]))
    with pytest.raises(OverflowError):
        table.add(pa.array([b"b"]), pa.array([2**62]))
    table.add(pa.array([b"a"]), pa.array([0.5]))
    table.add(pa.array([b"a"]), pa.array([1], pa.int8()))
    assert table_rows(table) == {b"a": (2.5, 3), b"b": (2.0**62, 1)}


@pytest.mark.parametrize("values", [[1.0, math.nan], [math.nan, 1.0]])
def test_nan_wins_in_any_order(values):
    table = HashTable("min", seed=0)
    table.add(pa.array([b"k", b"k"]), pa.array(values))
    assert math.isnan(table_rows(table)[b"k"][0])


@given(st.lists(KEYS, min_size=1), st.integers(1, 9))
def test_equal_keys_meet_in_one_partition(keys, partitions):
    batch = pa.record_batch({"key": pa.array(keys, pa.binary())})
    chosen = hash_partitions(batch["key"], partitions)
    assert chosen.equals(hash_partitions(batch["key"].cast(pa.binary_view()), partitions))
    parts = [rows["key"].to_pylist() for _, rows in divide([batch], lambda _: chosen, partitions)]
    assert sorted(key for part in parts for key in part) == sorted(keys)
    assert sum(len(set(part)) for part in parts) == len(set(keys))


COLUMNS = st.one_of(
    st.lists(values, min_size=1).map(make)
    for values, make in [
        (KEYS, pa.array),
        (st.text(), pa.array),
        (st.text() | st.integers(0, 9), pack),
        (st.integers(-(2**63), 2**63 - 1), pa.array),
        (st.floats(allow_nan=False) | st.none(), lambda values: pa.array(values, pa.float64())),
        (st.binary(min_size=3, max_size=3), lambda values: pa.array(values, pa.binary(3))),
        (st.booleans(), pa.array),
    ]
)


@given(COLUMNS, st.data())
def test_taking_from_parts_is_taking_from_the_whole(column, data):
    cut = data.draw(st.integers(0, len(column)))
    rows = pa.array(data.draw(st.lists(st.integers(0, len(column) - 1), min_size=1)), pa.int32())
    for parts in ([column], [column[:cut], column[cut:]]):
        assert taker(*parts)(rows).equals(column.take(rows))
    with pytest.raises(IndexError):
        taker(column)(pa.array([len(column)], pa.int32()))


@pytest.mark.parametrize("keys", [pa.array(range(0, 800_000, 8)), pa.array([f"user-{n}" for n in range(100_000)])])
def test_regular_keys_spread_evenly(keys):
    assert max(Counter(hash_partitions(keys, 8).to_pylist()).values()) < 1.05 * len(keys) / 8


def test_tsv_keeps_bytes_and_refuses_separators():
    assert format_tsv([pa.array([b"r\xe9\\", b""]), pa.array([-(2**63), 7])]) == b"r\xe9\\\t-9223372036854775808\n\t7\n"
    with pytest.raises(ValueError, match="tab"):
        format_tsv([pa.array(["a\tb"])])


@given(st.lists(st.tuples(st.integers(0, 300), st.integers(1, 150)), min_size=1, max_size=5), st.integers(1, 200))
def test_extents_are_gathered_and_cut_without_losing_a_byte(ranges, step):
    extents, spread = Extents.of(*zip(*ranges, strict=True)), Random(1).randbytes(450)
    extents.gather(spread, packed := memoryview(bytearray(extents.total)))
    assert packed == b"".join(spread[offset : offset + length] for offset, length in ranges)
    for rows in (extents.by_interval(step, packed), extents.by_bounds(np.arange(0, 700, step), packed)):
        cut = [(number, *each) for number, row, data in rows for each in row.each(data)]
        assert b"".join(data for *_, data in cut) == packed
        for number, offset, data in cut:
            assert (offset // step, (offset + len(data) - 1) // step, data) == (
                number,
                number,
                spread[offset:][: len(data)],
            )


@pytest.mark.parametrize(("offset", "length"), [(-1, 1), (9, 2), (0, -1), (0, 5)])
def test_gather_stays_within_its_buffers(offset, length):
    with pytest.raises(IndexError):
        Extents.of([offset], [length]).gather(bytes(10), bytearray(4))


ROW_TYPES = {
    pa.int8(): st.integers(-128, 127),
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.float32(): st.floats(allow_nan=False, width=32).map(lambda number: number + 0.0),
    pa.float64(): st.floats(allow_nan=False).map(lambda number: number + 0.0),
    pa.decimal128(20, 2): st.decimals(-(10**17), 10**17, places=2),
    pa.date32(): st.dates(),
    pa.bool_(): st.booleans(),
    pa.null(): st.none(),
    pa.binary(): st.lists(st.sampled_from([b"\0", b"\xff", b"a" * 17])).map(b"".join),
    pa.binary(2): st.binary(min_size=2, max_size=2),
    pa.large_string(): st.text(max_size=3),
}


@given(st.lists(st.sampled_from(list(ROW_TYPES)), min_size=1, max_size=4), st.booleans(), st.data())
def test_encoded_rows_come_back_and_sort_as_the_rows_do(types, descending, data):
    rows = data.draw(st.lists(st.tuples(*(st.none() | ROW_TYPES[kind] for kind in types)), min_size=2, max_size=9)) * 40
    table = pa.table({str(at): pa.array([row[at] for row in rows], kind) for at, kind in enumerate(types)})[1:]
    codec = RowCodec(types, descending=descending)
    encoded = codec.encode([column.chunk(0) for column in table.columns])
    assert pa.table(codec.decode(encoded), table.column_names) == table
    order = [(name, "descending" if descending else "ascending") for name in table.column_names]
    assert pa.table(codec.decode(pa.array(sorted(encoded.to_pylist()))), table.column_names) == table.sort_by(order)
