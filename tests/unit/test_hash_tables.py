from collections import Counter, defaultdict
from decimal import Decimal
from random import Random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpiloc.kernels.counts import CountTable
from mpiloc.kernels.groups import GroupTable, state_type
from mpiloc.kernels.rows import RowCodec
from mpiloc.kernels.text import split_words
from tests.strategies import WORDS

KEYS = WORDS | st.binary(max_size=30)
STATES = [
    ("count", pa.int64(), st.integers(0, 2**40), sum),
    ("sum", pa.int64(), st.integers(-(2**63), 2**63 - 1), sum),
    ("sum", pa.uint64(), st.integers(0, 2**64 - 1), sum),
    ("sum", pa.decimal128(20, 2), st.decimals(-(10**17), 10**17, places=2), sum),
    ("sum", pa.float64(), st.integers(-99, 99).map(lambda number: number / 4), sum),
    ("min", pa.date32(), st.dates(), min),
    ("max", pa.int8(), st.integers(-128, 127), max),
    ("min", pa.binary(), KEYS, min),
    ("max", pa.string(), st.text(max_size=30), max),
]


def table_rows(table, batch_bytes=100, **options):
    rows = {}
    for keys, states in table.rows(batch_bytes, **options):
        rows.update((key, values) for key, *values in zip(*(each.to_pylist() for each in (keys, *states)), strict=True))
    assert len(rows) == len(table)
    return rows


@given(
    st.lists(st.sampled_from(STATES), max_size=4),
    st.sampled_from([pa.binary(), pa.binary_view(), pa.binary(9)]),
    st.data(),
)
def test_groups_are_aggregated_as_in_python(states, key_type, data):
    keys = st.sampled_from([b"123456789", b"12345678_", bytes(9)]) if key_type == pa.binary(9) else KEYS
    row = st.tuples(keys, *(st.none() | values for _, _, values, _ in states))
    table = GroupTable(key_type, [(operation, state_type(operation, kind)) for operation, kind, _, _ in states])
    groups = defaultdict(list)
    for rows in data.draw(st.lists(st.lists(row, min_size=2, max_size=12), max_size=3)):
        types = [key_type, *(kind for _, kind, _, _ in states)]
        key_column, *columns = (
            pa.array(values, kind)[1:] for values, kind in zip(zip(*rows, strict=True), types, strict=True)
        )
        table.add(key_column, columns)
        for key, *values in rows[1:]:
            groups[key].append(values)

    def reduced(number, rows):
        operation, _, _, python = states[number]
        values = [row[number] for row in rows if row[number] is not None]
        return python(values) if values or operation == "count" else None

    expected = {key: [reduced(number, rows) for number in range(len(states))] for key, rows in groups.items()}
    assert table_rows(table, keep=True) == table_rows(table) == expected


@pytest.mark.parametrize(
    "new_table",
    [lambda seed: CountTable(seed=seed), lambda _: GroupTable(pa.binary(), [("count", pa.int64())])],
    ids=["counts", "groups"],
)
def test_a_table_grows_and_merges_partial_counts(new_table):
    random = Random(1)
    words = [b"%d" % random.randrange(60_000) * random.randint(1, 6) for _ in range(300_000)]
    first, second = new_table(0), new_table(1)
    first.add(split_words(pa.array([b" ".join(words)])), [pa.repeat(1, len(words))] * isinstance(first, GroupTable))
    for keys, counts in [*first.rows(1 << 16)] * 2:
        second.add(keys, counts)
    assert table_rows(second, 1 << 20) == {word: [2 * count] for word, count in Counter(words).items()}
    assert second.peak_bytes(10 * len(second)) > second.peak_bytes() > 16 * len(second)


@given(st.lists(st.tuples(KEYS, st.sampled_from([0, 1, 2, 2**26, 2**27 - 2, 2**27 - 1, 2**27, 2**50]))))
def test_counts_outgrow_their_slots(rows):
    table, expected = CountTable(seed=0), Counter()
    for key, count in rows * 2:
        table.add(pa.array([key]), [pa.array([count])])
        expected[key] += count
    assert table_rows(table) == {key: [count] for key, count in expected.items()}


@pytest.mark.parametrize("key", [b"", b"the", b"incomprehensibilities"])
def test_a_tally_outgrows_its_slot(key):
    table = CountTable(seed=0)
    table.add(pa.array([key]), [pa.array([2**27 - 300])])
    table.add(pa.array([key] * 1000))
    table.add(pa.array([key]), [pa.array([2**27 - 1])])
    assert table_rows(table) == {key: [2**28 + 699]}


def test_a_sum_never_wraps():
    table = GroupTable(pa.binary(), [("sum", pa.decimal128(38))])
    with pytest.raises(OverflowError):
        table.add(pa.array([b"a"] * 2), [pa.array([Decimal(10**38 - 1)] * 2, pa.decimal128(38))])


@pytest.mark.parametrize(
    "types",
    [[pa.int32()], [pa.int64()], [pa.int32()] * 2, [pa.int64(), pa.int32()], [pa.int64()] * 2, [pa.int64()] * 3],
)
def test_many_keys_of_each_width_are_grouped(types):
    """So many that some lie far from their homes, and some share a tag."""
    numbers = np.random.default_rng(1).integers(0, 300_000, 600_000)
    codec = RowCodec(types)

    def keys_of(values):
        return codec.encode([pa.array(values * 7001, kind) for kind in types])

    table = GroupTable(codec.row_type, [("count", pa.int64())])
    table.add(keys_of(numbers), [pa.repeat(1, len(numbers))])
    keys, counts = map(pa.concat_arrays, zip(*((keys, counts) for keys, (counts,) in table.rows(99_999)), strict=True))
    distinct = codec.decode(keys)[-1].to_numpy() // 7001
    assert (counts.to_numpy() == np.bincount(numbers)[distinct]).all()
    assert np.array_equal(np.sort(distinct), np.unique(numbers))
